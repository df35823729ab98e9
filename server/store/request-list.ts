// Lists requests in two steps, neither of which depends on planner statistics. Frequent matches fill a page from the
// first rows in list order. Infrequent ones are found by the GIN index, and then sorted.
import { validate as isUuid } from "uuid";
import type { z } from "zod";
import type { ApprovalRequest } from "../../nodes/domain/request.js";
import type { RequestQuery } from "../common/schemas/requests.js";
import { decodeRequest, type RequestRow } from "./codecs/request.js";
import type { Queryable } from "./db.js";
import { createInvalidCursorError, createParameterList, type VisibilityScope } from "./requests.js";
import { buildTextQuery, buildViewerQuery, foldText, listFieldTerms, listLabelTerms } from "./search-terms.js";

type Query = z.output<typeof RequestQuery>;
type AddParameter = ReturnType<typeof createParameterList>["$"];

/** How many rows the first step reads at most. */
export const SCAN_LIMIT = 2000;
/** A page ends early once it exceeds this size. */
export const PAGE_BYTES = 16 * 1024 * 1024;

/** Whether the result is complete only once the queued requests are indexed. */
export const requiresCurrentIndex = ({ q, subject, requester, decidedBy }: Query) =>
  Boolean(q || subject || requester || decidedBy);

/** Orders one thread's requests oldest first, pending requests by deadline, and all others newest first. */
function getOrder({ status, thread }: Query) {
  const column = status === "pending" && !thread ? "expires_at" : "created_at";
  const isAscending = status === "pending" || thread !== undefined;
  return { column, isAscending, order: isAscending ? `${column}, id` : `${column} desc, id desc` };
}

/** The conditions on time, which hold for `requests` and `request_index` alike. */
function buildRangeConditions(query: Query, $: AddParameter) {
  const { from, to, cursor } = query;
  const dates = [];
  if (from !== undefined) dates.push(`created_at >= {schema}.from_ms(${$(Date.parse(from))})`);
  if (to !== undefined) dates.push(`created_at < {schema}.from_ms(${$(Date.parse(to))})`);
  if (!cursor) return { dates, position: [] };
  const [id = "", time] = cursor.split("_");
  if (!isUuid(id) || !/^\d{1,15}$/.test(time ?? "")) throw createInvalidCursorError();
  const { column, isAscending } = getOrder(query);
  return { dates, position: [`(${column}, id) ${isAscending ? ">" : "<"} ({schema}.from_ms(${$(time)}), ${$(id)})`] };
}

/** The conditions on the row `r` of `requests`. */
function buildFilters(scope: VisibilityScope, query: Query, $: AddParameter) {
  const { status, outcome, action, tier, mine, q, subject, requester, decidedBy } = query;
  const filters = [`r.tenant = ${$(scope.tenant)}`];
  if (mine) filters.push(`r.audience && ${$(scope.audience)}`);
  else if (!scope.all) filters.push(`(r.requester = ${$(scope.user)} or r.audience && ${$(scope.audience)})`);
  for (const [column, value] of Object.entries({ status, outcome, action, tier })) {
    if (value !== undefined) filters.push(`r.${column} = ${$(value)}`);
  }
  if (requiresCurrentIndex(query)) {
    const labels = $(listLabelTerms({ subject, requester, decidedBy }));
    const textCondition = q ? `strpos(search_text, ${$(foldText(q))}) > 0` : "true";
    filters.push(`(select labels @> ${labels} and ${textCondition} from {schema}.request_index where id = r.id)`);
  }
  return filters;
}

