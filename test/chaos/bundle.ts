import { mkdirSync, mkdtempSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import { root } from "../support/database.js";

/** Bundles the replica with the product's source. From source, most of a run's time would go on restarts. */
export async function bundleReplica(entryPoint = "test/chaos/replica.ts") {
  // In here, what is left out of the bundle can still be found.
  const cache = join(root, "node_modules/.cache/countersign");
  mkdirSync(cache, { recursive: true });
  const directory = mkdtempSync(join(cache, "chaos-"));
  const source = join(root, entryPoint);
  const url = JSON.stringify(pathToFileURL(source));
  await build({
    ...{
      entryPoints: { replica: source },
      outdir: directory,
      outExtension: { ".js": ".mjs" },
      tsconfig: join(root, "tsconfig.json"),
    },
    ...{ bundle: true, splitting: true, keepNames: true, format: "esm", platform: "node", logLevel: "error" },
    external: ["@electric-sql/pglite", "better-auth"],
    define: { "import.meta.url": url },
    banner: { js: `const require = process.getBuiltinModule("node:module").createRequire(${url});` },
  });
  return { directory, program: join(directory, "replica.mjs") };
}
