// Copies the threads of a stock `PostgresSaver`.
import { Readable } from "node:stream";
import { Problem } from "../../../nodes/common/errors.js";
import type { Db } from "../../store/db.js";
import { findSaverKind, listSourceThreadIds, withReadOnlySnapshot } from "../../store/import-source.js";
import { type ImportDependencies, type ImportResult, importThread } from "./import-thread.js";

const CONCURRENCY = 4;

/** Call this before `destination` is migrated, which would write to the source if the two are one schema. */
export async function assertImportable(source: Db, destination: Db): Promise<void> {
  if ((await withReadOnlySnapshot(source, findSaverKind)) !== "stock") {
    throw new Problem("invalid_option", {
      detail: `The source's schema ${source.schema} does not hold the tables of a stock PostgresSaver.`,
      remedy: "Check the URL, and name the saver's schema with --source-schema.",
    });
  }
  if ((await findSaverKind(destination)) === "stock") {
    throw new Problem("invalid_option", {
      detail: `The configured schema ${destination.schema} holds the tables of a stock PostgresSaver.`,
      remedy: "Set `schema` to a name of its own.",
    });
  }
}

/** Yields a result for each source thread. Holds only a page of ids and a few threads in memory. */
export function importThreads(dependencies: ImportDependencies): AsyncIterable<ImportResult & { id: string }> {
  const importOne = async (id: string) => ({ id, ...(await importThread(dependencies, id)) });
  return Readable.from(listSourceThreadIds(dependencies.source)).map(importOne, { concurrency: CONCURRENCY });
}
