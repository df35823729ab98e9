import fs from "node:fs";
import { join } from "node:path";
import { type Engine, startEngine } from "./engine.js";

const REOPEN_INTERVAL_MS = 1000;
const DISK_PROBE_BYTES = 1024 * 1024;

/** Starting an engine blocks the event loop, so it is tried only on a disk that accepts a write. */
function probeDisk(directory: string) {
  const path = join(directory, "disk-probe");
  try {
    fs.writeFileSync(path, Buffer.alloc(DISK_PROBE_BYTES), { flush: true });
  } finally {
    fs.rmSync(path, { force: true });
  }
}

/** Starts an engine that is replaced after a fatal error, such as a full disk. Its replacement replays the WAL. */
export async function startRecoveringEngine(directory: string): Promise<Engine> {
  let engine = await startEngine(directory);
  let reopening: Promise<void> | undefined;

  async function reopenEngine() {
    await engine.stop();
    probeDisk(directory);
    engine = await startEngine(directory);
  }

  // A transaction cannot span two engines: the fatal error has closed the one connection.
  const timer = setInterval(() => {
    if (!engine.hasFailed()) return;
    reopening ??= reopenEngine()
      .catch(() => {})
      .finally(() => {
        reopening = undefined;
      });
  }, REOPEN_INTERVAL_MS).unref();

  return {
    exchange: (messages) => engine.exchange(messages),
    rollBack: () => engine.rollBack(),
    hasFailed: () => engine.hasFailed(),
    async stop() {
      clearInterval(timer);
      if (reopening) await reopening;
      await engine.stop();
    },
  };
}
