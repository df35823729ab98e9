import type { ApprovalRequest, Version } from "../../nodes/domain/request.js";
import { versionCodec } from "./codecs/history.js";
import { decodeRequest, type RequestRow } from "./codecs/request.js";
import { threadStateCodec } from "./codecs/thread.js";
import type { Queryable } from "./db.js";

/** The condition of the index `versions_sensitive`. Arguments can match it too, which only costs a read. */
const IS_SENSITIVE = `body like '%"sensitive":["%'`;

const IS_FORK = `state like '%"forkedFrom":{%'`;

/** Returns the forks among `threadIds`, each with the storage ids of the threads that it descends from. */
export async function readAncestorIds(db: Queryable, threadIds: string[]) {
  const rows = await db.query<{ id: string; state: string }>(
    `select id, state from {schema}.threads where id = any($1) and ${IS_FORK}`,
    [threadIds],
  );
  return rows.flatMap(({ id, state }) => {
    const { ancestorIds } = threadStateCodec.decode(state);
    return ancestorIds ? [{ id, ancestorIds }] : [];
  });
}

/** The requests of these threads that have a sensitive version or call one of `actions`, with all their versions. */
export async function readSensitiveRequests(
  db: Queryable,
  threadIds: string[],
  actions: string[],
): Promise<{ request: ApprovalRequest; versions: Version[] }[]> {
  const rows = await db.query<{ request: RequestRow; earlier: string[] | null }>(
    `select {schema}.request_json(r) as request,
       (select json_agg(v.body order by v.version) from {schema}.versions v
        where v.request_id = r.id and v.version < r.version) as earlier
     from {schema}.request_rows r where r.id in (
       select id from {schema}.requests q where thread_id = any($1) and (action = any($2)
         or exists (select from {schema}.versions v where v.request_id = q.id and v.${IS_SENSITIVE})))`,
    [threadIds, actions],
  );
  return rows.map((row) => {
    const request = decodeRequest(row.request);
    return { request, versions: [...(row.earlier ?? []).map(versionCodec.decode), request.current] };
  });
}
