import { z } from "zod";
import { computeDigest } from "../../common/json.js";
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
import type { Sql } from "./connection.js";
import { buildIdCondition, findRows, formatRowId, type Row, type RowId, type Selection, whereSchema } from "./find.js";
import { findConsequences } from "./related.js";
import type { Table } from "./table.js";
import { Parameters } from "./values.js";

export type DeleteArgs = Selection;

export interface DeletePreview extends RowsPreview {
  ids: RowId[];
  /** A digest that changes when any of the rows is written. */
  fingerprint: string;
}

export interface DeleteRowsOptions
  extends RowsOptions,
    CommonOptions<Omit<DeleteArgs, "ids">, DeleteArgs, DeletePreview> {}

/** Deletes rows of one Postgres table. */
export function deleteRows(options: DeleteRowsOptions) {
  const { table } = parseOptions("deleteRows()", rowsOptions, options);
  return defineAction({
    ...withDefaults(options, {
      name: buildActionName("delete", table),
      description: `Delete rows of the table ${table}, with whatever depends on them.`,
      tier: "delete",
      derived: { where: ["ids"] },
    }),
    schema: z.strictObject({ where: whereSchema }),
    ...createRowChangeSteps<DeleteArgs, DeletePreview>(options, {
      readPreview,
      writeRows: deletePreviewedRows,
      readRowState,
      listIds: ({ ids }) => ids,
    }),
    display: displayDeletion,
  });
}

const computeFingerprint = (rows: Row[]) => computeDigest(rows.map(({ id, xmin }) => [id, xmin]));

async function readPreview(sql: Sql, table: Table, _args: DeleteArgs, find: () => Promise<Row[]>) {
  const rows = await find();
  return {
    table: table.name,
    count: rows.length,
    ids: rows.map(({ id }) => id),
    fingerprint: computeFingerprint(rows),
    ...(await findConsequences(sql, table, [{ rows }])),
  };
}

async function deletePreviewedRows(sql: Sql, table: Table, { ids }: DeletePreview) {
  const parameters = new Parameters();
  const statement = `delete from ${table.quoted} t where ${buildIdCondition(table, ids, parameters)} returning 1`;
  return (await sql(statement, parameters.values)).length;
}

/** A row that was deleted and reinserted has another `xmin`, so an equal fingerprint proves that none was deleted. */
async function readRowState(sql: Sql, table: Table, { ids, count, fingerprint }: DeletePreview): Promise<RowState> {
  const rows = await findRows(sql, table, { where: {}, ids }, { maxRows: count });
  if (!rows.length) return "applied";
  return computeFingerprint(rows) === fingerprint ? "unwritten" : "inconclusive";
}

function displayDeletion(_args: DeleteArgs, { table, count, ids, related, triggers }: DeletePreview): Display {
  const relatedCount = related.reduce((sum, other) => sum + (other.effect === "deleted" ? other.count : 0), 0);
  return {
    title: `Delete ${formatCount(count, "row")} of ${table}${relatedCount ? ` and ${formatCount(relatedCount, "related row")}` : ""}`,
    verb: "delete",
    view: {
      kind: "deletion",
      of: table,
      ids: ids.map(formatRowId),
      related: related.map((other) => ({ of: other.table, count: other.count, effect: other.effect })),
    },
    ...(triggers.length > 0 && { facts: { "Triggers that may run": triggers.join(", ") } }),
  };
}
