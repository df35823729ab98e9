import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";
import manifest from "./package.json" with { type: "json" };
import { unmetRequirements } from "./test/support/requirements.js";
import { skippedTestReporter } from "./test/support/skipped-test-reporter.js";

const resolvePath = (path: string) => fileURLToPath(new URL(path, import.meta.url));

// The package's public names resolve to the source, so that tests need no build and load each module once.
const alias = Object.entries(manifest.exports).flatMap(([path, target]) =>
  typeof target === "string"
    ? []
    : {
        find: new RegExp(`^${manifest.name}${path.slice(1)}$`),
        replacement: resolvePath(target.default.replace(/^\.\/dist\/(.*)\.js$/, "./$1.ts")),
      },
);

/** The settings of every project. */
export const shared = {
  // Child processes started with `--import tsx` find the same names through tsconfig's `paths`, from any directory.
  env: { TSX_TSCONFIG_PATH: resolvePath("tsconfig.json") },
  exclude: [
    "**/node_modules/**",
    "test/**/*.n8n.test.ts",
    ...unmetRequirements.map((requirement) => requirement.files),
  ],
  // Tests mostly wait for other processes, so two workers are faster even on two cores.
  maxWorkers: "100%",
  testTimeout: 60_000,
  hookTimeout: 60_000,
  expect: { poll: { timeout: 20_000 } },
  alias,
};

export default defineConfig({
  test: {
    globalSetup: "test/support/global-setup.ts",
    reporters: ["default", skippedTestReporter],
    projects: [
      { extends: false, test: { ...shared, name: "default", include: ["test/**/*.test.ts"] } },
      // With a tracer, LangGraph runs the gate graph; without one, its nodes are called directly. Both paths are tested.
      {
        extends: false,
        test: {
          ...shared,
          name: "traced",
          setupFiles: "test/support/traced-setup.ts",
          include: [
            "test/graphs/{agents,gated,langgraph-options,turns}.test.ts",
            "test/server/runner/{outcomes,removed-targets,threads}.test.ts",
          ],
        },
      },
    ],
  },
});
