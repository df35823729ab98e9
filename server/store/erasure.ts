import { decodeThread, type ThreadRow } from "./codecs/thread.js";
import type { Queryable } from "./db.js";
import { deleteNotifications } from "./outbox.js";
import { eraseIndexEntries } from "./request-index.js";
import type { Thread } from "./types.js";

export async function listThreadsBySubject(db: Queryable, tenant: string, subject: string): Promise<string[]> {
  const sql = "select id from {schema}.threads where tenant = $1 and subject = $2 order by id";
  return (await db.query<{ id: string }>(sql, [tenant, subject])).map(({ id }) => id);
}

const SCAN_BATCH_SIZE = 1000;

/** Scans the threads after `afterId`, and returns the ended ones idle since `cutoffTime`. Erased ones have empty `needs`. */
export async function findOldThreads(db: Queryable, afterId: string, cutoffTime: number) {
  const [row] = await db.query<{ last: string | null; ids: string[] }>(
    `with next as (
       select id, status, needs, head, created_at from {schema}.threads where id > $1 order by id limit ${SCAN_BATCH_SIZE})
     select (select max(id) from next) as last, array(
       select id from next t
       where status in ('done', 'failed', 'cancelled') and needs <> '{}' and greatest(created_at, (
         select (checkpoint->>'ts')::timestamptz from {schema}.checkpoints
         where thread_id = t.id and checkpoint_ns = '' and checkpoint_id = t.head)) < {schema}.from_ms($2)
       order by id) as ids`,
    [afterId, cutoffTime],
  );
  return { last: row?.last ?? undefined, ids: row?.ids ?? [] };
}

/** Locks a thread, and so its requests, until the transaction ends. */
export async function lockThread(tx: Queryable, id: string) {
  const [row] = await tx.query<{ thread: ThreadRow }>(
    "select {schema}.thread_json(t) as thread from {schema}.threads t where id = $1 for no key update",
    [id],
  );
  const requests = await tx.query<{ id: string; open: boolean; lastEvent: string }>(
    `select id, coalesce(outcome, status) in ('pending', 'approved', 'executing', 'unknown') as open,
       (select body from {schema}.events where request_id = r.id order by seq desc limit 1) as "lastEvent"
     from {schema}.requests r where thread_id = $1 order by id`,
    [id],
  );
  return { thread: decodeThread(row?.thread as ThreadRow) as Thread, requests };
}

/** Overwrites a request's versions with `erasedVersions`, and deletes the content of its events. */
export async function eraseVersions(tx: Queryable, id: string, erasedVersions: { version: number; body: string }[]) {
  await tx.query(
    `with events as (update {schema}.events set content = null where request_id = $1 and content is not null)
     update {schema}.versions v set body = kept.body
     from json_to_recordset($2) as kept (version integer, body text) where request_id = $1 and v.version = kept.version`,
    [id, JSON.stringify(erasedVersions)],
  );
}

/** Deletes the thread's data that the ledger's write path does not manage. */
export async function eraseThreadRows(tx: Queryable, id: string, requestIds: string[]) {
  await deleteNotifications(tx, requestIds);
  await eraseIndexEntries(tx, requestIds);
  await tx.query(
    `with checkpoints as (delete from {schema}.checkpoints where thread_id = $1),
       blobs as (delete from {schema}.checkpoint_blobs where thread_id = $1),
       writes as (delete from {schema}.checkpoint_writes where thread_id = $1),
       runs as (delete from {schema}.runs where thread_id = $1),
       batches as (delete from {schema}.stream_batches where thread_id = $1),
       served as (delete from {schema}.served_interrupts where thread_id = $1),
       metadata as (delete from {schema}.thread_metadata
         where (tenant, id) = (select tenant, split_part(id, '/', 1) from {schema}.threads where id = $1)),
       proposal as (update {schema}.proposals set payload = null, callback = null where thread_id = $1),
       requests as (update {schema}.requests set subject = null where thread_id = $1)
     update {schema}.threads set stream = null, head = null, subject = null where id = $1`,
    [id],
  );
}
