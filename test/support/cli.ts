import { spawn } from "node:child_process";
import { once } from "node:events";
import { symlinkSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { onTestFinished } from "vitest";
import { createTempDirectory, root } from "./database.js";

/** Node's arguments for running a TypeScript file from any directory. */
export const getTsxArguments = (file: string) => [
  "--import",
  pathToFileURL(createRequire(root).resolve("tsx")).href,
  file,
];

export const CLI = getTsxArguments(join(root, "server/cli/bin.ts"));

/** Creates a directory with `files`, from which `countersign` and its dependencies can be imported. */
export function createProject(files: Record<string, string> = {}): string {
  const directory = createTempDirectory();
  symlinkSync(join(root, "node_modules"), join(directory, "node_modules"), "junction");
  for (const [name, text] of Object.entries({ "package.json": '{ "type": "module" }', ...files })) {
    writeFileSync(join(directory, name), text);
  }
  return directory;
}

type Options = { cwd?: string; env?: NodeJS.ProcessEnv };

/** Starts a program, which is killed if it outlasts the test. `output` grows as it prints. */
export function startProgram(program: string, args: string[], { cwd, env }: Options = {}) {
  const child = spawn(program, args, { cwd, env: { ...process.env, ...env } });
  onTestFinished(() => void child.kill("SIGKILL"));
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  const ended = once(child, "close").then(([code]) => ({ code: code as number | null, ...output }));
  return { child, output, ended };
}

/** Starts the CLI from source. jiti leaves the configuration to tsx, so that each module is loaded once. */
export const startCli = (args: string[], { cwd, env }: Options = {}) =>
  startProgram(process.execPath, [...CLI, ...args], { cwd, env: { JITI_TRY_NATIVE: "1", ...env } });

/** Runs the CLI until it exits, and returns `{ code, stdout, stderr }`. */
export const runCli = (args: string[], options?: Options) => startCli(args, options).ended;
