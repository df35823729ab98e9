// With DATABASE_URL unset, a command opens the embedded database. It must fail if no service has used that database.
import { resolve } from "node:path";
import { Problem } from "../../../nodes/common/errors.js";
import type { Db } from "../../store/db.js";
import { FORMAT, readFormat } from "../../store/migrate.js";
import { readMovedAt } from "../../store/origin.js";

export async function assertInitialized(db: Db) {
  const format = await readFormat(db);
  if (format === FORMAT) return;
  if (format) {
    throw new Problem("other_format", {
      detail: `The database is at format ${format}, and this version reads format ${FORMAT}.`,
      remedy: format < FORMAT ? "Run `countersign migrate`." : "Upgrade Countersign.",
    });
  }
  const location = db.directory
    ? `the embedded database in ${resolve(db.directory)}`
    : `the schema ${db.schema} in Postgres`;
  throw new Problem("no_record", {
    detail: `No service has used ${location}.`,
    remedy: "Check `database` and `schema` in the configuration.",
  });
}

export async function assertNotMoved(db: Db) {
  const movedAt = await readMovedAt(db);
  if (!movedAt) return;
  throw new Problem("database_moved", {
    detail: `This database was moved to another at ${movedAt.toISOString()}, and is no longer in use.`,
    remedy: "Set `database` to the URL of the target database.",
  });
}