/** Returns undefined if the first `SCAN_LIMIT` rows do not determine the result. */
async function scanInOrder(db: Queryable, scope: VisibilityScope, query: Query, limit: number) {
  const { values, $ } = createParameterList();
  const { status, outcome, thread } = query;
  const { column, order } = getOrder(query);
  const { dates, position } = buildRangeConditions(query, $);
  const filters = buildFilters(scope, query, $);
  (column === "created_at" ? position : filters).push(...dates);
  const range = [`tenant = ${$(scope.tenant)}`, ...position];
  // These repeat the predicates of the partial indexes.
  const finalStatus = outcome ?? (status === "approved" ? undefined : status);
  if (thread) range.push(`thread_id = (select {schema}.find_thread_id(${$(scope.tenant)}, ${$(thread)}))`);
  else if (status === "pending") range.push("status = 'pending'");
  else if (finalStatus && finalStatus !== "succeeded") range.push(`coalesce(outcome, status) = ${$(finalStatus)}`);
  const scanLimit = thread ? Number.MAX_SAFE_INTEGER : SCAN_LIMIT;
  const rows = await db.query<{ id: string; isLast: boolean }>(
    `select id, n = ${scanLimit} as "isLast" from (
       select *, row_number() over (order by ${order} rows unbounded preceding) as n from (
         select id, tenant, requester, audience, status, outcome, action, tier, created_at, expires_at
         from {schema}.requests where ${range.join(" and ")} order by ${order} limit ${scanLimit}) as scanned) as r
     where n = ${scanLimit} or ${filters.join(" and ")} order by ${order} limit ${$(limit)}`,
    values,
  );
  return rows.at(-1)?.isLast ? undefined : rows.map(({ id }) => id);
}

async function searchIndex(db: Queryable, scope: VisibilityScope, query: Query, limit: number) {
  const { values, $ } = createParameterList();
  const { status, outcome, action, tier, mine, q, subject, requester, decidedBy } = query;
  const { column, order } = getOrder(query);
  const terms = [
    ...listFieldTerms({ tenant: scope.tenant, status, outcome, action, tier }),
    ...listLabelTerms({ subject, requester, decidedBy }),
  ];
  if (mine || !scope.all) terms.push(buildViewerQuery(scope.audience, mine ? undefined : scope.user));
  if (q) terms.push(buildTextQuery(foldText(q)));
  const range = ["true", ...Object.values(buildRangeConditions(query, $)).flat()].join(" and ");
  // The index entry of a queued request is missing or stale, so every candidate is checked against its row.
  const rows = await db.query<{ id: string }>(
    `select id from (
       select distinct on (${column}, id) * from (
         select id, created_at, expires_at from {schema}.request_index where terms @@ (select ${$(terms.join(" & "))}::tsquery)
         union all
         select r.* from {schema}.request_index_queue,
           lateral (select id, created_at, expires_at from {schema}.requests where id = request_id limit 1) as r
       ) as candidates where ${range} order by ${order} offset 0) as c
     where (select r.${column} = c.${column} and ${buildFilters(scope, query, $).join(" and ")}
       from {schema}.requests r where r.id = c.id)
     order by ${order} limit ${$(limit)}`,
    values,
  );
  return rows.map(({ id }) => id);
}

export interface ListedRequest {
  request: ApprovalRequest;
  /** Lists the requests after this one. */
  cursor: string;
  byteCount: number;
}

/** With `q`, returns candidates: the index also holds values that quote a sensitive value. */
export async function listRequests(db: Queryable, scope: VisibilityScope, query: Query) {
  const { limit = 50 } = query;
  const ids = (await scanInOrder(db, scope, query, limit + 1)) ?? (await searchIndex(db, scope, query, limit + 1));
  if (!ids.length) return { items: [], hasMore: false };
  const rows = await db.query<{ request: RequestRow | null; time: number; byteCount: number }>(
    `select case when sum(byte_count) over (order by n rows between unbounded preceding and 1 preceding) > ${PAGE_BYTES}
       then null else {schema}.request_json(r) end as request,
       {schema}.to_ms(${getOrder(query).column}) as time, byte_count as "byteCount"
     from unnest($1::uuid[]) with ordinality as page (id, n) join {schema}.request_rows r using (id),
       lateral (select octet_length(r.body) + octet_length(r.content) as byte_count) as size
     order by n`,
    [ids.slice(0, limit)],
  );
  const items = rows.flatMap(({ request, time, byteCount }): ListedRequest[] =>
    request ? [{ request: decodeRequest(request), cursor: `${request.id}_${time}`, byteCount }] : [],
  );
  return { items, hasMore: items.length < ids.length };
}
