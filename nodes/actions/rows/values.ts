// Converts values to and from column types. Text is always Postgres's output format.

import { getErrorMessage, InvalidArguments } from "../../common/errors.js";
import type { Json } from "../../common/json.js";
import { getSqlState, type Sql } from "./connection.js";
import type { Column } from "./table.js";

/** `integer`, `smallint` and `boolean` map to JSON types. Other types are text, so that nothing is rounded. */
export type Cell = string | number | boolean | null;

export const isJson = ({ base }: Column) => base === "json" || base === "jsonb";

export function parseCell({ base }: Column, text: string | null | undefined): Cell {
  if (text === null || text === undefined) return null;
  if (base === "boolean") return text === "true";
  return base === "integer" || base === "smallint" ? Number(text) : text;
}

/** Collects a statement's parameters while its SQL is built. */
export class Parameters {
  readonly values: string[] = [];

  /**
   * Builds a query that returns `rows` as typed columns c0, c1 and so on. Each type's input function rejects a value
   * that a cast would silently truncate.
   */
  buildTypedQuery(columns: Column[], rows: Json[][]): string {
    const encodeValue = (column: Column, value: Json = null) =>
      isJson(column) && value !== null && typeof value !== "string" ? JSON.stringify(value) : value;
    const records = rows.map((row) =>
      Object.fromEntries(columns.map((column, index) => [`c${index}`, encodeValue(column, row[index])])),
    );
    const number = this.values.push(JSON.stringify(records));
    const declared = columns.map((column, index) => `c${index} ${isJson(column) ? "text" : column.type}`);
    const cast = columns.map((column, index) =>
      isJson(column) ? `c${index}::${column.type} as c${index}` : `c${index}`,
    );
    return `select ${cast} from json_to_recordset($${number}::text::json) as input(${declared})`;
  }
}

/** Returns `values` as `column` would store them. Throws `InvalidArguments`, naming `field`, for an invalid value. */
export async function normalizeValues(sql: Sql, field: string, column: Column, values: Json[]): Promise<Cell[]> {
  for (const value of values) {
    const shape = Array.isArray(value) ? "A" : typeof value === "object" && value !== null ? "C" : undefined;
    if (shape && shape !== column.category && !isJson(column)) {
      throw new InvalidArguments(`${field} must be a plain value of type ${column.type}`);
    }
    if (column.category === "D" && typeof value === "string" && /^\s*now\s*$/i.test(value)) {
      throw new InvalidArguments(`${field} cannot be "now", which changes while it waits. Give the time itself`);
    }
  }
  const parameters = new Parameters();
  const typed = parameters.buildTypedQuery(
    [column],
    values.map((value) => [value]),
  );
  try {
    const rows = await sql(`select c0::text from (${typed}) typed`, parameters.values);
    return rows.map(({ c0 }) => parseCell(column, c0));
  } catch (error) {
    // A data exception, a domain's constraint, or a type with a syntax of its own.
    if (/^(22|23|42601)/.test(getSqlState(error))) throw new InvalidArguments(`${field}: ${getErrorMessage(error)}`);
    throw error;
  }
}
