// Finds the side effects of a change: foreign key actions and triggers.

import { InvalidArguments } from "../../common/errors.js";
import { computeDigest } from "../../common/json.js";
import { formatCount } from "../common.js";
import { queryJson, quoteIdentifier, type Sql } from "./connection.js";
import { buildColumnNamesSql, buildKeyNamesSql, createInvalidOptionError, type Table } from "./table.js";

const MAX_RELATED = 100_000;

/** Postgres's letters for a foreign key's actions. `a` (no action) and `r` (restrict) forbid the change. */
const EFFECTS: Record<string, string | undefined> = { c: "updated", n: "set to null", d: "set to default" };

export interface RelatedRows {
  table: string;
  count: number;
  /** `deleted`, or such as `owner_id set to null`. */
  effect: string;
  /** A digest of the rows' identities, which detects a different set of the same size. */
  fingerprint: string;
}

export interface Consequences {
  related: RelatedRows[];
  /** Includes rewrite rules. Their effects cannot be previewed. */
  triggers: string[];
}

interface RowLocation {
  oid: string;
  tid: string;
}

/** Rows whose `columns` change or, with none given, that are deleted. */
export interface RowChange {
  rows: RowLocation[];
  columns?: string[];
}

interface ForeignKey {
  table: string;
  /** The referencing and the referenced table, as SQL. */
  child: string;
  parent: string;
  from: string[];
  to: string[];
  /** The columns that `on delete set null` names, if it names any. */
  cleared: string[];
  key: string[] | null;
  onDelete: string;
  onUpdate: string;
  partlyHidden: boolean;
}

// Postgres copies a foreign key to each partition of the referencing table. The copies are excluded as duplicates.
const FOREIGN_KEYS = `
  select child.oid::regclass::text as table, f.confdeltype as "onDelete", f.confupdtype as "onUpdate",
    format('%s %s', case when child.relkind <> 'p' then 'only' end, child.oid::regclass) as child,
    f.confrelid::regclass::text as parent, row_security_active(child.oid) as "partlyHidden",
    ${buildColumnNamesSql("f.conrelid", "f.conkey")} as from, ${buildColumnNamesSql("f.confrelid", "f.confkey")} as to,
    array(select attname from pg_attribute
      where attrelid = f.conrelid and to_jsonb(f) -> 'confdelsetcols' @> to_jsonb(attnum) order by attnum) as cleared,
    ${buildKeyNamesSql("f.conrelid")} as key
  from pg_constraint f join pg_class child on child.oid = f.conrelid
  where f.contype = 'f' and f.confrelid = $1::text::oid
    and not exists (select from pg_constraint whole where whole.oid = f.conparentid and whole.confrelid = f.confrelid)
  order by f.oid`;

const TRIGGERS = `
  select distinct format('%I on %s', tgname, coalesce(pg_partition_root(tgrelid), tgrelid::regclass)) as name
  from pg_trigger where not tgisinternal and tgenabled in ('O', 'A') and (
    tgrelid = any($1::text::oid[]) and tgtype & 8 > 0 or tgrelid = any($2::text::oid[]) and tgtype & 16 > 0)
  union select format('%I on %s (a rule)', rulename, ev_class::regclass)
  from pg_rewrite where ev_enabled in ('O', 'A') and (
    ev_class = any($1::text::oid[]) and ev_type = '4' or ev_class = any($2::text::oid[]) and ev_type = '2')`;

const getLocationKey = ({ oid, tid }: RowLocation) => oid + tid;

function findReferencingRows(sql: Sql, foreignKey: ForeignKey, tids: string[], limit: number) {
  const columns = (alias: string, names: string[]) => names.map((name) => `${alias}.${quoteIdentifier(name)}`);
  const identity = foreignKey.key
    ? `row(${columns("c", foreignKey.key)})::text`
    : "sha256(convert_to(row(c.*)::text, 'UTF8'))::text";
  return sql<RowLocation & { identity: string }>(
    `select c.tableoid::text as oid, c.ctid::text as tid, ${identity} as identity
    from unnest($1::text::tid[]) as touched(tid) join only ${foreignKey.parent} p on p.ctid = touched.tid
    join ${foreignKey.child} c on (${columns("c", foreignKey.from)}) = (${columns("p", foreignKey.to)}) limit ${limit}`,
    [`{"${tids.join('","')}"}`],
  );
}

