import { Problem } from "../../../nodes/common/errors.js";
import type { Db } from "../../store/db.js";
import { migrate } from "../../store/migrate.js";
import { copyRows, isDatabaseInUse } from "../../store/move.js";
import { declareRestore, inheritOrigin, markMoved, readMovedAt } from "../../store/origin.js";
import { assertInitialized } from "./database-checks.js";
import { detectRestore } from "./restore.js";

/** Moves the embedded database's rows to an unused Postgres schema, and marks the source as moved. */
export async function moveDatabase(source: Db, target: Db): Promise<Record<string, number>> {
  if (!source.embedded) {
    throw new Problem("not_embedded", {
      detail: "Only the embedded database can be moved, and `database` is a Postgres URL or pool.",
      remedy: "Run `move` before you change `database`. Between Postgres servers, use pg_dump.",
    });
  }
  await assertInitialized(source);
  await migrate(target);
  const { restoredAt } = await detectRestore(source);
  return target.transaction(async (tx) => {
    if (await isDatabaseInUse(tx)) {
      throw new Problem("database_in_use", {
        detail: `The target schema ${target.schema} contains threads, accounts or keys, or a service is running on it.`,
        remedy: "Nothing was moved. Use an empty database, and start no service on it until the move is done.",
      });
    }
    const counts = await copyRows(source, tx);
    await inheritOrigin(tx, restoredAt);
    // An earlier move may have committed too, and its copy may have executed requests since.
    if (await readMovedAt(source)) await declareRestore(tx);
    // Before the commit, so that source and target are never both usable.
    await markMoved(source);
    return counts;
  });
}
