// The steps that `updateRows` and `deleteRows` share: pinning rows, the conditional write, and reconciliation.
import { z } from "zod";
import { getErrorMessage, InvalidArguments, NotExecuted } from "../../common/errors.js";
import { isJsonEqual } from "../../common/json.js";
import { isTransientNetworkError } from "../../common/network.js";
import type { ProviderOutcome } from "../../domain/request.js";
import { accepted, type ExecuteInfo, type ReconcileInfo, succeeded } from "../../execution/action.js";
import {
  type CommonOptions,
  commonOptions,
  escapedPasswordCheck,
  getProviderTimeoutMs,
  singleLineText,
} from "../common.js";
import { createPool, getSqlState, type RowsPool, runInSnapshot, type Sql } from "./connection.js";
import { findRows, type Row, type RowId, type Selection } from "./find.js";
import type { Consequences } from "./related.js";
import { type Column, describeTable, type Table } from "./table.js";

const MAX_ROWS = 10_000;

export interface RowsOptions {
  /** A Postgres URL, or a pg Pool. */
  database: string | RowsPool;
  /** `orders`, `shop.orders` or `"Shop"."Order Lines"`. */
  table: string;
  /** A call that matches more rows is refused. Default and maximum: 10,000. */
  maxRows?: number;
}

const isDatabase = (database: unknown) =>
  typeof database === "string"
    ? /^(postgres|postgresql|socket):/i.test(database.trim())
    : typeof Object(database).connect === "function" && !("connectionParameters" in Object(database));

export const rowsOptions = commonOptions.extend({
  database: z.custom(isDatabase, "expected a postgres:// URL or a pg Pool").check(escapedPasswordCheck),
  table: singleLineText.min(1),
  maxRows: z.int().min(1).max(MAX_ROWS).optional(),
});

export interface RowsPreview extends Consequences {
  table: string;
  count: number;
}

export interface RowsResult {
  table: string;
  count: number;
}

/** The state of the rows after an attempt has ended. */
export type RowState =
  /** All rows match the previewed result. */
  | "applied"
  /** No row has been written since the preview. */
  | "unwritten"
  /** The rows have their old values, possibly because another transaction restored them. */
  | "old_values"
  | "inconclusive";

function inferOutcome(transaction: string | null, rows: RowState): ProviderOutcome["outcome"] {
  if (transaction === "aborted" || rows === "unwritten") return "failed";
  // After a crash or a failover a transaction id can be reused, so the state of the rows takes precedence.
  return rows === "applied" || (transaction === "committed" && rows !== "old_values") ? "succeeded" : "unknown";
}

/** The operations of one kind of change. `find` returns the call's rows, and throws if none or too many match. */
interface Change<Args, Preview> {
  listIds(preview: Preview): RowId[];
  readPreview(sql: Sql, table: Table, args: Args, find: (columns?: Column[]) => Promise<Row[]>): Promise<Preview>;
  /** Returns the number of rows written. */
  writeRows(sql: Sql, table: Table, preview: Preview): Promise<number>;
  readRowState(sql: Sql, table: Table, preview: Preview): Promise<RowState>;
}

/** Builds a tool name that model providers accept, such as `update_orders`. */
export const buildActionName = (verb: string, table: string) =>
  [verb, ...(table.match(/[A-Za-z0-9]+/g) ?? ["rows"])].join("_").slice(0, 64);

