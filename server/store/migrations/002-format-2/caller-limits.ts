// One rate limit and one pending limit for each caller, shared by proposals and threads.
// Lock order: callers, then threads.
export const callerLimits = /* sql */ `
-- The limit that the caller last came with. It also applies when a run, or another user, adds to the caller's work.
alter table {schema}.callers add column max_pending bigint;
-- Format 1 counted only proposals, so the next admission must count again.
update {schema}.callers set pending_at_most = 1000000000;

-- The slots that a run holds for the requests that it is about to store. Valid while fence = reserved_fence.
alter table {schema}.threads add column reserved_slots integer, add column reserved_fence integer;

create function {schema}.lock_caller(caller_tenant text, caller_id text) returns void language sql as $$
  insert into {schema}.callers as old (tenant, caller, spent, spent_at, pending_at_most)
  values (caller_tenant, caller_id, 0, {schema}.now(), 1000000000)
  on conflict (tenant, caller) do update set spent = old.spent where false
$$;

-- Counts one operation against a locked caller's rate limit. Returns the refusal, if there is one.
create function {schema}.charge_rate_limit(a jsonb) returns json language plpgsql as $$
declare
  at timestamptz := {schema}.now();
  rate float8 := a->>'perMinute';
  used float8 := (
    select greatest(0, spent - greatest(0, date_part('epoch', at - spent_at)) * rate / 60) + 1
    from {schema}.callers where tenant = a->>'tenant' and caller = a->>'caller');
begin
  if used > rate then
    return json_build_object('verdict', 'too_fast', 'limit', rate, 'retryAfter', ceil((used - rate) * 60 / rate));
  end if;
  update {schema}.callers set spent = used, spent_at = at, max_pending = (a->>'maxPending')::bigint
  where tenant = a->>'tenant' and caller = a->>'caller';
  return null;
end $$;

-- Gives a thread (null for a new one) slot_count of its starter's pending limit. Returns the refusal, if there is one.
-- A pending request holds a slot. A running thread holds at least one, so its next single request always fits.
create function {schema}.reserve_slots(caller_tenant text, caller_id text, thread text, slot_count integer)
returns json language plpgsql as $$
declare
  c {schema}.callers;
  at timestamptz := {schema}.now();
  used bigint;
  used_by_others bigint;
  refusal json;
begin
  select * into c from {schema}.callers where tenant = caller_tenant and caller = caller_id for no key update;
  if c.max_pending is null then return null; end if;
  used := c.pending_at_most;
  if used + slot_count > c.max_pending then
    refusal := json_build_object('verdict', 'too_many', 'limit', c.max_pending);
    if thread is null and at < c.full_until then return refusal; end if;
    -- One statement, so that a call is counted once whether or not its request is stored.
    select coalesce(sum(slots), 0), coalesce(sum(slots) filter (where thread_id is distinct from thread), 0)
    into used, used_by_others from (
      select thread_id, max(slots) as slots from (
        select thread_id, count(*) as slots from {schema}.requests
        where tenant = c.tenant and status = 'pending' and requester = c.caller group by thread_id
        union all
        select id, case when reserved_fence = fence then reserved_slots else 1 end from {schema}.threads t
        where tenant = c.tenant and status = 'running' and starter = c.caller
          -- A proposal makes only one request.
          and (graph <> '$call' or not exists (select from {schema}.requests r where r.thread_id = t.id))
      ) as holders group by thread_id) as per_thread;
    if used_by_others + slot_count <= c.max_pending then refusal := null; end if;
    if used >= c.max_pending and refusal is not null then c.full_until := at + used * interval '0.1 ms'; end if;
  end if;
  update {schema}.callers
  set pending_at_most = used + case when refusal is null then slot_count else 0 end, full_until = c.full_until
  where tenant = c.tenant and caller = c.caller;
  return refusal;
end $$;

create function {schema}.reserve_run_slots(thread text, run_fence integer, slot_count integer)
returns json language plpgsql as $$
declare
  refusal json := (select {schema}.reserve_slots(tenant, starter, id, slot_count) from {schema}.threads where id = thread);
begin
  update {schema}.threads set reserved_slots = slot_count, reserved_fence = fence
  where id = thread and fence = run_fence and refusal is null;
  return refusal;
end $$;

drop function {schema}.admit;

-- Creates the thread of a proposal, unless its idempotency key is in use or its locked caller is at a limit.
create function {schema}.write_proposal(w jsonb) returns json language plpgsql as $$
declare
  p jsonb := w->'proposal';
  known {schema}.proposals;
  refusal json;
begin
  select * into known from {schema}.proposals where tenant = p->>'tenant' and caller = p->>'caller' and key = p->>'key';
  if found and known.thread_id is distinct from p->>'replacing' then
    return json_build_object(
      'verdict', 'known', 'known', json_build_object('threadId', known.thread_id, 'payload', known.payload));
  end if;
  refusal := {schema}.charge_rate_limit(p);
  refusal := coalesce(refusal, {schema}.reserve_slots(p->>'tenant', p->>'caller', null, 1));
  if refusal is not null then return json_build_object('verdict', 'limited', 'refusal', refusal); end if;

  update {schema}.proposals set key = null, payload = null where thread_id = known.thread_id;
  insert into {schema}.proposals (thread_id, tenant, caller, key, payload, callback, created_at)
  values (w->>'thread', p->>'tenant', p->>'caller', p->>'key', p->>'payload', p->>'callback', {schema}.now());
  return {schema}.write_one(w);
end $$;

create function {schema}.write_within_limits(w jsonb) returns json language plpgsql as $$
declare
  a jsonb := w->'admission';
  current_fence integer := (select fence from {schema}.threads where id = w->>'thread');
  refusal json;
begin
  -- A write that write_one will refuse, such as a repeated start, is not counted.
  if current_fence is not distinct from (w->>'fence')::integer then
    refusal := {schema}.charge_rate_limit(a);
    refusal := coalesce(refusal,
      {schema}.reserve_slots(a->>'tenant', a->>'starter', case when not w ? 'create' then w->>'thread' end, 1));
  end if;
  if refusal is not null then return json_build_object('verdict', 'limited', 'refusal', refusal); end if;
  return {schema}.write_one(w);
end $$;

-- Plans are cached, and one made while the tables were small must not go on scanning them.
create or replace function {schema}.write(writes jsonb) returns json language plpgsql
set enable_seqscan = off set jit = off as $$
declare
  restored float8 := {schema}.to_ms({schema}.restored_at());
  c record;
  replies json;
begin
  -- In one order and before any thread, so that two batches cannot deadlock.
  for c in
    select distinct a->>'tenant' as tenant, caller
    from jsonb_array_elements(writes) w, coalesce(w->'admission', w->'proposal') a,
      unnest(array[a->>'caller', a->>'starter']) caller
    where caller is not null order by 1, 2
  loop
    perform {schema}.lock_caller(c.tenant, c.caller);
  end loop;
  select json_agg(case when w ? 'stream' then {schema}.write_streamed(w)
    when w ? 'proposal' then {schema}.write_proposal(w)
    when w ? 'admission' then {schema}.write_within_limits(w) else {schema}.write_one(w) end)
  into replies from jsonb_array_elements(writes) w;
  return json_build_object('replies', replies, 'restoredAt', restored, 'now', {schema}.to_ms({schema}.now()));
end $$;
`;
