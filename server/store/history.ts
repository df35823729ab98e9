// Reads past calls for policy replay.
import { NIL } from "uuid";
import type { ApprovalRequest, Version } from "../../nodes/domain/request.js";
import { versionCodec } from "./codecs/history.js";
import { decodeRequest, type RequestRow } from "./codecs/request.js";
import { decodeThread, type ThreadRow } from "./codecs/thread.js";
import type { Queryable } from "./db.js";
import type { Thread } from "./types.js";

export interface PastCall {
  request: ApprovalRequest;
  thread: Thread;
  /** The call as it was proposed. Absent once its content has been erased. */
  first?: Version;
}

/** Small, because a preview can be megabytes. */
const PAGE_SIZE = 50;

/** The requests of the last `sinceMs`, oldest first. */
export async function* iteratePastCalls(db: Queryable, sinceMs: number, tenant?: string): AsyncGenerator<PastCall> {
  type Row = { id: string; request: RequestRow; thread: ThreadRow; first: string | null };
  for (let afterId: string = NIL; ;) {
    const rows = await db.query<Row>(
      `select r.id, {schema}.request_json(r) as request, {schema}.thread_json(t) as thread,
         (select body from {schema}.versions where request_id = r.id and version = 1) as first
       from (
         select id from {schema}.requests
         where id > $1 and created_at > (select {schema}.now() - $2::float8 * interval '1 ms')
           and ($3::text is null or tenant = $3)
         order by id limit ${PAGE_SIZE}) as page
       join {schema}.request_rows r using (id) join {schema}.threads t on t.id = r.thread_id order by r.id`,
      [afterId, sinceMs, tenant],
    );
    if (!rows.length) return;
    for (const row of rows) {
      afterId = row.id;
      const request = decodeRequest(row.request);
      const first = request.content.erased || !row.first ? undefined : versionCodec.decode(row.first);
      yield { request, thread: decodeThread(row.thread), first };
    }
  }
}
