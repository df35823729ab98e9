// Runs and the stream log. See migrations/002-format-2/streams.ts for how they are written.
import type { z } from "zod";
import type { RunQuery, RunRequest } from "../common/schemas/streams.js";
import { runCodec, runRequestCodec, type StoredRun } from "./codecs/stream.js";
import { decodeThread, type ThreadRow } from "./codecs/thread.js";
import type { Queryable } from "./db.js";
import type { StreamBatch, Thread } from "./types.js";

export interface StreamPosition {
  fence: number;
  index: number;
}

export interface StreamPage {
  threadStatus: Thread["status"];
  /** The first run that ends after the position. */
  run?: StoredRun;
  batches: (StreamBatch & { fence: number })[];
  /** Whether `run` has further batches. */
  hasMore: boolean;
}

const PAGE_LIMITS = { batches: 200, bytes: 256 * 1024 };
const PRUNE_BATCH_SIZE = 100;

const RUN_JSON = `jsonb_strip_nulls(r.stream || jsonb_build_object(
  'id', r.id, 'status', r.status, 'metadata', r.metadata, 'error', r.error, 'createdAt', {schema}.to_ms(r.created_at),
  'endedAt', {schema}.to_ms(r.ended_at), 'startFence', r.start_fence, 'endFence', r.end_fence, 'isPruned', r.is_pruned))`;

const LAST_INDEX = "(select max(last_index) from {schema}.stream_batches where thread_id = t.id and fence = t.fence)";

/** Reads a thread without its checkpoint and requests, with the current end of its stream. */
export async function readThreadHeader(db: Queryable, tenant: string, publicId: string) {
  if (publicId.includes("\0")) return undefined;
  const [row] = await db.query<{ thread: ThreadRow; index: number | null }>(
    `select {schema}.thread_json(t) as thread, ${LAST_INDEX} as index
     from {schema}.threads t where id = (select {schema}.find_thread_id($1, $2))`,
    [tenant, publicId],
  );
  return row && { thread: decodeThread(row.thread), lastIndex: row.index ?? 0 };
}

export async function requestStream(db: Queryable, threadId: string, request: RunRequest) {
  await db.query("select {schema}.request_stream($1, $2)", [threadId, JSON.stringify(runRequestCodec.encode(request))]);
}

/** Newest first. */
export async function listRuns(
  db: Queryable,
  threadId: string,
  { id, status, limit = 50, offset = 0 }: z.output<typeof RunQuery> & { id?: string },
): Promise<StoredRun[]> {
  if (id?.includes("\0")) return [];
  const rows = await db.query<{ run: unknown }>(
    `select ${RUN_JSON} as run from {schema}.runs r
     where thread_id = $1 and ($2::text is null or id::text = lower($2)) and ($3::text is null or status = $3)
     order by end_fence desc limit $4 offset $5`,
    [threadId, id, status, limit, offset],
  );
  return rows.map(({ run }) => runCodec.decode(run));
}

/** Reads the next batches of one run in one snapshot, so that a run that has ended is complete. */
export async function readStreamPage(
  db: Queryable,
  threadId: string,
  { fence, index }: StreamPosition,
  includesBatches: boolean,
): Promise<StreamPage> {
  const [row] = await db.query<{ status: Thread["status"]; run: unknown; batches: StreamPage["batches"] | null }>(
    `select t.status, case when r.id is not null then ${RUN_JSON} end as run, (
       select json_agg(json_build_object('fence', fence, 'lastIndex', last_index, 'body',
         case when bytes_before < ${PAGE_LIMITS.bytes} and n <= ${PAGE_LIMITS.batches} then body end) order by n)
       from (
         select *, row_number() over w as n, sum(octet_length(body)) over w - octet_length(body) as bytes_before
         from (
           select fence, last_index, body from {schema}.stream_batches
           where $4 and thread_id = $1 and (fence, last_index) > ($2, $3) and fence < r.end_fence
           order by fence, last_index limit ${PAGE_LIMITS.batches + 1}) candidates
         window w as (order by fence, last_index)) numbered) as batches
     from {schema}.threads t left join lateral (
       select * from {schema}.runs where thread_id = $1 and end_fence > $2 order by end_fence limit 1) r on true
     where t.id = $1`,
    [threadId, fence, index, includesBatches],
  );
  const candidates = row?.batches ?? [];
  const batches = candidates.filter(({ body }) => body !== null);
  return {
    threadStatus: row?.status ?? "cancelled",
    run: row?.run ? runCodec.decode(row.run) : undefined,
    batches,
    hasMore: batches.length < candidates.length,
  };
}

export interface ThreadVersion {
  id: string;
  /** Changes with the thread's status, its latest checkpoint and its requests. */
  version: string;
  lastIndex: number;
}

/** Returns the current versions of the threads that differ from `known`. */
export function readChangedVersions(db: Queryable, known: ThreadVersion[]) {
  return db.query<ThreadVersion>(
    `select id, version, "lastIndex" from (
       select k.*, case when t.status = 'running' then coalesce(${LAST_INDEX}, 0) else 0 end as "lastIndex",
         concat_ws(' ', t.fence, t.head, (select sum(seq) from {schema}.requests where thread_id = t.id)) as version
       from json_to_recordset($1) as k (id text, "knownVersion" text, "knownIndex" integer)
       cross join lateral (select id, status, fence, head from {schema}.threads where id = k.id limit 1) t offset 0) latest
     where (version, "lastIndex") <> ("knownVersion", "knownIndex")`,
    [JSON.stringify(known.map(({ id, version, lastIndex }) => ({ id, knownVersion: version, knownIndex: lastIndex })))],
  );
}

/** Deletes the events of runs that ended more than `retentionMs` ago. Returns whether more may remain. */
export async function pruneStreams(db: Queryable, retentionMs: number): Promise<boolean> {
  const runs = await db.query(
    `with pruned as (
       update {schema}.runs set is_pruned = true where (thread_id, end_fence) in (
         select thread_id, end_fence from {schema}.runs
         where not is_pruned and ended_at < (select {schema}.now()) - $1::float8 * interval '1 ms'
         order by ended_at limit ${PRUNE_BATCH_SIZE} for update skip locked)
       returning thread_id, start_fence, end_fence
     ), deleted as (
       delete from {schema}.stream_batches b using pruned
       where b.thread_id = pruned.thread_id and b.fence >= start_fence and b.fence < end_fence)
     select from pruned`,
    [retentionMs],
  );
  return runs.length === PRUNE_BATCH_SIZE;
}
