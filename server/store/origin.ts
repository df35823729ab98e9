// Detects whether this database is a restored copy. See `restored_at` in the migrations.
import type { Queryable } from "./db.js";

export interface Origin {
  restoredAt: Date | null;
  /** The embedded database's file fingerprint. See services/operations/restore.ts. */
  files: string | null;
  /** Whether the server exposes its cluster id and timeline, which detecting a point-in-time recovery requires. */
  seesTimeline: boolean;
}

export async function readOrigin(db: Queryable): Promise<Origin> {
  const [row] = await db.query<Origin>(
    `select {schema}.restored_at() as "restoredAt", files,
       cardinality(string_to_array({schema}.place(), ' ')) > 2 as "seesTimeline" from {schema}.origin`,
  );
  return row as Origin;
}

/** Checks for a restore first, because updating the row would hide an undetected one. */
async function updateOrigin(db: Queryable, assignments: string, values: unknown[] = []) {
  await readOrigin(db);
  await db.query(`update {schema}.origin set ${assignments}, written_by = default where only_row`, values);
}

const MARK_RESTORED = "restored_before = restored_at, restored_at = {schema}.now()";

export const declareRestore = (db: Queryable) => updateOrigin(db, MARK_RESTORED);

/** Reverts only the latest restore mark. */
export const dismissRestore = (db: Queryable) => updateOrigin(db, "restored_at = restored_before");

export const recordFileFingerprint = (db: Queryable, fingerprint: string, isCopy: boolean) =>
  updateOrigin(db, isCopy ? `files = $1, ${MARK_RESTORED}` : "files = $1", [fingerprint]);

export async function readMovedAt(db: Queryable): Promise<Date | undefined> {
  return (await db.query<{ at: Date | null }>("select left_at as at from {schema}.origin"))[0]?.at ?? undefined;
}

export const markMoved = (db: Queryable) => updateOrigin(db, "left_at = {schema}.now()");

/** Copies the restore time of the database that the data was moved from. */
export const inheritOrigin = (db: Queryable, restoredAt: Date | null) =>
  updateOrigin(db, "restored_at = $1, restored_before = $1", [restoredAt]);
