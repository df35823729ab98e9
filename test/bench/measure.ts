// What the benchmarks share: a Postgres, timing, and interleaving.
import { randomBytes } from "node:crypto";
import pg from "pg";
import { startCluster } from "../support/cluster.js";

/** A counted pool on a new schema. `close` drops the schema. */
export function openPool(url: string) {
  const pool = new pg.Pool({ connectionString: url });
  const schema = `bench_${randomBytes(4).toString("hex")}`;
  const counters = { statements: 0 };
  pool.on("connect", (client) => {
    const query = client.query.bind(client);
    client.query = (...input) => {
      counters.statements++;
      return query(...input);
    };
  });
  const queryNumber = async (sql, values?) => Number(Object.values((await pool.query(sql, values)).rows[0])[0]);
  return {
    ...{ pool, schema, counters },
    /** Of its tables with their indexes, as they lie on disk. */
    bytes: () =>
      queryNumber(
        "select sum(pg_total_relation_size(oid)) from pg_class where relnamespace = $1::regnamespace and relkind = 'r'",
        [schema],
      ),
    /** Drops the dead rows that autovacuum has not come to yet. */
    async compact() {
      const { rows } = await pool.query("select tablename from pg_tables where schemaname = $1", [schema]);
      for (const { tablename } of rows) await pool.query(`vacuum full ${schema}.${tablename}`);
    },
    getWalBytes: () => queryNumber("select pg_current_wal_insert_lsn() - '0/0'"),
    async close() {
      await pool.query(`drop schema ${schema} cascade`);
      await pool.end();
    },
  };
}

/** Runs `callback` on the Postgres that the environment names, or on a new one with default settings. */
export async function withPostgres<T>(callback: (url: string) => Promise<T>): Promise<T> {
  const input = process.env.COUNTERSIGN_TEST_DATABASE_URL;
  if (input) return callback(input);
  const cluster = await startCluster();
  return callback(cluster.url).finally(() => cluster.remove());
}

export async function measureMs(callback: () => Promise<unknown>) {
  const start = performance.now();
  await callback();
  return performance.now() - start;
}

/** Runs `job` `count` times, `concurrency` at a time. */
export async function runConcurrently(count: number, concurrency: number, job: (index: number) => Promise<unknown>) {
  let next = 0;
  const worker = async () => {
    while (next < count) await job(next++);
  };
  await Promise.all(Array.from({ length: concurrency }, worker));
}

export const computeMedian = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1]!;
export const round = (value: number) => Number(value.toPrecision(3));
export const formatRange = (values: number[]) => `${round(Math.min(...values))}–${round(Math.max(...values))}`;

/** Samples each contender in turn, in a rotating order, after one round that is discarded. */
export async function sampleInterleaved<T>(rounds: number, samplers: Record<string, () => Promise<T>>) {
  const names = Object.keys(samplers);
  const samples: Record<string, T[]> = Object.fromEntries(names.map((name) => [name, []]));
  for (let turn = 0; turn <= rounds; turn++) {
    for (const index of names.keys()) {
      const name = names[(index + turn) % names.length]!;
      const sample = await samplers[name]!();
      if (turn > 0) samples[name]!.push(sample);
    }
  }
  return samples;
}
