// Copies one database's rows into another at the same format. It reads the catalog, so it covers every table.
import type { Db, Queryable } from "./db.js";

/** Tables that describe the database instance and not its data. */
const EXCLUDED_TABLES = ["migrations", "checkpoint_migrations", "origin", "replicas"];
const BATCH_LIMITS = { rows: 100, characters: 8_000_000 };

interface Table {
  name: string;
  /** The quoted column list, without generated columns. */
  columns: string;
  counters: string[];
}

/** Ordered so that a table follows those that its foreign keys reference. */
const readTables = (db: Db) =>
  db.query<Table>(
    `with recursive depth (id, level) as (
       select oid, 0 from pg_class where relnamespace = '{schema}'::regnamespace and relkind = 'r' and relname <> all($1)
       union select conrelid, level + 1 from pg_constraint join depth on confrelid = id where conrelid <> id)
     select format('%I', relname) as name,
       (select string_agg(format('%I', attname), ', ') from pg_attribute
        where attrelid = c.oid and attnum > 0 and not attisdropped and attgenerated = '') as columns,
       array(select attname::text from pg_attribute where attrelid = c.oid and attidentity <> '') as counters
     from pg_class c join depth on id = c.oid group by c.oid, relname order by max(level), relname`,
    [EXCLUDED_TABLES],
  );

/** Whether the database has data that a move would overwrite, or a live replica. */
export async function isDatabaseInUse(db: Queryable): Promise<boolean> {
  const sources = ["threads", "seals", "api_keys", "accounts", "replicas where alive_until > {schema}.now()"];
  return (
    (await db.query(`select where ${sources.map((rows) => `exists (select from {schema}.${rows})`).join(" or ")}`))
      .length > 0
  );
}

async function copyTable(
  sourceTx: Queryable,
  targetTx: Queryable,
  { name, columns, counters }: Table,
): Promise<number> {
  const insert = `insert into {schema}.${name} (${columns}) overriding system value
    select ${columns} from unnest($1::text[]::{schema}.${name}[])`;
  let rowCount = 0;
  // The rows that triggers derive are copied too.
  await targetTx.script(`alter table {schema}.${name} disable trigger user`);
  // A row's text representation round-trips every type exactly.
  await sourceTx.script(`declare rows no scroll cursor for select whole::text as row from {schema}.${name} whole`);
  for (let batchSize = 1; ;) {
    const rows = (await sourceTx.query<{ row: string }>(`fetch ${batchSize} from rows`)).map(({ row }) => row);
    if (!rows.length) break;
    await targetTx.query(insert, [rows]);
    rowCount += rows.length;
    const maxRowLength = Math.max(...rows.map((row) => row.length));
    batchSize = Math.min(batchSize * 2, BATCH_LIMITS.rows, Math.ceil(BATCH_LIMITS.characters / maxRowLength));
  }
  await sourceTx.script("close rows");
  await targetTx.script(`alter table {schema}.${name} enable trigger user`);
  for (const counter of counters) {
    const sequence = `pg_get_serial_sequence('{schema}.${name}', $1)`;
    await targetTx.query(`select setval(${sequence}, max("${counter}")) from {schema}.${name}`, [counter]);
  }
  return rowCount;
}

/** Returns the row count of each table. */
export async function copyRows(source: Db, target: Queryable): Promise<Record<string, number>> {
  const tables = await readTables(source);
  const counts: Record<string, number> = {};
  for (const { name } of tables.toReversed()) await target.query(`delete from {schema}.${name}`);
  await source.transaction(async (sourceTx) => {
    for (const table of tables) counts[table.name] = await copyTable(sourceTx, target, table);
  });
  // The events' transaction ids are another server's.
  await target.query("update {schema}.seal_head set moves = -1");
  return counts;
}
