import pg from "pg";
import { getErrorMessage, Problem } from "../../../nodes/common/errors.js";
import type { Db } from "../db.js";
import { openPostgres } from "../postgres.js";
import { type Engine, startEngine } from "./engine.js";
import { lockDirectory } from "./lock.js";
import { startRecoveringEngine } from "./recovery.js";
import { createEngineSocket } from "./socket.js";

/** PGlite has no background vacuum or checkpointer, so both run after this many uses of the connection. */
export const VACUUM_EVERY_USES = 10_000;

const ignoreError = () => {};

/**
 * Postgres inside this process, with its data in `<directory>/postgres`, or nowhere if `directory` is "memory://".
 * It has one session, serialized by a pg pool of size one, so values and errors have pg's types.
 */
export async function openEmbedded({ directory, schema }: { directory: string; schema: string }): Promise<Db> {
  const { engine, unlock } = await openEngine(directory);
  const pool = new pg.Pool({ max: 1, idleTimeoutMillis: 0, ssl: false, stream: () => createEngineSocket(engine) });
  const db = openPostgres(pool, schema);

  let useCount = 0;
  pool.on("release", () => {
    if (++useCount % VACUUM_EVERY_USES) return;
    for (const sql of ["vacuum (analyze)", "checkpoint"]) db.script(sql).catch(ignoreError);
  });

  const listeners = new Map<string, (payload: string) => void>();
  pool.on("connect", (client) =>
    client.on("notification", (message) => listeners.get(message.channel)?.(message.payload ?? "")),
  );

  let closing: Promise<void> | undefined;
  const close = async () => {
    // Waits for queued queries. The pool is not ended, because later callers would then hang.
    const lastClient = await pool.connect().catch(ignoreError);
    const stopped = engine.stop();
    lastClient?.release(true);
    await stopped.finally(unlock);
  };

  return {
    ...db,
    embedded: true,
    hasFailed: engine.hasFailed,
    directory: directory === "memory://" ? undefined : directory,
    listen(channel, listener) {
      listeners.set(channel, listener);
      db.script(`listen ${pg.escapeIdentifier(channel)}`).catch(ignoreError);
    },
    close: () => (closing ??= close()),
  };
}

async function openEngine(directory: string): Promise<{ engine: Engine; unlock(): void }> {
  if (directory === "memory://") return { engine: await startEngine(), unlock: ignoreError };
  let unlock = ignoreError;
  try {
    unlock = lockDirectory(directory);
    return { engine: await startRecoveringEngine(directory), unlock };
  } catch (cause) {
    unlock();
    if (cause instanceof Problem) throw cause;
    throw new Problem("database_unavailable", {
      detail: `The embedded database in ${directory} cannot be opened: ${getErrorMessage(cause).split("\n")[0]}.`,
      remedy: "Check that the directory is writable and not corrupt, or set `database` to a Postgres URL.",
      cause,
    });
  }
}
