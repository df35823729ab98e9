// The audit feed for other systems. It has facts and digests but no content, which could not be erased there.

import { validate as isUuid, MAX as LAST_ID } from "uuid";
import { Problem } from "../../../nodes/common/errors.js";
import { toPublicThreadId } from "../../../nodes/domain/thread-id.js";
import type { AuditEvent, FeedPage } from "../../common/schemas/audit.js";
import { decodeEvent } from "../../store/codecs/history.js";
import type { Queryable } from "../../store/db.js";
import { type FeedPosition, type ListedEvent, readSealedEvents, readSealHash } from "../../store/feed.js";
import { createInvalidCursorError } from "../../store/requests.js";
import { readSealHead } from "../../store/seals.js";
import { toIsoTime } from "../requests/views.js";

/** Bounds the scan when most events belong to other tenants. */
const SEALS_PER_PAGE = 100;

export function toAuditEvent(row: ListedEvent): AuditEvent {
  const { requestId, tenant, threadId, action } = row;
  const { seq, at, type, version, digest, actor, facts, contentDigest, hash } = decodeEvent(row);
  return {
    id: `${requestId}.${seq}`,
    at: toIsoTime(at),
    tenant: tenant || undefined,
    requestId,
    threadId: toPublicThreadId(threadId),
    action,
    ...{ seq, type, version, digest, actor, facts, contentDigest, hash },
  };
}

/** Seal numbers are reused after a restore, so a cursor includes its seal's hash. */
const encodeCursor = async (db: Queryable, { seal, requestId, seq }: FeedPosition) =>
  [seal, requestId, seq, (await readSealHash(db, seal)).slice(0, 12)].join("_");

async function decodeCursor(db: Queryable, cursor: string): Promise<FeedPosition> {
  const [, seal, requestId = "", seq] = /^(\d{1,9})_([\da-f-]+)_(\d{1,9})_[\da-f]*$/.exec(cursor) ?? [];
  if (!isUuid(requestId)) throw createInvalidCursorError();
  const position = { seal: Number(seal), requestId, seq: Number(seq) };
  if ((await encodeCursor(db, position)) === cursor) return position;
  throw new Problem("cursor_lost", {
    status: 409,
    detail: "`cursor` does not match the audit log: the database was restored, or modified directly.",
    remedy: "Keep the events that you have read, restart with no cursor, and deduplicate by `hash`.",
  });
}

/** The sealed events after `cursor`, each once and each request's in order. With no `tenant`, of all tenants. */
export async function readFeed(
  db: Queryable,
  { cursor, limit = 1000, tenant }: { cursor?: string; limit?: number; tenant?: string },
): Promise<FeedPage> {
  const after = cursor ? await decodeCursor(db, cursor) : { seal: 0, requestId: LAST_ID, seq: 0 };
  const { last } = await readSealHead(db);
  const endSeal = Math.min(last, after.seal + SEALS_PER_PAGE);
  const rows = await readSealedEvents(db, after, endSeal, limit, tenant);
  const lastOfFullPage = rows.length === limit ? rows.at(-1) : undefined;
  return {
    items: rows.map(toAuditEvent),
    cursor: await encodeCursor(db, lastOfFullPage ?? { seal: endSeal, requestId: LAST_ID, seq: 0 }),
    more: lastOfFullPage !== undefined || endSeal < last,
  };
}
