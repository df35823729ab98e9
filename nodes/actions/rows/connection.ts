import pg from "pg";
import { toConnectionString } from "../../common/postgres-url.js";

interface RowsClient {
  query(text: string, values?: string[]): Promise<{ rows: unknown[] }>;
  release(destroy?: boolean): void;
  on?(event: "error", listener: () => void): unknown;
  off?(event: "error", listener: () => void): unknown;
}

/** The part of a pg Pool that is used. */
export interface RowsPool {
  connect(): Promise<RowsClient>;
}

/** Parameters and results are text, so that a custom type parser on the pool cannot round a value. */
export type Sql = <Row = Record<string, string | null>>(text: string, values?: string[]) => Promise<Row[]>;

export const quoteIdentifier = (name: string) => pg.escapeIdentifier(name);

export const getSqlState = (error: unknown) => String((error as { code?: unknown } | undefined)?.code ?? "");

const ignoreError = () => {};

export function createPool(database: string | RowsPool): RowsPool {
  if (typeof database !== "string") return database;
  // An action has no close method, so idle connections close automatically.
  const options = { connectionString: toConnectionString(database), allowExitOnIdle: true, idleTimeoutMillis: 2000 };
  return new pg.Pool({ ...options, connectionTimeoutMillis: 20_000 }).on("error", ignoreError);
}

/**
 * Runs `operation` in one transaction, and rolls back unless it commits. At `repeatable read` Postgres rejects a
 * write, even a cascaded one, to a row that changed after the snapshot. So the rows read are the rows written, without
 * `for update` and the privileges that it requires.
 */
export async function runInSnapshot<T>(
  pool: RowsPool,
  { access, deadline }: { access: "read only" | "read write"; deadline: number },
  operation: (sql: Sql) => Promise<T>,
): Promise<T> {
  const timeoutMs = Math.min(Math.max(Math.ceil(deadline - Date.now()), 1), 2 ** 31 - 1);
  let timer: NodeJS.Timeout | undefined;
  const timeout = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error("The database timed out; a row may be locked")), timeoutMs);
  });
  const connecting = pool.connect();
  const client = await Promise.race([timeout, connecting]).catch((error) => {
    clearTimeout(timer);
    connecting.then((unused) => unused.release(), ignoreError);
    throw error;
  });
  client.on?.("error", ignoreError);
  let isOpen = true;
  const sql: Sql = async <Row>(text: string, values?: string[]) => {
    // A statement sent after the deadline could take effect after the attempt is reported as not executed.
    if (Date.now() >= deadline) await timeout;
    const { rows } = await Promise.race([timeout, client.query(text, values)]);
    isOpen = text !== "commit" && text !== "rollback";
    return rows as Row[];
  };
  try {
    await sql(`begin isolation level repeatable read ${access}`);
    // The timeouts release the locks if this process crashes. The other settings make each value's text exact.
    await sql(
      `select set_config('statement_timeout', $1, true), set_config('idle_in_transaction_session_timeout', $1, true),
        set_config('DateStyle', 'ISO', true), set_config('extra_float_digits', '3', true),
        set_config('jit', 'off', true)`,
      [String(timeoutMs)],
    );
    return await operation(sql);
  } finally {
    if (isOpen) await sql("rollback").catch(ignoreError);
    clearTimeout(timer);
    client.release(isOpen);
    if (!isOpen) client.off?.("error", ignoreError);
  }
}

/** Runs a catalog query and returns its rows as JSON, with arrays and booleans intact. */
export async function queryJson<T>(sql: Sql, text: string, values: string[]): Promise<T[]> {
  const rows = await sql<{ json: string }>(`select to_json(found)::text as json from (${text}) found`, values);
  return rows.map(({ json }) => JSON.parse(json));
}
