// Node cannot unload an ES module, so the project runs in a worker process, which each reload replaces.
import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { watch } from "node:fs";
import { relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import type { LocalFlags } from "../command.js";
import { waitForSignal } from "../serve.js";
import { writeLines } from "../terminal.js";

export type DevFlags = LocalFlags & { port: number };

/** What a worker sends when it is serving. `files` are the project's inputs that are not source files. */
export interface ReadyMessage {
  port: number;
  files: string[];
}

const WORKER_FILE = fileURLToPath(new URL("worker.js", import.meta.url));
const SOURCE_FILE = /\.([cm]?[jt]s|[jt]sx)$|(^|[\\/])(langgraph|tsconfig)\.json$/;
/** An editor or a checkout writes several files at once. */
const DEBOUNCE_MS = 100;
/** Exceeds the worker's own shutdown timeout, so it applies only if the worker's event loop is blocked. */
const KILL_TIMEOUT_MS = 10_000;

const isIgnoredPath = (path: string) =>
  relative(".", resolve(path))
    .split(sep)
    .some((name) => name === "node_modules" || /^\.(?!env)/.test(name));

async function stopWorker(worker: ChildProcess) {
  if (worker.exitCode !== null || worker.signalCode !== null) return;
  // A signal would end the worker without a drain on Windows.
  if (worker.connected) worker.disconnect();
  const timer = setTimeout(() => worker.kill("SIGKILL"), KILL_TIMEOUT_MS);
  await once(worker, "exit");
  clearTimeout(timer);
}

/** Runs until a signal, or until the first worker fails to start. After a later failure, it waits for a change. */
export async function superviseWorker(flags: DevFlags): Promise<void> {
  const startupFailure = Promise.withResolvers<void>();
  let ready: ReadyMessage | undefined;

  function startWorker() {
    const child = fork(WORKER_FILE, [JSON.stringify({ ...flags, port: ready?.port ?? flags.port })]);
    child.on("message", (message: ReadyMessage) => {
      ready = message;
    });
    child.on("exit", (code) => {
      if (code === 0) return;
      if (ready) return writeLines(["The service has stopped. Waiting for a change."], process.stderr);
      process.exitCode = 1;
      startupFailure.resolve();
    });
    return child;
  }

  let worker = startWorker();
  let reloads = Promise.resolve();
  let debounceTimer: NodeJS.Timeout | undefined;
  const watcher = watch(".", { recursive: true, ignore: isIgnoredPath }, (_, path) => {
    if (!path || !(SOURCE_FILE.test(path) || ready?.files.includes(resolve(path)))) return;
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(() => {
      reloads = reloads.then(async () => {
        writeLines([`${path} changed. Reloading.`], process.stderr);
        await stopWorker(worker);
        worker = startWorker();
      });
    }, DEBOUNCE_MS);
  });
  watcher.on("error", ({ message }) => writeLines([`Cannot watch a file: ${message}.`], process.stderr));

  await Promise.race([waitForSignal(), startupFailure.promise]);
  watcher.close();
  clearTimeout(debounceTimer);
  await reloads;
  await stopWorker(worker);
}
