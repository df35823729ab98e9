import type pg from "pg";

/** Runs SQL in which `{schema}` is replaced with the quoted schema name. */
export interface Queryable {
  /** One statement. `int8` and `numeric` come back as text, `timestamptz` as a Date, `json` parsed. */
  query<Row = Record<string, unknown>>(sql: string, values?: unknown[]): Promise<Row[]>;
  /** Several statements, with no parameters. */
  script(sql: string): Promise<void>;
}

/** Postgres, behind a pool or embedded. */
export interface Db extends Queryable {
  readonly schema: string;
  /** For SQL on the application's tables. The embedded database's pool has one connection. */
  readonly pool: pg.Pool;
  /** Whether no other process can reach this database. */
  readonly embedded: boolean;
  /** The embedded database's directory. Absent if it is in memory. */
  readonly directory?: string;
  /** Whether the embedded database has stopped after a fatal error, and has not reopened. */
  hasFailed?(): boolean;
  /** Commits if `callback` returns and rolls back if it throws. Inside it, use only `tx`. */
  transaction<T>(callback: (tx: Queryable) => Promise<T>): Promise<T>;
  /** Subscribes to `NOTIFY` on `channel` until `close`. Delivery is best effort, so callers must also poll. */
  listen(channel: string, listener: (payload: string) => void): void;
  close(): Promise<void>;
}

export const substituteSchema = (schema: string, sql: string) => sql.replaceAll("{schema}", `"${schema}"`);
