// Selects the rows that a call's `where` and `ids` match.
import { z } from "zod";
import { InvalidArguments } from "../../common/errors.js";
import { type Json, LIMITS, MB } from "../../common/json.js";
import { formatCount } from "../common.js";
import { getSqlState, quoteIdentifier, type Sql } from "./connection.js";
import { type Column, getColumn, type Table } from "./table.js";
import { type Cell, isJson, normalizeValues, Parameters, parseCell } from "./values.js";

/** The value of a row's key, or a value for each column of a key that has several. */
export type RowId = Cell | Record<string, Cell>;

export const whereSchema = z
  .record(z.string(), z.unknown())
  .refine((where) => Object.keys(where).length > 0, "must name at least one column: no call may mean every row")
  .describe("Columns and the values they must all equal. null matches NULL, and a list matches any of its values.");

export interface Selection {
  where: Record<string, unknown>;
  /** The rows that matched when the version was created. Absent if `where` selects one row by its key. */
  ids?: RowId[];
}

export interface Row {
  id: RowId;
  /** The row's physical location in this snapshot: its `tableoid` and `ctid`. */
  oid: string;
  tid: string;
  /** The transaction that last wrote it. */
  xmin: string;
  values: Record<string, Cell>;
}

const qualifyColumn = (column: Column) => `t.${quoteIdentifier(column.name)}`;

export const formatRowId = (id: RowId) => (typeof id === "object" && id !== null ? JSON.stringify(id) : String(id));

/** Builds the SQL condition that selects `ids` from the table with the alias `t`. */
export function buildIdCondition({ key }: Table, ids: RowId[], parameters: Parameters): string {
  const listKeyValues = (id: RowId) =>
    typeof id === "object" && id !== null ? key.map(({ name }) => id[name] ?? null) : [id];
  return `(${key.map(qualifyColumn)}) in (${parameters.buildTypedQuery(key, ids.map(listKeyValues))})`;
}

async function buildEqualityCondition(
  sql: Sql,
  declared: Column,
  value: Json,
  parameters: Parameters,
): Promise<string> {
  const field = `where.${declared.name}`;
  // `json` has no equality operator.
  const column = { ...declared, type: isJson(declared) ? "jsonb" : declared.base };
  const choices = Array.isArray(value) && column.category !== "A" && !isJson(column) ? value : [value];
  if (!choices.length) throw new InvalidArguments(`${field} is an empty list`);
  const present = choices.filter((choice) => choice !== null);
  const conditions = present.length < choices.length ? [`${qualifyColumn(column)} is null`] : [];
  if (present.length) {
    await normalizeValues(sql, field, column, present);
    const typed = parameters.buildTypedQuery(
      [column],
      present.map((choice) => [choice]),
    );
    conditions.push(`${qualifyColumn(column)}${isJson(column) ? "::jsonb" : ""} in (${typed})`);
  }
  return `(${conditions.join(" or ")})`;
}

/** Returns the selected rows in key order, with the values of `columns`. */
export async function findRows(
  sql: Sql,
  table: Table,
  { where, ids }: Selection,
  { columns = [], maxRows }: { columns?: Column[]; maxRows: number },
): Promise<Row[]> {
  const parameters = new Parameters();
  const conditions = ids ? [buildIdCondition(table, ids, parameters)] : [];
  for (const [name, value] of Object.entries(where)) {
    conditions.push(await buildEqualityCondition(sql, getColumn(table, name), value as Json, parameters));
  }
  const { key } = table;
  const keys = key.map((_, index) => `k${index}`);
  const size = [...key, ...columns].map((column) => `coalesce(octet_length(${qualifyColumn(column)}::text), 0)::int8`);
  // Values that exceed the preview limit are not fetched, which bounds memory.
  const valueColumns = columns.map(
    (_, index) => `case when sum(size) over () <= ${LIMITS.preview} then c${index} end as c${index}`,
  );
  const inner = [
    ...key.map((column, index) => `${qualifyColumn(column)} as k${index}`),
    ...columns.map((column, index) => `${qualifyColumn(column)}::text as c${index}`),
  ];
  const rows = await sql<Record<string, string | null> & Omit<Row, "id" | "values">>(
    `select ${[...keys.map((name) => `${name}::text`), ...valueColumns]}, oid, tid, xmin, (sum(size) over ())::text as total
    from (
      select ${inner}, t.tableoid::text as oid, t.ctid::text as tid, t.xmin::text, ${size.join(" + ")} as size
      from ${table.quoted} t where ${conditions.join(" and ")} limit ${maxRows + 1}) matching
    order by ${keys.map((name) => `matching.${name}`)}`,
    parameters.values,
  ).catch((error) => {
    throw getSqlState(error) === "42883" ? new InvalidArguments(`where cannot compare: ${error.message}`) : error;
  });
  if (rows.length > maxRows) {
    const detail = `More than ${formatCount(maxRows, "row")} of ${table.name} match, the limit for one call. Narrow where`;
    throw new InvalidArguments(detail, { tooLarge: true });
  }
  if (Number(rows[0]?.total) > LIMITS.preview) {
    const detail = `The values to show are larger than ${LIMITS.preview / MB} MB. Narrow where`;
    throw new InvalidArguments(detail, { tooLarge: true });
  }
  return rows.map((row) => {
    const readCells = (selectedColumns: Column[], prefix: string) =>
      Object.fromEntries(
        selectedColumns.map((column, index) => [column.name, parseCell(column, row[`${prefix}${index}`])]),
      );
    const id = readCells(key, "k");
    const { oid, tid, xmin } = row;
    return {
      id: key.length > 1 ? id : (Object.values(id)[0] ?? null),
      oid,
      tid,
      xmin,
      values: readCells(columns, "c"),
    };
  });
}
