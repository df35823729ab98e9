import type pg from "pg";
import { Problem } from "../../nodes/common/errors.js";
import type { Db } from "./db.js";
import { openPostgres } from "./postgres.js";

/** A Postgres URL or pool, or the embedded database: in `./.countersign`, or in the directory that you name. */
export type Database = string | pg.Pool | { embedded: string };

export async function openDatabase(database: Database | undefined, schema: string): Promise<Db> {
  if (database === undefined && process.env.NODE_ENV === "production") {
    throw new Problem("database_required", {
      detail:
        "The `database` option is required when NODE_ENV is production, because a container's disk may be ephemeral.",
      remedy: 'Set `database` to a Postgres URL, or to "embedded" if the disk is persistent.',
    });
  }
  const target = database === undefined || database === "embedded" ? { embedded: ".countersign" } : database;
  if (typeof target === "string" || !("embedded" in target)) return openPostgres(target, schema);
  const { openEmbedded } = await import("./embedded/open.js");
  return openEmbedded({ directory: target.embedded, schema });
}