export function createRowChangeSteps<Input extends Selection, Preview extends RowsPreview>(
  options: RowsOptions & Pick<CommonOptions, "timeout">,
  change: Change<Input, Preview>,
) {
  type Args = Input & Pick<Selection, "ids">;
  const pool = createPool(options.database);
  const { maxRows = MAX_ROWS } = options;
  const timeoutMs = getProviderTimeoutMs(options);
  const runReadOnly = <T>(operation: (sql: Sql) => Promise<T>) =>
    runInSnapshot(pool, { access: "read only", deadline: Date.now() + timeoutMs }, operation);
  const loadTable = (sql: Sql) => describeTable(sql, options.table.trim());

  const createRowFinder = (sql: Sql, table: Table, args: Selection) => async (columns?: Column[]) => {
    const rows = await findRows(sql, table, args, { columns, maxRows });
    if (rows.length) return rows;
    throw new InvalidArguments(`No row of ${table.name} ${args.ids ? "that was shown still " : ""}matches where`);
  };

  const toResult = ({ table, count }: Preview): RowsResult => ({ table, count });

  async function runTransaction(sql: Sql, args: Args, { preview, idempotencyKey, signal }: ExecuteInfo<Preview>) {
    // The advisory lock lasts until the transaction ends, which `reconcile` can detect.
    const [transaction] = await sql<{ xid: string }>(
      "select pg_current_xact_id()::text as xid, pg_advisory_xact_lock(hashtextextended($1, 0))",
      [idempotencyKey],
    );
    const table = await loadTable(sql);
    const current = await change.readPreview(
      sql,
      table,
      args,
      createRowFinder(sql, table, { ...args, ids: change.listIds(preview) }),
    );
    if (!transaction || !isJsonEqual(current, preview)) throw new Error("The rows no longer match the preview");
    const written = await change.writeRows(sql, table, preview);
    // Deferred triggers run here, so the rows are read again as they would be committed.
    await sql("set constraints all immediate");
    if (written !== preview.count || (await change.readRowState(sql, table, preview)) !== "applied") {
      throw new Error("A trigger, rule or row policy made the result differ from the preview");
    }
    signal.throwIfAborted();
    // If the commit's response is lost, `reconcile` reads the transaction's status from Postgres.
    return sql("commit").then(
      () => succeeded(toResult(preview), { providerId: transaction.xid }),
      () => accepted(transaction.xid),
    );
  }

  return {
    resolve: (input: Input): Promise<Args> =>
      runReadOnly(async (sql) => {
        const table = await loadTable(sql);
        const isExactMatch = ({ name }: Column) =>
          Object.hasOwn(input.where, name) && !Array.isArray(input.where[name]);
        // `ids` may be declared sensitive, so the key is always present.
        if (table.key.every(isExactMatch)) return { ...input, ids: undefined };
        const rows = await createRowFinder(sql, table, input)();
        return { ...input, ids: rows.map(({ id }) => id) };
      }),

    preview: (args: Args) =>
      runReadOnly(async (sql) => {
        const table = await loadTable(sql);
        return change.readPreview(sql, table, args, createRowFinder(sql, table, args));
      }),

    async execute(args: Args, info: ExecuteInfo<Preview>) {
      const deadline = Date.now() + timeoutMs;
      for (;;) {
        try {
          return await runInSnapshot(pool, { access: "read write", deadline }, (sql) =>
            runTransaction(sql, args, info),
          );
        } catch (cause) {
          // A serialization failure or a deadlock, possibly on an unrelated column. Retry on a new snapshot.
          if (["40001", "40P01"].includes(getSqlState(cause))) continue;
          const message = cause instanceof InvalidArguments ? cause.detail : getErrorMessage(cause);
          throw new NotExecuted(`${message.replace(/\.$/, "")}. Nothing was changed.`, {
            cause,
            retry: isTransientNetworkError(cause),
          });
        }
      }
    },

    async reconcile(
      _args: Args,
      { preview, idempotencyKey, providerId }: ReconcileInfo<Preview>,
    ): Promise<ProviderOutcome> {
      // In a transaction of its own: the rows must be read on a snapshot taken after the attempt has ended.
      const [state] = await runReadOnly((sql) =>
        sql<{ over: string; status: string | null }>(
          `select pg_try_advisory_xact_lock_shared(hashtextextended($1, 0))::text as over,
            case when xid < pg_snapshot_xmax(pg_current_snapshot()) then pg_xact_status(xid) end as status
          from cast(nullif($2, '') as xid8) as xid`,
          [idempotencyKey, providerId ?? ""],
        ),
      );
      if (state?.over !== "true") return { outcome: providerId ? "executing" : "unknown" };
      const rows = await runReadOnly(async (sql) => change.readRowState(sql, await loadTable(sql), preview));
      const outcome = inferOutcome(state.status, rows);
      if (outcome === "failed") return { outcome, error: "The transaction did not commit. Nothing was changed." };
      return outcome === "succeeded" ? { outcome, result: toResult(preview), providerId } : { outcome };
    },
  };
}
