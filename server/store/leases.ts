// Replica heartbeats, thread leases, and polling for due work.
import type { Clock } from "./clock.js";
import type { Queryable } from "./db.js";

const NOW = "(select {schema}.now())";
const buildFutureTime = (ms: string) => `${NOW} + ${ms} * interval '1 ms'`;

/** Marks a requirement that only a run can check. No replica advertises it. */
export const RUNTIME_REQUIREMENT_PREFIX = "triggered ";

export interface Replica {
  id: string;
  capabilities: string[];
  leaseMs: number;
}

/** Registers the replica and renews `leases`. Returns the indexes of lost leases, and whether other replicas exist. */
export async function sendHeartbeat(db: Queryable, replica: Replica, leases: { id: string; fence: number }[]) {
  const [row] = await db.query<{ lost: number[]; company: boolean }>(
    `with held as (
       select * from unnest($4::text[], $5::integer[]) with ordinality as lease (id, fence, n)
     ), alive as (
       insert into {schema}.replicas values ($1, $2, ${buildFutureTime("2 * $3::float8")})
       on conflict (id) do update set abilities = excluded.abilities, alive_until = excluded.alive_until
     ), gone as (
       delete from {schema}.replicas where id in (
         select id from {schema}.replicas where id <> $1 and alive_until < ${NOW} for update skip locked)
     ), renewed as (
       update {schema}.threads set due_at = {schema}.lease_end($3::float8, takes) where id in (
         select id from {schema}.threads t join held using (id, fence) for no key update of t skip locked)
     )
     select
       array(select n::integer - 1 from held where fence is distinct from (
         select fence from {schema}.threads where id = held.id)) as lost,
       exists (select from {schema}.replicas where id <> $1) as company`,
    [replica.id, replica.capabilities, replica.leaseMs, leases.map(({ id }) => id), leases.map(({ fence }) => fence)],
  );
  return row ?? { lost: [], company: true };
}

export const deregisterReplica = (db: Queryable, replica: Replica) =>
  db.query("delete from {schema}.replicas where id = $1", [replica.id]);

/** A thread leased this many times without a completed run is run in quarantine. */
export const QUARANTINE_LEASE_COUNT = 2;

export interface LeasableThread {
  id: string;
  tenant: string;
  fence: number;
  /** Lease acquisitions since the last completed run. */
  takes: number;
  crashCount: number;
  /** Whether it has an approved call that has not run. Read only for a tenant at its concurrency limit. */
  hasApprovedCall: boolean;
  /** The size of its pending input and its latest root checkpoint. */
  byteCount: number;
}

/** Exclusive upper bounds for leasing a thread. The bound on `crashCount` applies only in quarantine. */
export type LeaseLimits = Pick<LeasableThread, "takes" | "crashCount">;

export interface Capacity {
  threads: number;
  requests: number;
  /** Tenants at their concurrency limit on this replica. */
  fullTenants: string[];
  /** The tenants in `fullTenants` that have no capacity for an approved call either. */
  saturatedTenants: string[];
  lossLimits: LeaseLimits;
  /** The largest `byteCount` of a thread to return. */
  maxByteCount?: number;
  /** Actions at their limit of concurrent outcome checks. */
  fullActions: string[];
}

/** `byteCount` of the thread `t`. `octet_length` does not read a value that is stored out of line. */
const THREAD_BYTES = `(coalesce(octet_length(t.input), 0) + (
  select coalesce(sum(octet_length(b.blob)), 0)
  from {schema}.checkpoints c, jsonb_each_text(c.checkpoint->'channel_versions') v, {schema}.checkpoint_blobs b
  where (c.thread_id, c.checkpoint_ns, c.checkpoint_id) = (t.id, '', t.head)
    and (b.thread_id, b.checkpoint_ns, b.channel, b.version) = (t.id, '', v.key, v.value)
) + (
  select coalesce(sum(octet_length(w.blob)), 0) from {schema}.checkpoint_writes w
  where (w.thread_id, w.checkpoint_ns, w.checkpoint_id) = (t.id, '', t.head)))`;

/** Returns threads that can be leased, and due requests, which it leases by advancing `due_at`. */
export async function findWork(db: Queryable, clock: Clock, replica: Replica, capacity: Capacity) {
  const sentAt = performance.now();
  const [row] = await db.query<{ now: number; threads: LeasableThread[] | null; requests: string[] }>(
    `with due as (
       update {schema}.requests set due_at = ${buildFutureTime("$2::float8")} where id = any(array(
         select id from {schema}.requests
         where due_at <= ${NOW}
           and (outcome is null or (action <> all($6) and (outcome = 'executing' or 'action ' || action = any($1))))
         order by due_at limit $4 for no key update skip locked))
       returning id
     )
     select {schema}.to_ms({schema}.now()) as now, array(select id::text from due) as requests, (
       select json_agg(free) from (
         select id, tenant, fence, takes, crash_count as "crashCount", tenant = any($5) as "hasApprovedCall",
           ${THREAD_BYTES} as "byteCount"
         from {schema}.threads t
         where due_at <= ${NOW} and (needs <@ $1
           or array(select need from unnest(needs) need where not starts_with(need, '${RUNTIME_REQUIREMENT_PREFIX}')) <@ $1)
           and takes < $8 and (takes < ${QUARANTINE_LEASE_COUNT} or crash_count < $9)
           and (tenant <> all($5) or (tenant <> all($7) and exists (
             select from {schema}.requests r where r.thread_id = t.id and r.status = 'approved' and r.outcome is null)))
           and ($10::bigint is null or ${THREAD_BYTES} <= $10)
         order by due_at limit $3) as free) as threads`,
    [
      replica.capabilities,
      replica.leaseMs,
      capacity.threads,
      capacity.requests,
      capacity.fullTenants,
      capacity.fullActions,
      capacity.saturatedTenants,
      capacity.lossLimits.takes,
      capacity.lossLimits.crashCount,
      capacity.maxByteCount ?? null,
    ],
  );
  if (row) clock.observe(row.now, sentAt);
  return { threads: row?.threads ?? [], requests: row?.requests ?? [] };
}

/** Counts a run as a crash before it starts, as a crashed process cannot record it. */
export async function incrementCrashCount(db: Queryable, threadId: string) {
  await db.query("update {schema}.threads set crash_count = crash_count + 1 where id = $1", [threadId]);
}

export async function resetCrashCount(db: Queryable, threadId: string) {
  await db.query("update {schema}.threads set crash_count = 0 where id = $1", [threadId]);
}

export async function hasCapableReplica(db: Queryable, requirements: string[]): Promise<boolean> {
  const sql = `select from {schema}.replicas where $1 <@ abilities and alive_until > ${NOW} limit 1`;
  return (await db.query(sql, [requirements])).length > 0;
}
