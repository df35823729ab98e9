// Gauges over all tenants. Each query reads only open rows, through a partial index.
import type { Queryable } from "./db.js";

const NOW = "(select {schema}.now())";
const buildElapsedSeconds = (time: string) => `coalesce(greatest(0, date_part('epoch', ${NOW} - ${time})), 0)`;

export interface Gauges {
  waiting: number;
  oldestWait: number;
  unknown: number;
  executing: number;
  followUpDelay: number;
  replicas: number;
  restoredAt: number;
}

export async function readGauges(db: Queryable): Promise<Gauges> {
  const [row] = await db.query<Gauges>(
    `select pending.*, unsettled.*,
       (select ${buildElapsedSeconds("min(due_at)")} from {schema}.requests) as "followUpDelay",
       (select count(*)::float8 from {schema}.replicas where alive_until > ${NOW}) as replicas,
       (select coalesce(date_part('epoch', restored_at), 0) from {schema}.origin) as "restoredAt"
     from (
       select count(*)::float8 as waiting, ${buildElapsedSeconds("min(created_at)")} as "oldestWait"
       from {schema}.requests where status = 'pending') as pending, (
       select count(*) filter (where outcome = 'unknown')::float8 as unknown,
         count(*) filter (where outcome = 'executing')::float8 as executing
       from {schema}.requests where coalesce(outcome, status) in ('unknown', 'executing')) as unsettled`,
  );
  return row as Gauges;
}

/** Running or waiting threads, grouped by their requirements. */
export interface ThreadGroup {
  needs: string[];
  status: "running" | "waiting";
  count: number;
  example: string;
  /** The longest time, in seconds, that a queued thread has waited for a lease. */
  delay: number;
  /** Whether a live replica can run these threads. */
  served: boolean;
}

export const readThreadGroups = (db: Queryable) =>
  db.query<ThreadGroup>(
    `select needs, status, count(*)::float8 as count, min(id) as example, ${buildElapsedSeconds("min(due_at)")} as delay,
       exists (select from {schema}.replicas where t.needs <@ abilities and alive_until > ${NOW}) as served
     from {schema}.threads t where status in ('running', 'waiting') group by needs, status`,
  );
