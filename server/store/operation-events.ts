// Reads and erases what `appendOperation` stored.
import type { Page } from "../common/schemas/common.js";
import { decodeEvent, type EventRow } from "./codecs/history.js";
import type { Queryable } from "./db.js";
import { computeChainId, type OperationEvent, type OperationTarget } from "./operations.js";
import { createInvalidCursorError } from "./requests.js";

/** Drops the content's salt. */
function toOperationEvent(row: EventRow): OperationEvent {
  const event = decodeEvent<OperationEvent["type"]>(row);
  return { ...event, content: event.content?.value as OperationEvent["content"] };
}

/** Oldest first. */
export async function listOperations(db: Queryable, target: OperationTarget): Promise<OperationEvent[]> {
  const sql = "select body, content from {schema}.events where request_id = $1 order by seq";
  return (await db.query<EventRow>(sql, [computeChainId(target)])).map(toOperationEvent);
}

/** A tenant's account and key operations, newest first. */
export async function listAccessOperations(
  db: Queryable,
  tenant: string,
  { targetId, cursor, limit = 50 }: { targetId?: string; cursor?: string; limit?: number },
): Promise<Page<OperationEvent>> {
  if (cursor && !/^\d{15}_\d{10}_[\da-f-]{36}$/.test(cursor)) throw createInvalidCursorError();
  const rows = await db.query<EventRow & { position: string }>(
    `select * from (
       select body, content, concat_ws('_',
         lpad(substring(body from '"at":(\\d+)'), 15, '0'), lpad(e.seq::text, 10, '0'), c.id) collate "C" as position
       from {schema}.operation_chains c join {schema}.events e on e.request_id = c.id
       where tenant = $1 and kind <> 'thread' and ($2::text is null or target_id = $2)) as operations
     where $3::text is null or position < $3 order by position desc limit $4`,
    [tenant, targetId, cursor, limit + 1],
  );
  const page = rows.slice(0, limit);
  return { items: page.map(toOperationEvent), cursor: (rows.length > limit && page.at(-1)?.position) || null };
}

export async function eraseOperationContent(tx: Queryable, target: OperationTarget): Promise<void> {
  const sql = "update {schema}.events set content = null where request_id = $1 and content is not null";
  await tx.query(sql, [computeChainId(target)]);
}
