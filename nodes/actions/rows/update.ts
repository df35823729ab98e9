import { z } from "zod";
import { InvalidArguments } from "../../common/errors.js";
import { isJsonEqual, type Json } from "../../common/json.js";
import { parseOptions } from "../../common/options.js";
import type { Display } from "../../domain/display.js";
import { defineAction } from "../../execution/action.js";
import { type CommonOptions, formatCount, withDefaults } from "../common.js";
import {
  buildActionName,
  createRowChangeSteps,
  type RowState,
  type RowsOptions,
  type RowsPreview,
  rowsOptions,
} from "./change.js";
import { quoteIdentifier, type Sql } from "./connection.js";
import { buildIdCondition, findRows, formatRowId, type Row, type RowId, type Selection, whereSchema } from "./find.js";
import { findConsequences } from "./related.js";
import { type Column, getColumn, type Table } from "./table.js";
import { type Cell, normalizeValues, Parameters } from "./values.js";

export interface UpdateArgs extends Selection {
  set: Record<string, unknown>;
}

export interface UpdatePreview extends RowsPreview {
  rows: { id: RowId; old: Record<string, Cell> }[];
  /** The new values, normalized as Postgres will store them. */
  new: Record<string, Cell>;
  /** The generated columns that depend on the changed ones. */
  computed: string[];
}

export interface UpdateRowsOptions
  extends RowsOptions,
    CommonOptions<Omit<UpdateArgs, "ids">, UpdateArgs, UpdatePreview> {
  /** The only columns that a call may set. */
  columns: readonly string[];
}

const updateOptions = rowsOptions.extend({ columns: z.array(z.string().min(1)).min(1) });

/** Sets listed columns in the rows of one Postgres table. */
export function updateRows(options: UpdateRowsOptions) {
  const { table, columns } = parseOptions("updateRows()", updateOptions, options);
  const columnsHint = `only these columns can change: ${columns.join(", ")}`;
  const set = z
    .strictObject(Object.fromEntries(columns.map((name) => [name, z.unknown().optional()])), {
      error: (issue) =>
        issue.code === "unrecognized_keys" ? `${issue.keys.join(", ")} cannot be set; ${columnsHint}` : null,
    })
    .refine((values) => Object.keys(values).length > 0, "must name at least one column")
    .meta({ description: "Columns and their new values", minProperties: 1 });
  return defineAction({
    ...withDefaults(options, {
      name: buildActionName("update", table),
      description: `Change rows of the table ${table}; ${columnsHint}.`,
      tier: "modify",
      derived: { where: ["ids"] },
    }),
    schema: z.strictObject({ where: whereSchema, set }),
    ...createRowChangeSteps<UpdateArgs, UpdatePreview>(options, {
      readPreview,
      writeRows: updatePreviewedRows,
      readRowState,
      listIds,
    }),
    display: displayUpdate,
  });
}

const listIds = ({ rows }: UpdatePreview) => rows.map(({ id }) => id);
const toPreviewRow = ({ id, values }: Row) => ({ id, old: values });
const getColumns = (table: Table, values: object) => Object.keys(values).map((name) => getColumn(table, name));

async function readPreview(sql: Sql, table: Table, { set }: UpdateArgs, find: (columns: Column[]) => Promise<Row[]>) {
  const columns = getColumns(table, set);
  const next: Record<string, Cell> = {};
  for (const column of columns) {
    const { name } = column;
    if (column.fixed) throw new InvalidArguments(`set.${name} cannot be set: Postgres generates it`);
    if (column.required && set[name] === null) throw new InvalidArguments(`set.${name} cannot be null`);
    next[name] = (await normalizeValues(sql, `set.${name}`, column, [set[name] as Json]))[0] ?? null;
  }
  const rows = await find(columns);
  const changes = columns.map(({ name }) => ({
    columns: [name],
    rows: rows.filter(({ values }) => values[name] !== next[name]),
  }));
  const computed = table.columns.filter(({ formula }) =>
    formula
      ?.match(/(?:"[^"]*")+|\w+/g)
      ?.some((token) => columns.some(({ name }) => [name, quoteIdentifier(name)].includes(token))),
  );
  return {
    table: table.name,
    count: rows.length,
    rows: rows.map(toPreviewRow),
    new: next,
    computed: computed.map(({ name, formula }) => `${name} = ${formula}`),
    ...(await findConsequences(sql, table, changes)),
  };
}

async function updatePreviewedRows(sql: Sql, table: Table, preview: UpdatePreview) {
  const parameters = new Parameters();
  const columns = getColumns(table, preview.new);
  const written = await sql(
    `update ${table.quoted} t set ${columns.map(({ name }, index) => `${quoteIdentifier(name)} = next.c${index}`)}
    from (${parameters.buildTypedQuery(columns, [Object.values(preview.new)])}) next
    where ${buildIdCondition(table, listIds(preview), parameters)} returning 1`,
    parameters.values,
  );
  return written.length;
}

/** Returns the rows' new ids, if the update changes their key. */
function listNewIds({ key }: Table, preview: UpdatePreview): RowId[] {
  const keyChanges = Object.entries(preview.new).filter(([name]) => key.some((column) => column.name === name));
  if (key.length === 1 || !keyChanges.length) return keyChanges.map(([, value]) => value);
  return listIds(preview).map((id) => ({ ...Object(id), ...Object.fromEntries(keyChanges) }));
}

async function readRowState(sql: Sql, table: Table, preview: UpdatePreview): Promise<RowState> {
  const ids = [...listIds(preview), ...listNewIds(table, preview)];
  const options = { columns: getColumns(table, preview.new), maxRows: ids.length };
  const rows = await findRows(sql, table, { where: {}, ids }, options);
  if (rows.length === preview.count && rows.every(({ values }) => isJsonEqual(values, preview.new))) return "applied";
  return isJsonEqual(rows.map(toPreviewRow), preview.rows) ? "old_values" : "inconclusive";
}

function displayUpdate(_args: UpdateArgs, preview: UpdatePreview): Display {
  const { table, count, rows, related, computed, triggers } = preview;
  const changed = Object.entries(preview.new);
  const records = rows.map(({ id, old }) => ({
    id: formatRowId(id),
    fields: changed.map(([name, value]) => ({ name, old: old[name], new: value })),
  }));
  const consequences = [
    ...related.map((other) => `${formatCount(other.count, "row")} of ${other.table}: ${other.effect}`),
    ...computed.map((formula) => `Computed again: ${formula}`),
    ...triggers.map((trigger) => `May run the trigger ${trigger}`),
  ];
  return {
    title: `Change ${changed.map(([name]) => name).join(", ")} in ${formatCount(count, "row")} of ${table}`,
    verb: "change",
    view: { kind: "change", of: table, records, consequences },
  };
}
