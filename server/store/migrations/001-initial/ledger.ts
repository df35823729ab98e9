// Authors' and agents' values are JSON in `text` columns: `jsonb` cannot hold NUL, and would reorder keys.
export const ledger = /* sql */ `
-- Every deadline is read from this clock. A test's own schema may replace it.
create function {schema}.now() returns timestamptz language sql as 'select clock_timestamp()';
create function {schema}.to_ms(timestamptz) returns float8 language sql stable
  as 'select floor(date_part(''epoch'', $1) * 1000 + 0.001)';
create function {schema}.from_ms(float8) returns timestamptz language sql immutable
  as 'select to_timestamp($1 / 1000)';

-- Where runs keep losing a thread, its lease doubles, up to 64 times the usual. So a step that blocks its process
-- for longer than a lease gets to its end, and one that kills its process does so ever less often.
create function {schema}.lease_end(ms float8, takes integer) returns timestamptz language sql
  as 'select {schema}.now() + ms * 2 ^ least(greatest(takes - 2, 0), 6) * interval ''1 ms''';

create table {schema}.threads (
  id text primary key,
  tenant text not null,
  graph text not null,
  subject text,
  starter text not null,
  status text not null check (status in ('running', 'waiting', 'done', 'failed', 'cancelled')),
  -- Rises whenever the thread changes hands or status. A worker's writes must name it.
  fence integer not null default 0,
  -- Something happened during the present run, so the thread must not rest after it.
  woken boolean not null default false,
  -- When a replica may take it: at once if it is free, else at the end of its lease.
  due_at timestamptz,
  -- How often it has been taken since a run last ended. See lease_end.
  takes integer not null default 0,
  turn integer not null default 0,
  -- Its latest root checkpoint. Checkpoint ids come from replicas' clocks, so the greatest need not be the latest.
  head text,
  -- The graph, nodes and actions that a replica must have to run it.
  needs text[] not null,
  -- Acknowledged input that no checkpoint holds yet.
  input text,
  state text not null,
  created_at timestamptz not null,
  constraint running_is_due check ((status = 'running') = (due_at is not null))
);
create index threads_due on {schema}.threads (due_at) where due_at is not null;
create index threads_listed on {schema}.threads (tenant, status, created_at, id);
create index threads_subject on {schema}.threads (tenant, subject) where subject is not null;

create table {schema}.requests (
  id uuid primary key,
  tenant text not null,
  thread_id text not null,
  checkpoint_id text not null,
  turn integer not null,
  subject text,
  action text not null,
  tier text not null,
  requester text not null,
  version integer not null,
  status text not null check (status in ('pending', 'approved', 'denied', 'expired', 'cancelled')),
  outcome text check (outcome in ('executing', 'succeeded', 'partial', 'failed', 'unknown')),
  -- The number of its last event. A transition must name the one that it read.
  seq integer not null,
  -- To whom it is put: 'r:' and a role, or 'u:' and a user.
  audience text[] not null,
  created_at timestamptz not null,
  expires_at timestamptz not null,
  due_at timestamptz,
  state text not null,
  -- What can be erased: the title (for search), and the salt, reason, result and error.
  title text,
  content text not null,
  -- For the overview: when a person decided it or it expired, and whether it was edited first.
  decided_at timestamptz,
  edited boolean not null,
  constraint outcome_needs_approval check (outcome is null or status = 'approved')
);
create index requests_thread on {schema}.requests (thread_id);
create index requests_due on {schema}.requests (due_at) where due_at is not null;
create index requests_inbox on {schema}.requests (tenant, expires_at, id) where status = 'pending';
create index requests_history on {schema}.requests (tenant, id);
create index requests_rare on {schema}.requests (tenant, coalesce(outcome, status), id)
  where coalesce(outcome, status) not in ('pending', 'succeeded');
create index requests_decided on {schema}.requests (tenant, decided_at) where decided_at is not null;
create index requests_subject on {schema}.requests (tenant, subject, id) where subject is not null;

create table {schema}.versions (
  request_id uuid not null,
  version integer not null,
  digest text not null,
  body text not null,
  primary key (request_id, version)
);

create table {schema}.events (
  request_id uuid not null,
  seq integer not null,
  -- Lets a reader hold back the events of transactions that are still open, and so miss none.
  xid xid8 not null default pg_current_xact_id(),
  -- The facts and their hash.
  body text not null,
  content text,
  primary key (request_id, seq)
);

create table {schema}.spends (
  request_id uuid not null,
  tenant text not null,
  -- A digest: a budget's key can name a customer, and must outlast the erasure of their calls.
  key bytea not null,
  amount numeric not null,
  at timestamptz not null
);
create index spends_window on {schema}.spends (tenant, key, at);

create table {schema}.replicas (
  id uuid primary key,
  abilities text[] not null,
  alive_until timestamptz not null
);

create table {schema}.api_keys (
  id text primary key,
  hash text not null unique,
  name text not null,
  tenant text not null,
  roles text[] not null,
  email text,
  limits json,
  created_at timestamptz not null default now(),
  revoked_at timestamptz
);
create index api_keys_name on {schema}.api_keys (name);
`;
