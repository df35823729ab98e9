// Builds the n8n community package into dist/n8n, or into the directory in argv[2]. n8n loads CommonJS.
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";

const sourceDirectory = import.meta.dirname;
const projectRoot = join(sourceDirectory, "../../..");
const outputDirectory = process.argv[2] ?? join(projectRoot, "dist/n8n");
const { version, license } = JSON.parse(readFileSync(join(projectRoot, "package.json"), "utf8"));

buildSync({
  entryPoints: ["Countersign.node.ts", "CountersignApi.credentials.ts"].map((name) => join(sourceDirectory, name)),
  // n8n's community-node lint requires this directory.
  outdir: join(outputDirectory, "dist"),
  bundle: true,
  packages: "external",
  platform: "node",
  // The package runs on the Node version of the user's n8n.
  target: "es2022",
});
copyFileSync(join(sourceDirectory, "workflow.json"), join(outputDirectory, "workflow.json"));
copyFileSync(join(projectRoot, "server/inspector/ui/mark.svg"), join(outputDirectory, "dist/countersign.svg"));
copyFileSync(join(projectRoot, "LICENSE"), join(outputDirectory, "LICENSE"));

const manifest = {
  name: "n8n-nodes-countersign",
  version,
  license,
  description: "Propose an action to Countersign, wait for a person's approval, and continue with its result.",
  keywords: ["n8n-community-node-package"],
  type: "commonjs",
  files: ["dist", "workflow.json"],
  n8n: {
    n8nNodesApiVersion: 1,
    nodes: ["dist/Countersign.node.js"],
    credentials: ["dist/CountersignApi.credentials.js"],
  },
  // n8n provides its own copy.
  peerDependencies: { "n8n-workflow": "*" },
  peerDependenciesMeta: { "n8n-workflow": { optional: true } },
};
writeFileSync(join(outputDirectory, "package.json"), `${JSON.stringify(manifest, null, 2)}\n`);
