// Operations on a test's own schema. Never use them on a production schema.
import { getDueTime } from "../../nodes/domain/request.js";
import { decodeRequest, type RequestRow } from "./codecs/request.js";
import type { Queryable } from "./db.js";

/** Advances the database clock by `ms`. The clock keeps running, and replica heartbeats are extended to match. */
export function advanceClock(db: Queryable, ms: number): Promise<void> {
  const interval = `${Math.ceil(ms)} * interval '1 ms'`;
  return db.script(`
    create table if not exists {schema}.clock_moves (by interval not null);
    create or replace function {schema}.now() returns timestamptz language sql
      as 'select clock_timestamp() + (select sum(by) from {schema}.clock_moves)';
    insert into {schema}.clock_moves values (${interval});
    update {schema}.replicas set alive_until = alive_until + ${interval}`);
}

/** Returns the database time, and whether a thread is running or a request is due. */
export async function readActivity(db: Queryable): Promise<{ now: number; busy: boolean }> {
  const [row] = await db.query<{ now: number; running: boolean; open: RequestRow[] | null }>(
    `select {schema}.to_ms({schema}.now()) as now,
       exists (select from {schema}.threads t join {schema}.replicas r on t.needs <@ r.abilities
         where t.status = 'running') as running,
       (select json_agg({schema}.request_json(r)) from {schema}.request_rows r where r.due_at is not null) as open`,
  );
  const { now = 0, running = false, open } = row ?? {};
  // Leasing a request advances `due_at`, so the due time is computed from the request.
  return {
    now,
    busy: running || (open ?? []).some((request) => (getDueTime(decodeRequest(request)) ?? Infinity) <= now),
  };
}

export const dropSchema = (db: Queryable) => db.script("drop schema if exists {schema} cascade");
