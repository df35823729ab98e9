// For the conditions in server/store/thread-filters.ts.
export const threadList = /* sql */ `
create index threads_started on {schema}.threads (tenant, starter, status, created_at, id);
-- A hash, because needs can exceed the size of an index entry.
create index threads_open on {schema}.threads (tenant, hash_array_extended(needs, 0))
  where status in ('running', 'waiting');
-- For the filter "answerable" in server/store/threads.ts.
create index threads_interrupted on {schema}.threads (tenant, created_at, id)
  where status = 'waiting' and strpos(state, '"interrupts":[{') > 0;
`;
