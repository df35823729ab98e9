// Reads a table's current definition from the catalog.
import { InvalidArguments, Problem } from "../../common/errors.js";
import { queryJson, quoteIdentifier, type Sql } from "./connection.js";

export interface Column {
  name: string;
  /** As declared: `character varying(20)`, or a domain. */
  type: string;
  /** The base type, with no length or scale, so that a value in `where` is never truncated or rounded. */
  base: string;
  /** Postgres's `typcategory`: `A` for arrays, `C` for composites, `D` for dates and times. */
  category: string;
  required: boolean;
  /** Only Postgres writes the column: a generated column, or an identity that is `generated always`. */
  fixed: boolean;
  /** The expression of a generated column. */
  formula: string | null;
}

export interface Table {
  oid: string;
  /** The display name. */
  name: string;
  /** The schema-qualified, quoted name. */
  quoted: string;
  columns: Column[];
  key: Column[];
}

/** Builds the SQL for a table's column names, from an array of attribute numbers. */
export const buildColumnNamesSql = (table: string, numbers: string) => `array(
  select attname from unnest(${numbers}) with ordinality as listed(number, ordinal)
  join pg_attribute on attrelid = ${table} and attnum = number order by ordinal)`;

/** Builds the SQL for the columns that identify a row: the primary key, or else a unique index with no nulls. */
export const buildKeyNamesSql = (table: string) => `(
  select ${buildColumnNamesSql("indrelid", "(indkey::int2[])[0:indnkeyatts - 1]")} from pg_index
  where indrelid = ${table} and indisunique and indisvalid and indpred is null and indexprs is null and not exists (
    select from pg_attribute
    where attrelid = indrelid and attnum = any((indkey::int2[])[0:indnkeyatts - 1]) and not attnotnull)
  order by indisprimary desc, indexrelid limit 1)`;

const DESCRIBE = `
  select c.oid::text, c.oid::regclass::text as name, format('%s.%I', c.relnamespace::regnamespace, c.relname) as quoted,
    c.relkind as kind, ${buildKeyNamesSql("c.oid")} as key,
    (select json_agg(json_build_object(
        'name', attname, 'type', format_type(atttypid, atttypmod), 'base', format_type(base.oid, -1),
        'category', base.typcategory, 'required', attnotnull, 'fixed', attgenerated <> '' or attidentity = 'a',
        'formula', (select pg_get_expr(adbin, adrelid) from pg_attrdef
          where adrelid = attrelid and adnum = attnum and attgenerated <> '')) order by attnum)
      from pg_attribute, lateral (
        with recursive chain as (
          select oid, typbasetype, typcategory from pg_type where oid = atttypid
          union all select t.oid, t.typbasetype, t.typcategory from pg_type t join chain on t.oid = chain.typbasetype)
        select * from chain where typbasetype = 0) base
      where attrelid = c.oid and attnum > 0 and not attisdropped) as columns
  from pg_class c where c.oid = coalesce(to_regclass($1), to_regclass($2), to_regclass($3))`;

const PART = '"(?:[^"]|"")+"|[^."]+';
const QUALIFIED = new RegExp(`^(?:(${PART})\\.)?(${PART})$`);

/** Lists the interpretations of `name`: case-sensitive, case-folded, and as one literal identifier. */
function listNameCandidates(name: string): string[] {
  const parts = (QUALIFIED.exec(name)?.slice(1) ?? [quoteIdentifier(name)]).filter(Boolean);
  const buildName = (fold: (part: string) => string) =>
    parts.map((part) => (part.startsWith('"') ? part : quoteIdentifier(fold(part.trim())))).join(".");
  return [buildName((part) => part), buildName((part) => part.toLowerCase()), quoteIdentifier(name)];
}

export const createInvalidOptionError = (detail: string, remedy: string) =>
  new Problem("invalid_option", { detail, remedy });

export async function describeTable(sql: Sql, name: string): Promise<Table> {
  type CatalogRow = Omit<Table, "key"> & { kind: string; key: string[] | null };
  const [table] = await queryJson<CatalogRow>(sql, DESCRIBE, listNameCandidates(name));
  if (!table)
    throw createInvalidOptionError(
      `There is no table ${JSON.stringify(name)}.`,
      "Check `table`, its schema and `database`.",
    );
  if (!"rp".includes(table.kind))
    throw createInvalidOptionError(`${table.name} is not a table.`, "Name the table that holds its rows.");
  if (!table.key) {
    throw createInvalidOptionError(
      `${table.name} has no primary key, so an approved row could not be identified.`,
      "Add one, or a unique index on columns that are not null.",
    );
  }
  return { ...table, key: table.key.map((column) => getColumn(table, column)) };
}

export function getColumn(table: Pick<Table, "name" | "columns">, name: string): Column {
  const column = table.columns.find((candidate) => candidate.name === name);
  if (column) return column;
  const columnNames = table.columns.map((candidate) => candidate.name).join(", ");
  throw new InvalidArguments(`${table.name} has no column ${JSON.stringify(name)}. Its columns are: ${columnNames}`);
}
