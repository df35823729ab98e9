import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { Problem } from "../../nodes/common/errors.js";
import { createPoolAdapter } from "./checkpointer/thread-saver.js";
import type { Db, Queryable } from "./db.js";
import { MIGRATIONS } from "./migrations/index.js";

export const FORMAT = MIGRATIONS.length;

export async function readFormat(db: Queryable): Promise<number> {
  const [table] = await db.query<{ found: boolean }>(`select to_regclass('{schema}.migrations') is not null as found`);
  if (!table?.found) return 0;
  const [row] = await db.query<{ format: number }>(
    "select coalesce(max(format), 0) as format from {schema}.migrations",
  );
  return row?.format ?? 0;
}

/** Applies pending migrations in one transaction. An advisory lock serializes replicas that start together. */
export async function migrate(db: Db): Promise<{ from: number; to: number }> {
  const storedFormat = await readFormat(db);
  if (storedFormat > FORMAT) {
    throw new Problem("database_newer", {
      detail: `The database is at format ${storedFormat}, and this version of Countersign supports formats up to ${FORMAT}.`,
      remedy: "Upgrade Countersign.",
    });
  }
  if (storedFormat === FORMAT) return { from: storedFormat, to: FORMAT };
  return db.transaction(async (tx) => {
    await tx.query("select pg_advisory_xact_lock(hashtextextended($1, 0))", [`countersign migrate ${db.schema}`]);
    // `if not exists` requires the CREATE privilege even when the schema already exists.
    const existing = await tx.query("select from pg_namespace where nspname = $1", [db.schema]);
    if (!existing.length) await tx.script("create schema {schema}");
    await tx.script(`
      create table if not exists {schema}.migrations (format integer primary key, at timestamptz not null default now());
      create table if not exists {schema}.checkpoint_migrations (v integer primary key)`);
    const from = await readFormat(tx);
    const withoutCreateSchema: Queryable = {
      ...tx,
      query: async (sql, values) => (/^CREATE SCHEMA/.test(sql) ? [] : tx.query(sql, values)),
    };
    await new PostgresSaver(createPoolAdapter(withoutCreateSchema), undefined, { schema: db.schema }).setup();
    for (const [index, sql] of MIGRATIONS.entries()) {
      if (index < from) continue;
      await tx.script(sql);
      await tx.query("insert into {schema}.migrations (format) values ($1)", [index + 1]);
    }
    return { from, to: FORMAT };
  });
}
