import { validate as isUuid } from "uuid";
import { Problem } from "../../nodes/common/errors.js";
import { toPerson } from "../../nodes/domain/quorum.js";
import type { RequestEvent, Version } from "../../nodes/domain/request.js";
import { defineBatchedRead } from "./batched-read.js";
import { decodeEvent, type EventRow, versionCodec } from "./codecs/history.js";
import { decodeRequest, type RequestRow } from "./codecs/request.js";
import { decodeThread, type ThreadRow } from "./codecs/thread.js";
import type { Queryable } from "./db.js";

type RequestWithThreadRow = { request: RequestRow; thread: ThreadRow };

async function readRequestRows(db: Queryable, ids: readonly string[]) {
  const rows = await db.query<{ row: RequestWithThreadRow | null }>(
    "select {schema}.read_request(id) as row from unnest($1::uuid[]) with ordinality as _ (id, n) order by n",
    [ids],
  );
  return rows.map(({ row }) => row);
}

function decodeRequestWithThread(row: RequestWithThreadRow | null | undefined) {
  if (!row) return undefined;
  const [request, thread] = [decodeRequest(row.request), decodeThread(row.thread)];
  // Format 1 stored only the requester's id with the request.
  const { starter } = thread.state;
  if (starter.id === request.requester) request.requesterPerson ??= toPerson(starter);
  return { request, thread };
}

const readRequestRow = defineBatchedRead(readRequestRows);

export const readRequest = async (db: Queryable, id: string) =>
  isUuid(id) ? decodeRequestWithThread(await readRequestRow(db, id)) : undefined;

export async function readVersions(db: Queryable, id: string): Promise<{ version: Version; digest: string }[]> {
  const rows = await db.query<{ body: string; digest: string }>(
    "select body, digest from {schema}.versions where request_id = $1 order by version",
    [id],
  );
  return rows.map(({ body, digest }) => ({ version: versionCodec.decode(body), digest }));
}

export async function readEvents(db: Queryable, id: string): Promise<RequestEvent[]> {
  const sql = "select body, content from {schema}.events where request_id = $1 order by seq";
  return (await db.query<EventRow>(sql, [id])).map((row) => decodeEvent(row));
}

/** The requests that a user may read. */
export interface VisibilityScope {
  tenant: string;
  user: string;
  audience: string[];
  /** Every request of the tenant. */
  all: boolean;
}

/** Collects a statement's parameters. `$` adds one and returns its placeholder. */
export function createParameterList() {
  const values: unknown[] = [];
  return { values, $: (value: unknown) => `$${values.push(value)}` };
}

export const createInvalidCursorError = () =>
  new Problem("invalid_cursor", {
    status: 400,
    detail: "The cursor parameter is not a valid cursor for this list.",
    remedy: "Pass the cursor of the previous page, with the same filters.",
  });
