// The conditions of the thread list that need a lookup first, so that an index can serve them. `t` is the thread's row.
import type { Queryable } from "./db.js";
import type { createParameterList, VisibilityScope } from "./requests.js";
import { buildViewerQuery, listFieldTerms } from "./search-terms.js";

type AddParameter = ReturnType<typeof createParameterList>["$"];

/** An audience is frequent if it has `minMatches` among the newest `size` requests. */
const SAMPLE = { size: 2000, minMatches: 30 };

/** Returns undefined if `audience` is frequent, as a scan in list order then fills a page sooner. */
async function listAssignedThreadIds(db: Queryable, { tenant, audience }: VisibilityScope) {
  const terms = [...listFieldTerms({ tenant }), buildViewerQuery(audience)].join(" & ");
  const [row] = await db.query<{ ids: string[] | null }>(
    `select case when count(*) < ${SAMPLE.minMatches} then array(
       select thread_id from {schema}.request_index where terms @@ (select $3::tsquery)
       union select (select thread_id from {schema}.requests where id = request_id and audience && $2)
       from {schema}.request_index_queue) end as ids
     from (
       select from (
         select audience from {schema}.requests where tenant = $1 order by created_at desc limit ${SAMPLE.size}) as newest
       where audience && $2 limit ${SAMPLE.minMatches}) as matches`,
    [tenant, audience, terms],
  );
  return row?.ids?.filter(Boolean);
}

/** Returns disjoint conditions, whose union is the threads that `scope` may see. */
export async function listVisibilityConditions(db: Queryable, scope: VisibilityScope, $: AddParameter) {
  if (scope.all) return ["true"];
  const user = $(scope.user);
  const candidateIds = await listAssignedThreadIds(db, scope);
  if (candidateIds?.length === 0) return [`starter = ${user}`];
  // Scalar subqueries keep the planner from joining every request, and from scanning for a long list of ids.
  const isAssigned = `(select true from {schema}.requests where thread_id = t.id and audience && ${$(scope.audience)} limit 1)`;
  const isCandidate = candidateIds ? `id = any((select ${$(candidateIds)}::text[])::text[])` : "true";
  return [`starter = ${user}`, `starter <> ${user} and ${isCandidate} and ${isAssigned}`];
}

/** The expression of the index `threads_open`. */
const NEEDS_HASH = "hash_array_extended(needs, 0)";

/** The condition on an open thread that a live replica can run it or, with `isStranded`, that none can. */
export async function buildRunnableCondition(
  db: Queryable,
  { tenant, capabilities, isStranded }: { tenant: string; capabilities: string[]; isStranded: boolean },
  $: AddParameter,
) {
  // Threads share few distinct requirements, so the index is read by skipping from one to the next.
  const selectNext = (condition: string) =>
    `(select ${NEEDS_HASH} as hash, needs from {schema}.threads
      where tenant = $1 and status in ('running', 'waiting') and ${condition} order by 1 limit 1)`;
  const groups = await db.query<{ hash: string; isRunnable: boolean }>(
    `with recursive groups as (
       ${selectNext("true")} union all select next.* from groups, lateral ${selectNext(`${NEEDS_HASH} > groups.hash`)} as next)
     select hash::text, needs <@ $2 or exists (
       select from {schema}.replicas where needs <@ abilities and alive_until > (select {schema}.now())) as "isRunnable"
     from groups`,
    [tenant, capabilities],
  );
  const hashes = groups.filter(({ isRunnable }) => isRunnable !== isStranded).map(({ hash }) => hash);
  if (!hashes.length) return "false";
  const condition = `${NEEDS_HASH} = any(${$(hashes)})`;
  // If every open thread matches, a subquery keeps the planner on the index that is in list order.
  return hashes.length === groups.length ? `(select ${condition})` : condition;
}
