// Events of many requests, for export and for the feed.
import { NIL } from "uuid";
import type { EventRow } from "./codecs/history.js";
import type { Queryable } from "./db.js";

export type ListedEvent = EventRow & { requestId: string; tenant: string; threadId: string; action: string };

/** A position in seal order. No later commit can sort before it. */
export interface FeedPosition {
  seal: number;
  requestId: string;
  seq: number;
}

/** A subquery of every hash chain's owner: requests, and the accounts, keys and threads that have operations. */
export const CHAIN_OWNERS = `(
  select id, tenant, thread_id, action from {schema}.requests union all
  select id, tenant, case when kind = 'thread' then target_id else '' end, '' from {schema}.operation_chains)`;

const COLUMNS = `e.request_id as "requestId", e.seq, e.body, null as content, r.tenant, r.thread_id as "threadId", r.action`;

export function readSealedEvents(db: Queryable, after: FeedPosition, lastSeal: number, limit: number, tenant?: string) {
  return db.query<ListedEvent & FeedPosition>(
    `select s.seal, ${COLUMNS} from {schema}.sealed s
     join ${CHAIN_OWNERS} r on r.id = s.request_id
     join {schema}.events e on e.request_id = s.request_id and e.seq between s.first and s.last
     where s.seal between $1 and $4 and (s.seal, s.request_id, e.seq) > ($1, $2, $3) and ($6::text is null or r.tenant = $6)
     order by s.seal, s.request_id, e.seq limit $5`,
    [after.seal, after.requestId, after.seq, lastSeal, limit, tenant],
  );
}

export async function readSealHash(db: Queryable, seal: number): Promise<string> {
  const sql = "select encode(hash, 'hex') as hash from {schema}.seals where number = $1";
  return (await db.query<{ hash: string }>(sql, [seal]))[0]?.hash ?? "";
}

const REQUESTS_PER_PAGE = 200;

/** Yields all events, sealed or not, ordered by request and then `seq`. */
export async function* iterateEventPages(db: Queryable, tenant?: string): AsyncGenerator<ListedEvent[]> {
  for (let after: string = NIL; ;) {
    const rows = await db.query<ListedEvent>(
      `select ${COLUMNS} from (
         select id, tenant, thread_id, action from ${CHAIN_OWNERS} o
         where id > $1 and ($2::text is null or tenant = $2) order by id limit ${REQUESTS_PER_PAGE}) as r
       cross join lateral (select * from {schema}.events where request_id = r.id order by seq) as e
       order by r.id, e.seq`,
      [after, tenant],
    );
    const last = rows.at(-1);
    if (!last) return;
    after = last.requestId;
    yield rows;
  }
}
