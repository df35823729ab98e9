import pg from "pg";
import { getErrorMessage, Problem } from "../../nodes/common/errors.js";
import { toConnectionString } from "../../nodes/common/postgres-url.js";
import { type Db, type Queryable, substituteSchema } from "./db.js";

/** Connection, authentication, shutdown, read-only, resource and I/O errors: none depends on the statement. */
const OUTAGE_CODES = /^(08|28|3D|25006|25P0[34]|53|57P|58)/;
/** `statement_timeout` and `lock_timeout`. */
const TIMEOUT_CODES = /^(57014|55P03)$/;

export const isUnavailable = (error: unknown): error is Problem =>
  error instanceof Problem && error.code === "database_unavailable";

/** The SQLSTATE of an error that the server sent. */
export function getSqlState(error: unknown): string | undefined {
  const { code, severity } = Object(isUnavailable(error) ? error.cause : error);
  return severity === undefined ? undefined : code;
}

/** Whether the server refused or timed out this statement, so that it took no effect and another may succeed. */
export function isStatementRejected(error: unknown): boolean {
  const code = getSqlState(error);
  return code !== undefined && !OUTAGE_CODES.test(code);
}

function rethrowDatabaseError(error: unknown): never {
  const code = getSqlState(error);
  if (isStatementRejected(error) && !TIMEOUT_CODES.test(code ?? "")) throw error;
  throw new Problem("database_unavailable", {
    status: 503,
    detail: `The database ${code ? "is unavailable" : "cannot be reached"}: ${getErrorMessage(error)}.`,
    remedy: "Check that Postgres is running and writable, and that the `database` option is correct, then retry.",
    cause: error,
  });
}

/** A connection error without a listener is an uncaught exception. The affected query rejects anyway. */
const ignoreError = () => {};

/** Statements are unnamed and hold no session state, so a pooler in transaction mode changes nothing. */
export function openPostgres(database: string | pg.Pool, schema: string): Db {
  const pool =
    typeof database === "string"
      ? new pg.Pool({
          connectionString: toConnectionString(database),
          connectionTimeoutMillis: 10_000,
          query_timeout: 120_000,
          keepAlive: true,
        })
      : database;
  pool.on("error", ignoreError);
  let stopListening = async () => {};

  const createQueryable = (client: pg.Pool | pg.PoolClient): Queryable => ({
    query: (sql, values) =>
      client.query(substituteSchema(schema, sql), values).then(({ rows }) => rows, rethrowDatabaseError),
    script: (sql) => client.query(substituteSchema(schema, sql)).then(ignoreError, rethrowDatabaseError),
  });

  return {
    ...createQueryable(pool),
    schema,
    pool,
    embedded: false,
    async transaction(callback) {
      const client = await pool.connect().catch(rethrowDatabaseError);
      client.on("error", ignoreError);
      const tx = createQueryable(client);
      try {
        await tx.script("begin");
        const result = await callback(tx);
        await tx.script("commit");
        client.off("error", ignoreError).release();
        return result;
      } catch (error) {
        // Closing the connection rolls back, whatever state it is in.
        client.release(true);
        throw error;
      }
    },
    listen(channel, listener) {
      stopListening = startListener(pool, channel, listener);
    },
    async close() {
      await stopListening();
      if (pool === database) pool.off("error", ignoreError);
      else await pool.end();
    },
  };
}

/** Uses a dedicated connection, so that a small pool keeps all of its own. */
function startListener(pool: pg.Pool, channel: string, listener: (payload: string) => void) {
  let client: pg.Client;
  let reconnectTimer: NodeJS.Timeout | undefined;
  let isStopped = false;
  const connectListener = () => {
    const connection = new pg.Client(pool.options);
    client = connection;
    connection.on("error", ignoreError).on("notification", ({ payload }) => listener(payload ?? ""));
    connection.once("end", () => {
      if (!isStopped) reconnectTimer = setTimeout(connectListener, 1000);
    });
    connection
      .connect()
      .then(() => connection.query(`listen ${connection.escapeIdentifier(channel)}`))
      .catch(() => connection.end().catch(ignoreError));
  };
  connectListener();
  return async () => {
    isStopped = true;
    clearTimeout(reconnectTimer);
    await client.end().catch(ignoreError);
  };
}