/** Returns the foreign key's action on the referencing rows. With no `effect`, it forbids the change. */
function getReferentialAction(
  foreignKey: ForeignKey,
  changed: string[] | undefined,
): { effect?: string; columns?: string[] } | undefined {
  const following = foreignKey.from.filter((_, index) => !changed || changed.includes(foreignKey.to[index] ?? ""));
  if (!following.length) return undefined;
  const action = changed ? foreignKey.onUpdate : foreignKey.onDelete;
  if (action === "c" && !changed) return { effect: "deleted" };
  const columns =
    action === "c" ? following : !changed && foreignKey.cleared.length ? foreignKey.cleared : foreignKey.from;
  return { effect: EFFECTS[action] && `${columns.join(", ")} ${EFFECTS[action]}`, columns };
}

/** Follows foreign keys from `start`, a level at a time. Each row is visited once for each effect, so cycles end. */
export async function findConsequences(sql: Sql, table: Table, start: RowChange[]): Promise<Consequences> {
  const deleted = new Set(start.flatMap(({ rows, columns }) => (columns ? [] : rows.map(getLocationKey))));
  const limit = deleted.size + MAX_RELATED + 1;
  const foreignKeysByTable = new Map<string, ForeignKey[]>();
  const groups = new Map<string, { table: string; effect?: string; rows: Map<string, string> }>();
  const affectedTables = { deleted: new Set<string>(), changed: new Set<string>() };
  const queue = [...start];
  let count = 0;

  async function followForeignKey(foreignKey: ForeignKey, tids: string[], changed: string[] | undefined) {
    const { effect, columns } = getReferentialAction(foreignKey, changed) ?? { columns: [] };
    if (columns?.length === 0) return;
    if (effect && foreignKey.partlyHidden) {
      throw createInvalidOptionError(
        `Row security hides rows of ${foreignKey.table} that a foreign key would change, so they cannot be shown.`,
        "Connect as a role that sees them all.",
      );
    }
    const name = JSON.stringify([foreignKey.table, effect]);
    const group = groups.get(name) ?? { table: foreignKey.table, effect, rows: new Map() };
    groups.set(name, group);
    const referencing = await findReferencingRows(sql, foreignKey, tids, limit);
    const rows = referencing.filter((row) => !group.rows.has(getLocationKey(row)) && !deleted.has(getLocationKey(row)));
    for (const row of rows) group.rows.set(getLocationKey(row), row.identity);
    if (!effect || !rows.length) return;
    if (!columns) for (const row of rows) deleted.add(getLocationKey(row));
    count += rows.length;
    if (count > MAX_RELATED || referencing.length === limit) {
      const detail = `More than ${formatCount(MAX_RELATED, "related row")} would change, the limit for one call`;
      throw new InvalidArguments(detail, { tooLarge: true });
    }
    queue.push({ rows, columns });
  }

  for (const { columns } of start) affectedTables[columns ? "changed" : "deleted"].add(table.oid);
  for (const { rows, columns } of queue) {
    for (const [oid, tableRows] of Map.groupBy(rows, (row) => row.oid)) {
      const tids = tableRows.map(({ tid }) => tid);
      affectedTables[columns ? "changed" : "deleted"].add(oid);
      const foreignKeys = foreignKeysByTable.get(oid) ?? (await queryJson<ForeignKey>(sql, FOREIGN_KEYS, [oid]));
      foreignKeysByTable.set(oid, foreignKeys);
      for (const foreignKey of foreignKeys) await followForeignKey(foreignKey, tids, columns);
    }
  }

  const related: RelatedRows[] = [];
  for (const [, { table: name, effect, rows }] of [...groups].sort(([a], [b]) => (a < b ? -1 : 1))) {
    // A row that another cascade deletes is neither updated nor a constraint violation.
    const remaining = [...rows].flatMap(([location, identity]) =>
      effect !== "deleted" && deleted.has(location) ? [] : identity,
    );
    if (!remaining.length) continue;
    if (!effect) throw new InvalidArguments(`Rows of ${name} refer to these rows, and their foreign key forbids this`);
    related.push({ table: name, count: remaining.length, effect, fingerprint: computeDigest(remaining.sort()) });
  }
  const triggers = await sql<{ name: string }>(TRIGGERS, [
    `{${[...affectedTables.deleted]}}`,
    `{${[...affectedTables.changed]}}`,
  ]);
  return { related, triggers: triggers.map(({ name }) => name).sort() };
}
