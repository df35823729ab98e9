// The metadata of threads under /langgraph, and the search over it. Every `id` is a public thread id.
import { PROPOSAL_GRAPH } from "../../graphs/proposal.js";
import type { ThreadSearch } from "../common/schemas/langgraph.js";
import type { Queryable } from "./db.js";
import { createParameterList, type VisibilityScope } from "./requests.js";
import { listVisibilityConditions } from "./thread-filters.js";

export interface ThreadMetadata {
  tenant: string;
  id: string;
  owner: string;
  metadata: Record<string, unknown>;
  createdAt: number;
}

const COLUMNS = `tenant, id, owner, metadata, {schema}.to_ms(created_at) as "createdAt"`;
const HAS_NO_THREAD = "{schema}.find_thread_id(m.tenant, m.id) is null";

export async function readThreadMetadata(db: Queryable, tenant: string, id: string) {
  const sql = `select ${COLUMNS} from {schema}.thread_metadata where tenant = $1 and id = $2`;
  return (await db.query<ThreadMetadata>(sql, [tenant, id]))[0];
}

/** Returns undefined if the id is in use. */
export async function insertEmptyThread(
  db: Queryable,
  { tenant, id, owner, metadata }: Omit<ThreadMetadata, "createdAt">,
) {
  const rows = await db.query<ThreadMetadata>(
    `insert into {schema}.thread_metadata select $1, $2, $3, $4, {schema}.now()
     where {schema}.find_thread_id($1, $2) is null on conflict do nothing returning ${COLUMNS}`,
    [tenant, id, owner, JSON.stringify(metadata)],
  );
  return rows[0];
}

/** Merges top-level keys, and replaces a row that another user created for the id. Returns false past `maxBytes`. */
export async function mergeThreadMetadata(db: Queryable, row: Omit<ThreadMetadata, "createdAt">, maxBytes: number) {
  const merged = "case when old.owner = $3 then old.metadata else '{}' end || excluded.metadata";
  const rows = await db.query(
    `insert into {schema}.thread_metadata as old values ($1, $2, $3, $4, {schema}.now())
     on conflict (tenant, id) do update set owner = $3, metadata = ${merged}
     where octet_length((${merged})::text) <= $5 returning 1`,
    [row.tenant, row.id, row.owner, JSON.stringify(row.metadata), maxBytes],
  );
  return rows.length > 0;
}

/** Deletes a thread that has had no run, and returns whether there was one. */
export async function deleteEmptyThread(db: Queryable, tenant: string, id: string) {
  const sql = `delete from {schema}.thread_metadata m where tenant = $1 and id = $2 and ${HAS_NO_THREAD} returning 1`;
  return (await db.query(sql, [tenant, id])).length > 0;
}

export async function deleteOldEmptyThreads(db: Queryable, cutoffTime: number) {
  const sql = `delete from {schema}.thread_metadata m where created_at < {schema}.from_ms($1) and ${HAS_NO_THREAD}`;
  await db.query(sql, [cutoffTime]);
}

const UPDATED_AT = `coalesce((select (checkpoint->>'ts')::timestamptz from {schema}.checkpoints
  where thread_id = storage_id and checkpoint_ns = '' and checkpoint_id = head), created_at)`;
const SORT_KEYS = {
  thread_id: "id",
  status: "status",
  created_at: "created_at",
  updated_at: UPDATED_AT,
  state_updated_at: UPDATED_AT,
};

type Filter = Pick<ThreadSearch, "metadata" | "status" | "ids">;

/** The visible threads, without proposals and erased threads. Only a thread's owner can match its stored metadata. */
async function buildSearch(db: Queryable, scope: VisibilityScope, { metadata, status, ids }: Filter) {
  const { values, $ } = createParameterList();
  const [tenant, user] = [$(scope.tenant), $(scope.user)];
  const isVisible = (await listVisibilityConditions(db, scope, $)).map((condition) => `(${condition})`).join(" or ");
  const where = ["true"];
  if (metadata) where.push(`metadata @> ${$(JSON.stringify(metadata))}::jsonb`);
  if (status) where.push(`status = ${$(status)}`);
  if (ids) where.push(`id = any(${$(ids)})`);
  const source = `(
      select split_part(t.id, '/', 1) as id, t.id as storage_id, head, t.created_at,
        coalesce(m.metadata, '{}') || jsonb_build_object('graph_id', graph, 'assistant_id', graph) as metadata,
        case when status = 'running' then 'busy' when status = 'waiting' then 'interrupted'
          when status = 'failed' and strpos(state, '"code":"run_cancelled"') = 0 then 'error' else 'idle' end as status
      from (select * from {schema}.threads t where tenant = ${tenant} and (${isVisible})) as t
      left join {schema}.thread_metadata m
        on m.tenant = t.tenant and m.id = split_part(t.id, '/', 1) and m.owner = starter and starter = ${user}
      where graph <> ${$(PROPOSAL_GRAPH)} and (needs <> '{}' or head is not null)
      union all
      select id, null, null, created_at, metadata, 'idle' from {schema}.thread_metadata m
      where tenant = ${tenant} and owner = ${user} and ${HAS_NO_THREAD}
    ) as found where ${where.join(" and ")}`;
  return { source, values, $ };
}

export async function searchThreadIds(db: Queryable, scope: VisibilityScope, search: ThreadSearch) {
  const { source, values, $ } = await buildSearch(db, scope, search);
  const order = `${SORT_KEYS[search.sort_by]} ${search.sort_order}, id ${search.sort_order}`;
  const sql = `select id from ${source} order by ${order} limit ${$(search.limit)} offset ${$(search.offset)}`;
  return (await db.query<{ id: string }>(sql, values)).map(({ id }) => id);
}

export async function countThreads(db: Queryable, scope: VisibilityScope, filter: Filter) {
  const { source, values } = await buildSearch(db, scope, filter);
  return (await db.query<{ count: number }>(`select count(*)::integer from ${source}`, values))[0]?.count ?? 0;
}
