// Queries on the checkpoints of one namespace. Steps increase across branches, so they give the order.
import type { Queryable } from "./db.js";

export interface HistoryFilter {
  checkpointNs?: string;
  /** A checkpoint's id. */
  before?: string;
  metadata?: Record<string, unknown>;
}

const selectStep = (id: string) =>
  `(select (metadata->>'step')::integer from {schema}.checkpoints
    where thread_id = $1 and checkpoint_ns = $2 and checkpoint_id = ${id})`;

/** Newest first. */
export async function listCheckpointIds(db: Queryable, threadId: string, filter: HistoryFilter, limit: number) {
  const rows = await db.query<{ id: string }>(
    `select checkpoint_id as id from {schema}.checkpoints
     where thread_id = $1 and checkpoint_ns = $2 and metadata @> $4::jsonb
       and ($3::text is null or (metadata->>'step')::integer < ${selectStep("$3")})
     order by (metadata->>'step')::integer desc limit $5`,
    [threadId, filter.checkpointNs ?? "", filter.before, JSON.stringify(filter.metadata ?? {}), limit],
  );
  return rows.map(({ id }) => id);
}

/** The root checkpoint that precedes the thread's first input. */
export async function findFirstCheckpointId(db: Queryable, threadId: string) {
  return (await listCheckpointIds(db, threadId, { metadata: { step: -1 } }, 1))[0];
}

/** Whether a call that can have a side effect was proposed at the root checkpoint `checkpointId`, or after it. */
export async function hasCallSince(db: Queryable, threadId: string, checkpointId: string): Promise<boolean> {
  const rows = await db.query(
    `select from {schema}.requests r
     where thread_id = $1 and tier not in ('read', 'draft') and ${selectStep("r.checkpoint_id")} >= ${selectStep("$3")}
     limit 1`,
    [threadId, "", checkpointId],
  );
  return rows.length > 0;
}
