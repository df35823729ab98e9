import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { readUtf8File } from "./utf8.js";

/** Imports a TypeScript or JavaScript file without a build. `tsconfigPaths` applies the project's path aliases. */
export async function importModule(file: string, { tsconfigPaths = false } = {}): Promise<Record<string, unknown>> {
  const { createJiti } = await import("jiti");
  const jiti = createJiti(import.meta.url, { interopDefault: false, tsconfigPaths: tsconfigPaths && findTsconfig() });
  // jiti's own decoding replaces invalid bytes.
  readUtf8File(jiti.resolve(resolve(file)));
  return jiti.import(resolve(file));
}

const findTsconfig = () => existsSync("tsconfig.json") && resolve("tsconfig.json");
