// Derived data for search, filters and the overview. A write only appends an id to the queue; see RequestIndexer.
export const requestIndex = /* sql */ `
-- No key: with one, a writer would wait for the indexer, or skip an id that the indexer has already read.
create table {schema}.request_index_queue (request_id uuid not null);
insert into {schema}.request_index_queue select id from {schema}.requests;

create function {schema}.queue_request() returns trigger language plpgsql as $$
begin
  insert into {schema}.request_index_queue values (new.id);
  return null;
end $$;
create trigger queue_request after insert or update on {schema}.requests
  for each row execute function {schema}.queue_request();

create table {schema}.request_index (
  id uuid primary key,
  tenant text not null,
  thread_id text not null,
  created_at timestamptz not null,
  expires_at timestamptz not null,
  -- The request's contribution to request_totals. Null if the overview does not count it.
  category text,
  counted_at timestamptz,
  duration float8,
  requester text not null,
  audience text[] not null,
  action text not null,
  rules text[] not null,
  -- The terms of the filters that have no column in requests.
  labels text[] not null,
  search_text text not null,
  -- The terms of every filter, and the n-grams of search_text.
  terms tsvector not null
);
-- Every search reads the whole pending list, so it is kept short.
create index request_index_terms on {schema}.request_index using gin (terms) with (gin_pending_list_limit = 512);
create index request_index_counted on {schema}.request_index (tenant, counted_at);

-- Request counts by UTC day. The day of pending requests is infinity.
create table {schema}.request_totals (
  tenant text not null,
  day timestamptz not null,
  -- A digest of the grouping columns, which can exceed the size of an index entry, and of the duration's bucket.
  key bytea not null,
  requester text not null,
  audience text[] not null,
  action text not null,
  rules text[] not null,
  category text not null,
  -- The longest in its bucket.
  duration float8,
  request_count integer not null,
  primary key (tenant, day, key)
);

-- Lists are ordered by creation time, so that a date range is an index range.
drop index {schema}.requests_history, {schema}.requests_rare, {schema}.requests_subject, {schema}.requests_decided;
create index requests_history on {schema}.requests (tenant, created_at, id);
create index requests_rare on {schema}.requests (tenant, coalesce(outcome, status), created_at, id)
  where coalesce(outcome, status) not in ('pending', 'succeeded');
`;
