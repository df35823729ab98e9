// A position in a thread's stream is a fencing token and an index. Each lease has its own token, so an attempt never
// reuses a position of a crashed one. Index 0 is reserved for the start and the end of a run.
export const streams = /* sql */ `
-- { modes, subgraphs } while the current turn is streamed. Other threads have no runs and no log.
alter table {schema}.threads add column stream jsonb;

create table {schema}.runs (
  thread_id text not null,
  id uuid not null,
  start_fence integer not null,
  -- The default marks the open run, of which the primary key allows one.
  end_fence integer not null default 2147483647,
  status text not null default 'running' check (status in ('running', 'interrupted', 'success', 'error', 'cancelled')),
  stream jsonb not null,
  metadata text,
  error text,
  created_at timestamptz not null,
  ended_at timestamptz,
  is_pruned boolean not null default false,
  primary key (thread_id, end_fence)
);
create index runs_to_prune on {schema}.runs (ended_at) where not is_pruned;

create table {schema}.stream_batches (
  thread_id text not null,
  fence integer not null,
  last_index integer not null,
  -- One event per line.
  body text not null,
  primary key (thread_id, fence, last_index)
);

-- A trigger, so that every write that wakes or stops a thread also starts or ends its run.
create function {schema}.record_run() returns trigger language plpgsql as $$
begin
  if old.status = 'running' then
    update {schema}.runs set end_fence = new.fence, ended_at = {schema}.now(),
      status = case new.status when 'waiting' then 'interrupted' when 'done' then 'success' when 'failed' then 'error'
        else 'cancelled' end
    where thread_id = new.id and end_fence = 2147483647;
  end if;
  -- Input that supersedes a pause keeps the stream, as its subscribers are still waiting.
  if new.turn <> old.turn and old.status <> 'waiting' then
    new.stream := null;
  elsif new.status = 'running' then
    insert into {schema}.runs (thread_id, id, start_fence, stream, created_at)
    values (new.id, gen_random_uuid(), new.fence, new.stream, {schema}.now());
  end if;
  return new;
end $$;
create trigger record_run before update of status on {schema}.threads for each row
when (old.stream is not null and old.status <> new.status) execute function {schema}.record_run();

-- Adds the modes of r to the thread's current turn, and names its open run if r has a runId.
create function {schema}.request_stream(thread text, r jsonb) returns void language plpgsql as $$
declare
  t record;
begin
  update {schema}.threads set stream = jsonb_build_object(
    'modes', array(select distinct jsonb_array_elements_text(coalesce(stream->'modes', '[]') || (r->'modes')) order by 1),
    'subgraphs', 'true' in (coalesce(stream->>'subgraphs', ''), coalesce(r->>'subgraphs', '')))
  where id = thread and status in ('running', 'waiting') returning status, fence, stream into t;
  if t.status = 'running' then
    insert into {schema}.runs as open_run (thread_id, id, start_fence, stream, metadata, created_at)
    values (thread, coalesce((r->>'runId')::uuid, gen_random_uuid()), t.fence, t.stream, r->>'metadata', {schema}.now())
    on conflict (thread_id, end_fence) do update set stream = excluded.stream,
      id = coalesce((r->>'runId')::uuid, open_run.id), metadata = coalesce(excluded.metadata, open_run.metadata);
  end if;
end $$;

-- A write with a 'stream' key.
create function {schema}.write_streamed(w jsonb) returns json language plpgsql as $$
declare
  thread text := w->>'thread';
  s jsonb := w->'stream';
  -- The lease is acquired last, so that its snapshot includes the new run.
  first_write jsonb := case when s ? 'run' then w - 'take' else w end;
  reply json := case when w ? 'admission' then {schema}.write_within_limits(first_write)
    else {schema}.write_one(first_write) end;
begin
  if reply->>'verdict' <> 'stored' then return reply; end if;
  insert into {schema}.stream_batches
  select thread, (w->>'fence')::integer, (b->>'lastIndex')::integer, b->>'body' from jsonb_array_elements(s->'batches') b
  where not b ? 'isPause' or reply->>'status' = 'waiting'
  on conflict do nothing;
  if s ? 'failure' then
    update {schema}.runs set status = s->'failure'->>'status', error = s->'failure'->>'error'
    where thread_id = thread and end_fence = (w->>'fence')::integer + 1;
  end if;
  if not s ? 'run' then return reply; end if;
  perform {schema}.request_stream(thread, s->'run');
  if not w ? 'take' then return reply; end if;
  return {schema}.write_one(jsonb_build_object('thread', thread, 'take', w->'take'));
end $$;

create function {schema}.read_open_run(t {schema}.threads) returns jsonb language plpgsql stable as $$
begin
  return (
    select t.stream || jsonb_build_object('runId', id, 'startFence', start_fence, 'takes', t.takes)
    from {schema}.runs where thread_id = t.id and end_fence = 2147483647);
end $$;

create or replace function {schema}.thread_json(t {schema}.threads) returns json language sql stable as $$
  select json_build_object(
    'id', t.id, 'tenant', t.tenant, 'graph', t.graph, 'subject', t.subject, 'status', t.status, 'fence', t.fence,
    'turn', t.turn, 'head', t.head, 'needs', t.needs, 'state', t.state, 'createdAt', {schema}.to_ms(t.created_at),
    'hasSecrets', t.has_secrets, 'openRun', case when t.stream is not null then {schema}.read_open_run(t) end)
$$;
`;
