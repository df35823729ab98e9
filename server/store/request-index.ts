// Reads the queue of changed requests, and writes `request_index` and `request_totals`.
import type { ApprovalRequest, RequestEvent, Version } from "../../nodes/domain/request.js";
import type { Category } from "../common/schemas/inspector.js";
import { decodeEvent, versionCodec } from "./codecs/history.js";
import { decodeRequest, encodeAudience, type RequestRow } from "./codecs/request.js";
import type { Queryable } from "./db.js";
import { listFieldTerms, listLabelTerms, listTextTerms } from "./search-terms.js";

const BATCH_LIMITS = { rows: 400, bytes: 8 * 1024 * 1024 };

export interface QueuedRequest {
  request: ApprovalRequest;
  firstVersion: Version;
  events: RequestEvent[];
}

export interface IndexEntry {
  request: ApprovalRequest;
  /** Already folded. */
  searchText: string;
  voters: string[];
  rules: string[];
  category: Category | undefined;
}

/** Serializes the writers of the index, until the transaction ends. */
const lockIndex = (tx: Queryable) =>
  tx.query("select pg_advisory_xact_lock(hashtextextended('countersign index {schema}', 0))");

export const hasQueuedRequests = async (db: Queryable) =>
  (await db.query("select from {schema}.request_index_queue limit 1")).length > 0;

/** The embedded database has no autovacuum, and every read of the queue scans its dead rows. */
export const vacuumQueue = (db: Queryable) => db.script("vacuum (skip_locked) {schema}.request_index_queue");

type QueuedRow = { request: RequestRow; first: string | null; events: string[] };

export const decodeQueuedRequest = (row: QueuedRow): QueuedRequest => ({
  request: decodeRequest(row.request),
  firstVersion: versionCodec.decode(row.first ?? row.request.current),
  events: row.events.map((body) => decodeEvent({ body, content: null })),
});

/** Locks the index, and removes one batch from the queue. `hasMore` is false if that emptied the queue. */
export async function dequeueRequests(tx: Queryable) {
  await lockIndex(tx);
  // Without statistics, as in the embedded database or after a bulk load, the planner would scan whole tables for a batch.
  await tx.script("set local enable_seqscan = off; set local jit = off");
  const [batch] = await tx.query<{ rows: QueuedRow[]; entryCount: number; hasMore: boolean }>(
    `with queued as (
       select request_id as id, array_agg(ctid) as tuples
       from (select ctid, request_id from {schema}.request_index_queue limit ${BATCH_LIMITS.rows}) as entries group by 1
     ), sized as (
       select *, sum((
         select sum(octet_length(body)) from {schema}.versions where request_id = queued.id
       ) + (select octet_length(content) from {schema}.requests where id = queued.id))
         over (rows between unbounded preceding and 1 preceding) as preceding_bytes
       from queued
     ), batch as (
       select id, tuples from sized where coalesce(preceding_bytes, 0) < ${BATCH_LIMITS.bytes}
     ), dequeued as (
       delete from {schema}.request_index_queue where ctid = any(array(select unnest(tuples) from batch)) returning 1
     )
     select count(*)::integer as "entryCount",
       count(*) = ${BATCH_LIMITS.rows} or (select count(*) from batch) < (select count(*) from queued) as "hasMore",
       to_json(array_remove(array(
         select (
           select jsonb_build_object(
             'request', {schema}.request_json(r),
             'first', (select body from {schema}.versions where request_id = r.id and version = 1 and r.version > 1),
             'events', array(select body from {schema}.events where request_id = r.id and body like '%"actor":%'))
           from {schema}.request_rows r where id = batch.id)
         from batch), null)) as rows
     from dequeued`,
  );
  return batch as NonNullable<typeof batch>;
}

function encodeEntry({ request, searchText, voters, rules, category }: IndexEntry) {
  const { id, tenant, subject, requester, action, status, outcome, current } = request;
  const audience = encodeAudience(request.deciders);
  const labels = listLabelTerms({ subject, requester, decidedBy: voters });
  const fieldTerms = listFieldTerms({
    tenant,
    owner: requester,
    audience,
    action,
    tier: current.tier,
    status,
    outcome,
  });
  const terms = [...labels, ...fieldTerms, ...listTextTerms(searchText)].join(" ");
  return { id, category, audience, rules, labels, search_text: searchText, terms };
}

const GROUPING_COLUMNS = "requester, audience, action, rules, category";
/** A bucket spans a factor of 2^(1/4), so a percentile is at most 19% too high. */
export const DURATION_BUCKET = "ceil(4 * ln(duration + 1) / ln(2))";

/** Replaces the entries, and moves their counts in `request_totals`. Call it after `dequeueRequests`. */
export async function storeEntries(tx: Queryable, entries: IndexEntry[]) {
  const ids = entries.map(({ request }) => request.id);
  const totalColumns = `tenant, counted_at, duration, ${GROUPING_COLUMNS}`;
  const addToTotals = (changedRows: string, sign: 1 | -1) => `
    with changed as (${changedRows} returning ${totalColumns})
    insert into {schema}.request_totals as stored
    select tenant, date_trunc('day', counted_at, 'UTC'),
      sha256(convert_to(row(${GROUPING_COLUMNS}, ${DURATION_BUCKET})::text, 'utf8')),
      ${GROUPING_COLUMNS}, max(duration), ${sign} * count(*)
    from changed where category is not null group by 1, 2, 3, ${GROUPING_COLUMNS}
    on conflict (tenant, day, key) do update set
      request_count = stored.request_count + excluded.request_count, duration = greatest(stored.duration, excluded.duration)
    returning ctid::text as tuple, request_count = 0 as "isEmpty"`;
  type Total = { tuple: string; isEmpty: boolean };
  const totals = await tx.query<Total>(addToTotals("delete from {schema}.request_index where id = any($1)", -1), [ids]);
  const emptyTuples = totals.flatMap(({ tuple, isEmpty }) => (isEmpty ? tuple : []));
  if (emptyTuples.length) await tx.query("delete from {schema}.request_totals where ctid = any($1)", [emptyTuples]);
  const insert = `
    insert into {schema}.request_index
    select e.id, tenant, thread_id, created_at, expires_at, category,
      case when category = 'waiting' then 'infinity' else coalesce(decided_at, created_at) end,
      case when category in ('approved', 'edited', 'denied')
        then greatest({schema}.to_ms(decided_at) - {schema}.to_ms(created_at), 0) end,
      requester, e.audience, action, rules, labels, search_text, terms
    from json_to_recordset($1)
        as e (id uuid, category text, audience text[], rules text[], labels text[], search_text text, terms tsvector),
      lateral (select * from {schema}.requests where id = e.id limit 1) as r`;
  await tx.query(addToTotals(insert, 1), [JSON.stringify(entries.map(encodeEntry))]);
}

/** The lock keeps a batch that read the content before the erasure from storing it afterwards. */
export async function eraseIndexEntries(tx: Queryable, requestIds: string[]) {
  await lockIndex(tx);
  const sql = "update {schema}.request_index set labels = '{}', search_text = '', terms = '' where id = any($1)";
  await tx.query(sql, [requestIds]);
}
