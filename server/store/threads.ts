import type { z } from "zod";
import { toPublicThreadId } from "../../nodes/domain/thread-id.js";
import type { Page } from "../common/schemas/common.js";
import type { ThreadQuery } from "../common/schemas/threads.js";
import { defineBatchedRead } from "./batched-read.js";
import { decodeSnapshot, decodeThread, type SnapshotRow, type ThreadRow } from "./codecs/thread.js";
import type { Queryable } from "./db.js";
import { createInvalidCursorError, createParameterList, type VisibilityScope } from "./requests.js";
import { buildRunnableCondition, listVisibilityConditions } from "./thread-filters.js";
import type { Thread, ThreadSnapshot } from "./types.js";

export async function readThread(db: Queryable, id: string): Promise<ThreadSnapshot | undefined> {
  if (id.includes("\0")) return undefined;
  const [row] = await db.query<{ found: SnapshotRow | null }>("select {schema}.read_thread($1, false) as found", [id]);
  return row?.found ? decodeSnapshot(row.found) : undefined;
}

/** Reads a thread by the id that its tenant uses. */
export async function readTenantThread(
  db: Queryable,
  tenant: string,
  publicId: string,
): Promise<ThreadSnapshot | undefined> {
  if (publicId.includes("\0")) return undefined;
  const sql = "select {schema}.read_thread({schema}.find_thread_id($1, $2), false) as found";
  const [row] = await db.query<{ found: SnapshotRow | null }>(sql, [tenant, publicId]);
  return row?.found ? decodeSnapshot(row.found) : undefined;
}

/** Whether more than one tenant has a thread with this id. */
export const isSharedThreadId = defineBatchedRead(async (db: Queryable, publicIds: readonly string[]) => {
  const rows = await db.query<{ id: string }>(
    `select split_part(id, '/', 1) as id from {schema}.threads
     where strpos(id, '/') > 0 and split_part(id, '/', 1) = any($1) group by 1`,
    [publicIds.filter((id) => !id.includes("\0"))],
  );
  return publicIds.map((publicId) => rows.some(({ id }) => id === publicId));
});

/** Whether any request of the thread is assigned to a member of `audience`. */
export async function hasAssignedRequest(db: Queryable, threadId: string, audience: string[]): Promise<boolean> {
  const sql = "select from {schema}.requests where thread_id = $1 and audience && $2 limit 1";
  return (await db.query(sql, [threadId, audience])).length > 0;
}

/** Returns those of `threadIds` that have a request assigned to a member of `audience`. */
export async function filterAssignedThreadIds(db: Queryable, threadIds: string[], audience: string[]) {
  if (!threadIds.length) return new Set<string>();
  const sql = `select id from unnest($1::text[]) as t (id)
    where (select true from {schema}.requests where thread_id = t.id and audience && $2 limit 1)`;
  const rows = await db.query<{ id: string }>(sql, [threadIds, audience]);
  return new Set(rows.map(({ id }) => id));
}

export const formatThreadCursor = ({ createdAt, id }: Thread) => `${createdAt}_${toPublicThreadId(id)}`;

/** The predicate of the index `threads_interrupted`. A key in the thread's metadata can match it too. */
const MAY_HAVE_INTERRUPTS = `strpos(state, '"interrupts":[{') > 0`;

const STORED_STATUSES: Thread["status"][] = ["running", "waiting", "done", "failed", "cancelled"];

/** Newest first. `capabilities` are this replica's, and count even before it has registered. */
export async function listThreads(
  db: Queryable,
  scope: VisibilityScope,
  { status, subject, graph, starter, from, to, q, answerable, cursor, limit = 50 }: z.output<typeof ThreadQuery>,
  capabilities: string[],
): Promise<Page<Thread>> {
  const { values, $ } = createParameterList();
  const where = [`tenant = ${$(scope.tenant)}`];
  const visibilityConditions = await listVisibilityConditions(db, scope, $);
  if (subject) where.push(`subject = ${$(subject)}`);
  if (graph) where.push(`graph = ${$(graph)}`);
  if (starter) where.push(`starter = ${$(starter)}`);
  if (from) where.push(`created_at >= ${$(from)}`);
  if (to) where.push(`created_at < ${$(to)}`);
  if (q) where.push(`strpos(lower(split_part(id, '/', 1)), lower(${$(q)})) > 0`);
  if (answerable) where.push(MAY_HAVE_INTERRUPTS);
  const statuses = status === "stranded" ? ["running", "waiting"] : status ? [status] : STORED_STATUSES;
  if (status === "stranded" || status === "running" || status === "waiting") {
    const isStranded = status === "stranded";
    where.push(await buildRunnableCondition(db, { tenant: scope.tenant, capabilities, isStranded }, $));
  }
  if (cursor) {
    const [, createdAt, id] = /^(\d{1,15})_(.+)$/.exec(cursor) ?? [];
    if (!id) throw createInvalidCursorError();
    where.push(
      `(created_at, id) < ({schema}.from_ms(${$(createdAt)}), (select {schema}.find_thread_id(${$(scope.tenant)}, ${$(id)})))`,
    );
  }
  const orderAndLimit = `order by created_at desc, id desc limit ${$(limit + 1)}`;
  // One subquery per status and condition, as each index is ordered only within those.
  const subqueries = statuses.flatMap((storedStatus) =>
    visibilityConditions.map(
      (visibility) => `(select t, created_at, id from {schema}.threads t
        where status = ${$(storedStatus)} and ${[visibility, ...where].join(" and ")} ${orderAndLimit})`,
    ),
  );
  const rows = await db.query<{ thread: ThreadRow }>(
    `select {schema}.thread_json(t) as thread from (${subqueries.join(" union all ")}) as found ${orderAndLimit}`,
    values,
  );
  const items = rows.slice(0, limit).map(({ thread }) => decodeThread(thread));
  const last = rows.length > limit ? items.at(-1) : undefined;
  return { items, cursor: last ? formatThreadCursor(last) : null };
}

