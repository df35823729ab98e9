import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vite";

const resolvePath = (path: string) => fileURLToPath(new URL(path, import.meta.url));

const OUTPUT_DIRECTORY = resolvePath("../../dist/server/inspector/assets");

/** Writes the module that package.json maps to `#inspector-assets`. */
function writeAssetsModule() {
  const entries = readdirSync(OUTPUT_DIRECTORY).map((name) => [
    name,
    readFileSync(join(OUTPUT_DIRECTORY, name), "base64"),
  ]);
  writeFileSync(`${OUTPUT_DIRECTORY}.js`, `export const ASSETS = ${JSON.stringify(Object.fromEntries(entries))};\n`);
}

export default defineConfig({
  root: resolvePath("ui"),
  base: "./",
  // A test run sets NODE_ENV, which would otherwise select React's development build.
  define: { "process.env.NODE_ENV": '"production"' },
  oxc: { jsx: { development: false } },
  plugins: [{ name: "assets module", writeBundle: writeAssetsModule }],
  build: {
    outDir: OUTPUT_DIRECTORY,
    emptyOutDir: true,
    assetsDir: "",
    // The content security policy allows no `data:` URL.
    assetsInlineLimit: 0,
    license: { fileName: "licenses.txt" },
    // React's "use client" has no effect in a browser-only bundle.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
    // Older browsers lack `light-dark()` or `\p{RGI_Emoji}`.
    target: ["chrome123", "firefox120", "safari17.5"],
  },
});
