// The one way that threads, checkpoints and requests are written. See `Write` in ../write.ts for its input.
// Locks are taken in one order: the thread, its requests, budgets. Every condition is checked before any change.
export const write = /* sql */ `
-- Why a request's change cannot be stored, if it cannot.
create function {schema}.refusal(r jsonb) returns text language plpgsql as $$
declare
  budget record;
begin
  if (r->>'seen')::integer > 0 then
    perform from {schema}.requests where id = (r->>'id')::uuid and seq = (r->>'seen')::integer for no key update;
    if not found then return 'conflict'; end if;
  end if;
  if r ? 'spend' then
    for budget in
      select *, sum(amount) over (partition by key, "window", "limit") as total
      from jsonb_to_recordset(r->'spend') as (key text, amount numeric, "limit" numeric, "window" float8) order by key
    loop
      perform pg_advisory_xact_lock(hashtextextended((r->>'tenant') || ' ' || budget.key, 0));
      -- Only a call known to have failed gives its amount back.
      if budget.total + (
        select coalesce(sum(s.amount), 0) from {schema}.spends s left join {schema}.requests q on q.id = s.request_id
        where s.tenant = r->>'tenant' and s.key = sha256(convert_to(budget.key, 'utf8')) and q.outcome is distinct from 'failed'
          and s.at > (select {schema}.now() - budget."window" * interval '1 ms')
      ) > budget."limit" then return 'over_budget'; end if;
    end loop;
  end if;
  -- Read after the locks: waiting for one must not carry a write past its deadline.
  if {schema}.now() >= {schema}.from_ms((r->>'until')::float8) then return 'conflict'; end if;
  return null;
end $$;

create function {schema}.store_request(thread text, r jsonb) returns void language plpgsql as $$
declare
  request uuid := r->>'id';
  audience_now text[] := array(select jsonb_array_elements_text(r->'audience'));
begin
  if (r->>'seen')::integer = 0 then
    insert into {schema}.requests values (
      request, r->>'tenant', thread, r->>'checkpointId', (r->>'turn')::integer, r->>'subject', r->>'action',
      r->>'tier', r->>'requester', (r->>'version')::integer, r->>'status', r->>'outcome', (r->>'seq')::integer,
      audience_now, {schema}.from_ms((r->>'createdAt')::float8), {schema}.from_ms((r->>'expiresAt')::float8),
      {schema}.from_ms((r->>'dueAt')::float8), r->>'state', r->>'title', r->>'content',
      {schema}.from_ms((r->>'decidedAt')::float8), r ? 'edited');
  else
    update {schema}.requests set
      tier = r->>'tier', version = (r->>'version')::integer, status = r->>'status', outcome = r->>'outcome',
      seq = (r->>'seq')::integer, audience = audience_now, expires_at = {schema}.from_ms((r->>'expiresAt')::float8),
      due_at = {schema}.from_ms((r->>'dueAt')::float8), state = r->>'state', title = r->>'title',
      content = r->>'content', decided_at = {schema}.from_ms((r->>'decidedAt')::float8), edited = r ? 'edited'
    where id = request;
  end if;
  if r ? 'versions' then
    insert into {schema}.versions
    select request, * from jsonb_to_recordset(r->'versions') as (version integer, digest text, body text);
  end if;
  insert into {schema}.events (request_id, seq, body, content)
  select request, * from jsonb_to_recordset(r->'events') as (seq integer, body text, content text);
  if r ? 'announce' then
    insert into {schema}.outbox (request_id, tenant, channel, seq, event, version)
    select request, r->>'tenant', e->>0, (e->>1)::integer, e->>2, (e->>3)::integer
    from jsonb_array_elements(r->'announce') e;
  end if;
  if r ? 'spend' then
    -- Two windows over one key, such as a day's and a month's, count the same spending.
    insert into {schema}.spends
    select request, r->>'tenant', sha256(convert_to(key, 'utf8')), max(total), {schema}.now() from (
      select key, sum(amount) as total
      from jsonb_to_recordset(r->'spend') as (key text, amount numeric, "limit" numeric, "window" float8)
      group by key, "window", "limit") as each group by key;
  end if;
end $$;

create function {schema}.store_checkpoints(thread text, w jsonb) returns void language plpgsql as $$
begin
  insert into {schema}.checkpoints (thread_id, checkpoint_ns, checkpoint_id, parent_checkpoint_id, checkpoint, metadata)
  select thread, e->>0, e->>1, e->>2, e->3, e->4 from jsonb_array_elements(w->'checkpoints') e
  on conflict (thread_id, checkpoint_ns, checkpoint_id)
  do update set checkpoint = excluded.checkpoint, metadata = excluded.metadata;

  insert into {schema}.checkpoint_blobs (thread_id, checkpoint_ns, channel, version, type, blob)
  select thread, e->>0, e->>1, e->>2, e->>3, decode(e->>4, 'base64') from jsonb_array_elements(w->'blobs') e
  on conflict do nothing;

  -- A negative index marks an interrupt, an error or a resume, of which the latest counts.
  insert into {schema}.checkpoint_writes
    (thread_id, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, blob)
  select thread, e->>0, e->>1, e->>2, e->>3, (e->>4)::integer, e->>5, e->>6, decode(e->>7, 'base64')
  from jsonb_array_elements(w->'writes') e
  on conflict (thread_id, checkpoint_ns, checkpoint_id, task_id, idx)
  do update set channel = excluded.channel, type = excluded.type, blob = excluded.blob where excluded.idx < 0;
end $$;

create function {schema}.write_one(w jsonb) returns json language plpgsql as $$
declare
  thread text := w->>'thread';
  change jsonb := coalesce(w->'set', '{}');
  t record;
  r jsonb;
  refused text;
  changed boolean := w ? 'set';
  taken boolean := false;
begin
  if w ? 'create' then
    r := w->'create';
    insert into {schema}.threads (id, tenant, graph, subject, starter, status, due_at, head, needs, input, state, created_at)
    values (
      thread, r->>'tenant', r->>'graph', r->>'subject', r->>'starter', 'running',
      {schema}.now() + coalesce((w->>'take')::float8, 0) * interval '1 ms', r->>'head',
      array(select jsonb_array_elements_text(r->'needs')), r->>'input', r->>'state',
      {schema}.from_ms((r->>'createdAt')::float8))
    on conflict do nothing;
    return json_build_object('verdict', case when found then 'stored' else 'conflict' end, 'free', not w ? 'take');
  end if;

  select status, fence, woken, due_at, takes into t from {schema}.threads where id = thread for no key update;
  if w ? 'fence' and t.fence is distinct from (w->>'fence')::integer then
    return json_build_object('verdict', 'fenced');
  end if;
  if w ? 'requests' then
    for r in select jsonb_array_elements(w->'requests') loop
      refused := {schema}.refusal(r);
      if refused is not null then return json_build_object('verdict', refused); end if;
    end loop;
    for r in select jsonb_array_elements(w->'requests') loop
      perform {schema}.store_request(thread, r);
    end loop;
  end if;
  if w ? 'checkpoints' then perform {schema}.store_checkpoints(thread, w); end if;

  if change ? 'status' then
    t.status := case when change->>'status' = 'waiting' and t.woken then 'running' else change->>'status' end;
    t.fence := t.fence + 1;
    t.woken := false;
    t.takes := 0;
    t.due_at := case when t.status = 'running' then
      {schema}.now() + coalesce((change->>'delay')::float8, 0) * interval '1 ms' end;
  elsif w ? 'wakeUnless' and t.fence <> (w->>'wakeUnless')::integer and t.status in ('waiting', 'running') then
    changed := true;
    if t.status = 'running' then
      t.woken := true;
    else
      t.status := 'running';
      t.fence := t.fence + 1;
      t.due_at := {schema}.now();
    end if;
  end if;
  if w ? 'take' and t.due_at <= {schema}.now() then
    changed := true;
    taken := true;
    t.fence := t.fence + 1;
    t.woken := false;
    t.takes := t.takes + 1;
    t.due_at := {schema}.lease_end((w->>'take')::float8, t.takes);
  end if;
  if changed then
    update {schema}.threads set
      status = t.status, fence = t.fence, woken = t.woken, due_at = t.due_at, takes = t.takes,
      turn = coalesce((change->>'turn')::integer, turn),
      head = coalesce(change->>'head', head),
      state = coalesce(change->>'state', state),
      needs = case when change ? 'needs' then array(select jsonb_array_elements_text(change->'needs')) else needs end,
      input = case when change ? 'input' then change->>'input' else input end
    where id = thread;
  end if;
  return json_build_object(
    'verdict', 'stored', 'status', t.status, 'free', t.due_at <= {schema}.now(),
    'taken', case when taken then {schema}.read_thread(thread, true) end);
end $$;

-- Plans are cached, and one made while the tables were small must not go on scanning them.
create function {schema}.write(writes jsonb) returns json language plpgsql
set enable_seqscan = off set jit = off as $$
declare
  restored float8 := {schema}.to_ms({schema}.restored_at());
  replies json := (select json_agg({schema}.write_one(w)) from jsonb_array_elements(writes) w);
begin
  return json_build_object('replies', replies, 'restoredAt', restored, 'now', {schema}.to_ms({schema}.now()));
end $$;
`;
