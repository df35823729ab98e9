import { expect, onTestFinished, test, vi } from "vitest";
import { loadConfig } from "../../../server/cli/config.js";
import { createProject } from "../../support/cli.js";

/** Loads the options of a project that has a `langgraph.json`, and `configSource` as its configuration. */
function loadProjectConfig(configSource: string) {
  const previousDirectory = process.cwd();
  onTestFinished(() => {
    process.chdir(previousDirectory);
    vi.unstubAllEnvs();
  });
  vi.stubEnv("SHOP_NAME", undefined);
  process.chdir(
    createProject({
      "countersign.config.mjs": configSource,
      "langgraph.json": JSON.stringify({ graphs: { agent: "./agent.mjs" } }),
      "agent.mjs": "export default () => {};",
      ".env": "SHOP_NAME=acme",
    }),
  );
  return loadConfig({});
}

test("a configuration without graphs takes the graphs and environment of langgraph.json", async () => {
  const options = await loadProjectConfig('export default { schema: "approvals" };');
  expect(options).toEqual({ schema: "approvals", graphs: { agent: expect.any(Function) } });
  expect(process.env.SHOP_NAME).toBe("acme");
});

test("a configuration with graphs takes nothing from langgraph.json", async () => {
  expect(await loadProjectConfig("export default { graphs: {} };")).toEqual({ graphs: {} });
  expect(process.env.SHOP_NAME).toBeUndefined();
});