const STEP = "(metadata->>'step')::integer";

/** Root checkpoints: newest first before a step, or oldest first after one. */
export function listCheckpoints(
  db: Queryable,
  threadId: string,
  from: { before?: number; after?: number },
  limit: number,
) {
  return db.query<{ id: string; step: number; createdAt: string }>(
    `select checkpoint_id as id, ${STEP} as step, checkpoint->>'ts' as "createdAt" from {schema}.checkpoints
     where thread_id = $1 and checkpoint_ns = '' and ${STEP} < $2 and ${STEP} > $3
     order by step ${from.after === undefined ? "desc" : "asc"} limit $4`,
    [threadId, from.before ?? 2 ** 31 - 1, from.after ?? -2, limit],
  );
}

/** The checkpoint of the thread's latest call that can have a side effect. */
export async function findLastCallCheckpoint(db: Queryable, threadId: string): Promise<string | undefined> {
  const [row] = await db.query<{ id: string }>(
    `select checkpoint_id as id from {schema}.requests
     where thread_id = $1 and tier not in ('read', 'draft') order by requests.id desc limit 1`,
    [threadId],
  );
  return row?.id;
}

/**
 * Copies a thread's history up to `checkpointId`, without its pending writes. Returns false if it does not exist.
 * Subgraphs with `checkpointer: true`, whose namespaces have no task id, are copied up to their input in that step.
 */
export async function copyHistory(tx: Queryable, from: string, to: string, checkpointId: string): Promise<boolean> {
  const copiedRows = await tx.query(
    `with roots as (
       select * from {schema}.checkpoints where thread_id = $1 and checkpoint_ns = '' and ${STEP} <= (
         select ${STEP} from {schema}.checkpoints where thread_id = $1 and checkpoint_ns = '' and checkpoint_id = $3)
     ), nested as (
       select *, metadata->'parents'->>'' as root_id from {schema}.checkpoints
       where thread_id = $1 and checkpoint_ns <> '' and checkpoint_ns not like '%:%'
     ), kept as (
       select checkpoint_ns, checkpoint_id, parent_checkpoint_id, checkpoint, metadata, checkpoint_id as root_id from roots
       union all
       select checkpoint_ns, checkpoint_id, parent_checkpoint_id, checkpoint, metadata, root_id from nested
       where root_id <> $3 and root_id in (select checkpoint_id from roots)
       union all (
         select distinct on (checkpoint_ns) checkpoint_ns, checkpoint_id, parent_checkpoint_id, checkpoint, metadata, root_id
         from nested where root_id = $3 order by checkpoint_ns, ${STEP})
     ), blobs as (
       insert into {schema}.checkpoint_blobs (thread_id, checkpoint_ns, channel, version, type, blob)
       select $2, checkpoint_ns, channel, version, type, blob from {schema}.checkpoint_blobs
       where thread_id = $1 and (checkpoint_ns, channel, version) in (
         select checkpoint_ns, v.key, v.value from kept, jsonb_each_text(checkpoint->'channel_versions') v)
     ), writes as (
       insert into {schema}.checkpoint_writes
         (thread_id, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, blob)
       select $2, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, blob from {schema}.checkpoint_writes
       where thread_id = $1
         and (checkpoint_ns, checkpoint_id) in (select checkpoint_ns, checkpoint_id from kept where root_id <> $3)
     )
     insert into {schema}.checkpoints (thread_id, checkpoint_ns, checkpoint_id, parent_checkpoint_id, checkpoint, metadata)
     select $2, checkpoint_ns, checkpoint_id, parent_checkpoint_id, checkpoint, metadata from kept returning 1`,
    [from, to, checkpointId],
  );
  return copiedRows.length > 0;
}
