import type { Queryable } from "./db.js";

const WRITTEN_TABLES = "threads requests versions events checkpoints checkpoint_blobs checkpoint_writes".split(" ");
const PROBE = WRITTEN_TABLES.map(
  (table) => `insert into {schema}.${table} select * from {schema}.${table} where false`,
);

/** Throws if the database is unreachable or read-only, or if a table that a run writes is locked. Changes no row. */
export const probeWrites = (db: Queryable) => db.script(PROBE.join(";"));
