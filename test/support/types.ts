import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createProject, startProgram } from "./cli.js";
import { root } from "./database.js";

/** Returns the compiler's errors for `files`, under the project's tsconfig with `overrides`. */
export async function getTypeErrors(files: string[], overrides = {}): Promise<string> {
  const cwd = createProject();
  const compilerOptions = {
    noEmit: true,
    declaration: false,
    noUncheckedIndexedAccess: false,
    rootDir: "/",
    ...overrides,
  };
  const config = { extends: join(root, "tsconfig.json"), compilerOptions, files, include: [] };
  writeFileSync(join(cwd, "tsconfig.json"), JSON.stringify(config));
  const tsc = join(root, "node_modules/typescript/bin/tsc");
  const { code, stdout, stderr } = await startProgram(process.execPath, [tsc], { cwd }).ended;
  return code === 0 ? "" : `Exit ${code}\n${stdout}${stderr}`;
}
