// Reads the change requests that a new proposal may respond to, together with their revisions.
import type { ApprovalRequest } from "../../nodes/domain/request.js";
import { decodeRequest, type RequestRow } from "./codecs/request.js";
import type { Queryable } from "./db.js";

/** Equals the predicate of the index `requests_changes`. */
const IS_CHANGE = `(strpos(state, '"changesRequested":true') > 0 or strpos(state, '"revises":{') > 0)`;
const MAX_ROWS = 100;

async function readChanges(db: Queryable, condition: string, values: unknown[]): Promise<ApprovalRequest[]> {
  const rows = await db.query<{ request: RequestRow }>(
    `select {schema}.request_json(r) as request from {schema}.request_rows r
     where ${IS_CHANGE} and ${condition} order by created_at desc limit ${MAX_ROWS}`,
    values,
  );
  return rows.map(({ request }) => decodeRequest(request));
}

export const readThreadChanges = (db: Queryable, threadId: string) => readChanges(db, "thread_id = $1", [threadId]);

/** Each proposal of an external agent is its own thread, so the caller, action and subject relate them. */
export const readCallerChanges = (
  db: Queryable,
  scope: { tenant: string; requester: string; action: string; subject?: string; graph: string; since: number },
) =>
  readChanges(
    db,
    `tenant = $1 and requester = $2 and action = $3 and subject is not distinct from $4
     and (select graph from {schema}.threads where id = r.thread_id) = $5
     and coalesce(decided_at, created_at) >= {schema}.from_ms($6)`,
    [scope.tenant, scope.requester, scope.action, scope.subject ?? null, scope.graph, scope.since],
  );
