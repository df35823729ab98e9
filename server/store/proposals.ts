import type { ApprovalRequest } from "../../nodes/domain/request.js";
import type { ProposalAdmission } from "./caller-limits.js";
import { decodeRequest, type RequestRow } from "./codecs/request.js";
import { decodeThread, type ThreadRow } from "./codecs/thread.js";
import type { Queryable } from "./db.js";
import type { Thread } from "./types.js";

/** A proposal's thread, and its request once that is stored. */
export interface StoredProposal {
  thread: Thread;
  request?: ApprovalRequest;
}

const IS_OPEN = "coalesce(outcome, status) in ('pending', 'approved', 'executing', 'unknown')";
const IS_THREAD_STOPPED = "(select status <> 'running' from {schema}.threads where id = $1)";
const FROM_LATEST_REQUEST = "from {schema}.requests where thread_id = $1 order by id desc limit 1";

/** The SQL condition of each stage. A thread that stopped without a request satisfies all of them. */
const STAGE_CONDITIONS = {
  sent: "true",
  made: `coalesce((select true ${FROM_LATEST_REQUEST}), ${IS_THREAD_STOPPED})`,
  ended: `coalesce((select not ${IS_OPEN} ${FROM_LATEST_REQUEST}), ${IS_THREAD_STOPPED})`,
};
export type ProposalStage = keyof typeof STAGE_CONDITIONS;

/** Returns undefined before `stage`, because a request can be megabytes and a waiting caller reads after each change. */
export async function readProposal(db: Queryable, threadId: string, stage: ProposalStage = "sent") {
  const [row] = await db.query<{ found: { thread: ThreadRow; request: RequestRow | null } | null }>(
    `select {schema}.read_proposal($1) as found where ${STAGE_CONDITIONS[stage]}`,
    [threadId],
  );
  if (!row?.found) return undefined;
  const { thread, request } = row.found;
  return {
    thread: decodeThread(thread),
    request: request ? decodeRequest(request) : undefined,
  } satisfies StoredProposal;
}

export async function isRequestOpen(db: Queryable, requestId: string): Promise<boolean> {
  return (await db.query(`select 1 from {schema}.requests where id = $1 and ${IS_OPEN}`, [requestId])).length > 0;
}

/** Finds the caller's proposal with this idempotency key and payload digest. */
export async function findProposalByKey(
  db: Queryable,
  criteria: Pick<ProposalAdmission, "tenant" | "caller" | "key" | "payload">,
) {
  const [row] = await db.query<{ thread_id: string }>(
    "select thread_id from {schema}.proposals where tenant = $1 and caller = $2 and key = $3 and payload = $4",
    [criteria.tenant, criteria.caller, criteria.key, criteria.payload],
  );
  return row && readProposal(db, row.thread_id);
}

export async function readCallbackUrl(db: Queryable, requestId: string): Promise<string | undefined> {
  const [row] = await db.query<{ callback: string | null }>(
    "select callback from {schema}.requests r join {schema}.proposals using (thread_id) where r.id = $1",
    [requestId],
  );
  return row?.callback ?? undefined;
}

const KEY_RETENTION = "interval '30 days'";
const DELETE_BATCH_SIZE = 1000;

/** Deletes a batch of expired idempotency keys, except those of open or recent requests. Returns true if the batch was full. */
export async function deleteExpiredProposals(db: Queryable): Promise<boolean> {
  const deletedRows = await db.query(
    `delete from {schema}.proposals where thread_id in (
       select thread_id from {schema}.proposals p
       where created_at < (select {schema}.now() - ${KEY_RETENTION})
         and not exists (select from {schema}.threads t where t.id = p.thread_id and status in ('running', 'waiting'))
         and not exists (select from {schema}.requests r
           where r.thread_id = p.thread_id and expires_at > (select {schema}.now() - interval '7 days'))
       limit ${DELETE_BATCH_SIZE} for update skip locked)
     returning 1`,
  );
  return deletedRows.length === DELETE_BATCH_SIZE;
}
