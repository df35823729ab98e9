// Reads the audit log unparsed, because a verifier must tolerate corrupt rows.
import { NIL } from "uuid";
import type { ApprovalRequest } from "../../nodes/domain/request.js";
import type { EventRow } from "./codecs/history.js";
import type { Queryable } from "./db.js";
import type { OperationChain } from "./operations.js";

export interface StoredChain {
  id: string;
  request:
    | (Pick<ApprovalRequest, "tenant" | "threadId" | "action" | "requester" | "status" | "outcome" | "seq"> & {
        version: number;
        state: string;
        content: string;
      })
    | null;
  /** Set instead of `request` where the events are operations on an account, key or thread. */
  chain: OperationChain | null;
  versions: { version: number; digest: string; body: string }[];
  events: (EventRow & { seq: number })[];
  sealed: { seal: number; last: number; mark: string }[];
}

const CHAIN_JSON = `json_build_object(
  'id', page.id,
  'request', (
    select json_build_object(
      'tenant', tenant, 'threadId', thread_id, 'action', action, 'requester', requester, 'status', status,
      'outcome', outcome, 'seq', seq, 'version', version, 'state', state, 'content', content)
    from {schema}.requests where id = page.id),
  'chain', (
    select json_build_object('tenant', tenant, 'kind', kind, 'targetId', target_id, 'seq', seq, 'head', head)
    from {schema}.operation_chains where id = page.id),
  'versions', array(
    select json_build_object('version', version, 'digest', digest, 'body', body)
    from {schema}.versions where request_id = page.id order by version),
  'events', array(
    select json_build_object('seq', seq, 'body', body, 'content', content)
    from {schema}.events where request_id = page.id order by seq),
  'sealed', array(
    select json_build_object('seal', seal, 'last', last, 'mark', encode(mark, 'hex'))
    from {schema}.sealed where request_id = page.id order by last))`;

export async function readChain(db: Queryable, id: string): Promise<StoredChain> {
  const sql = `select ${CHAIN_JSON} as record from (select $1::uuid as id) as page`;
  const [row] = await db.query<{ record: StoredChain }>(sql, [id]);
  return row?.record as StoredChain;
}

const PAGE_LIMITS = { requests: 200, bytes: 16 * 1024 * 1024 };

/** Yields every chain that has any row. Each is read in one snapshot, so concurrent writes are safe. */
export async function* iterateChains(db: Queryable): AsyncGenerator<StoredChain> {
  const selectNextIds = (table: string, id: string) =>
    `(select distinct ${id} as id from {schema}.${table} where ${id} > $1 order by 1 limit ${PAGE_LIMITS.requests})`;
  const idQueries = [
    selectNextIds("requests", "id"),
    selectNextIds("operation_chains", "id"),
    selectNextIds("events", "request_id"),
    selectNextIds("sealed", "request_id"),
  ];
  for (let afterId: string = NIL; ;) {
    const rows = await db.query<{ record: StoredChain }>(
      `select ${CHAIN_JSON} as record from (
         select id, sum(
             (select coalesce(sum(octet_length(body)), 0) from {schema}.versions where request_id = found.id) +
             coalesce((select octet_length(content) from {schema}.requests where id = found.id), 0)
           ) over (order by id rows between unbounded preceding and 1 preceding) as bytes_before
         from (${idQueries.join(" union ")} order by id limit ${PAGE_LIMITS.requests}) as found
       ) as page where coalesce(bytes_before, 0) <= ${PAGE_LIMITS.bytes} order by id`,
      [afterId],
    );
    if (!rows.length) return;
    for (const { record } of rows) {
      afterId = record.id;
      yield record;
    }
  }
}
