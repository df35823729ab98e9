CREATE INDEX accounts_tenant ON countersign.accounts USING btree (tenant);

CREATE INDEX api_keys_name ON countersign.api_keys USING btree (name);

CREATE INDEX api_keys_owner ON countersign.api_keys USING btree (owner) WHERE (owner IS NOT NULL);

CREATE INDEX events_written ON countersign.events USING btree (xid);

CREATE INDEX operation_chains_access ON countersign.operation_chains USING btree (tenant) WHERE (kind <> 'thread'::text);

CREATE INDEX outbox_due ON countersign.outbox USING btree (channel, due_at) WHERE (due_at IS NOT NULL);

CREATE INDEX outbox_failed ON countersign.outbox USING btree (tenant, n) WHERE (status = ANY (ARRAY['failed'::text, 'bounced'::text]));

CREATE INDEX outbox_lane ON countersign.outbox USING btree (channel, lane, n) WHERE (due_at IS NOT NULL);

CREATE INDEX outbox_leased ON countersign.outbox USING btree (lease) WHERE (lease IS NOT NULL);

CREATE INDEX outbox_log ON countersign.outbox USING btree (tenant, n);

CREATE INDEX outbox_message ON countersign.outbox USING btree (message_key) WHERE (message_key IS NOT NULL);

CREATE INDEX password_tries_expiry ON countersign.password_tries USING btree (until);

CREATE INDEX proposals_age ON countersign.proposals USING btree (created_at);

CREATE INDEX proposals_caller ON countersign.proposals USING btree (tenant, caller, created_at);

CREATE INDEX reply_tokens_notice ON countersign.reply_tokens USING btree (notice_id);

CREATE INDEX request_index_counted ON countersign.request_index USING btree (tenant, counted_at);

CREATE INDEX request_index_terms ON countersign.request_index USING gin (terms) WITH (gin_pending_list_limit='512');

CREATE INDEX requests_changes ON countersign.requests USING btree (tenant, requester, action, created_at) WHERE ((strpos(state, '"changesRequested":true'::text) > 0) OR (strpos(state, '"revises":{'::text) > 0));

CREATE INDEX requests_due ON countersign.requests USING btree (due_at) WHERE (due_at IS NOT NULL);

CREATE INDEX requests_history ON countersign.requests USING btree (tenant, created_at, id);

CREATE INDEX requests_inbox ON countersign.requests USING btree (tenant, expires_at, id) WHERE (status = 'pending'::text);

CREATE INDEX requests_rare ON countersign.requests USING btree (tenant, COALESCE(outcome, status), created_at, id) WHERE (COALESCE(outcome, status) <> ALL (ARRAY['pending'::text, 'succeeded'::text]));

CREATE INDEX requests_thread ON countersign.requests USING btree (thread_id);

CREATE INDEX runs_to_prune ON countersign.runs USING btree (ended_at) WHERE (NOT is_pruned);

CREATE INDEX sealed_by ON countersign.sealed USING btree (seal);

CREATE INDEX sessions_expiry ON countersign.sessions USING btree (expires_at);

CREATE INDEX sessions_user ON countersign.sessions USING btree (user_id);

CREATE INDEX spends_window ON countersign.spends USING btree (tenant, key, at);

CREATE INDEX thread_metadata_owner ON countersign.thread_metadata USING btree (tenant, owner);

CREATE INDEX threads_due ON countersign.threads USING btree (due_at) WHERE (due_at IS NOT NULL);

CREATE INDEX threads_interrupted ON countersign.threads USING btree (tenant, created_at, id) WHERE ((status = 'waiting'::text) AND (strpos(state, '"interrupts":[{'::text) > 0));

CREATE INDEX threads_listed ON countersign.threads USING btree (tenant, status, created_at, id);

CREATE INDEX threads_open ON countersign.threads USING btree (tenant, hash_array_extended(needs, (0)::bigint)) WHERE (status = ANY (ARRAY['running'::text, 'waiting'::text]));

CREATE INDEX threads_scoped ON countersign.threads USING btree (split_part(id, '/'::text, 1)) WHERE (strpos(id, '/'::text) > 0);

CREATE INDEX threads_started ON countersign.threads USING btree (tenant, starter, status, created_at, id);

CREATE INDEX threads_subject ON countersign.threads USING btree (tenant, subject) WHERE (subject IS NOT NULL);

CREATE INDEX versions_sensitive ON countersign.versions USING btree (request_id) WHERE (body ~~ '%"sensitive":["%'::text);

CREATE OR REPLACE FUNCTION countersign.charge_rate_limit(a jsonb)
 RETURNS json
 LANGUAGE plpgsql
AS $function$
declare
  at timestamptz := "countersign".now();
  rate float8 := a->>'perMinute';
  used float8 := (
    select greatest(0, spent - greatest(0, date_part('epoch', at - spent_at)) * rate / 60) + 1
    from "countersign".callers where tenant = a->>'tenant' and caller = a->>'caller');
begin
  if used > rate then
    return json_build_object('verdict', 'too_fast', 'limit', rate, 'retryAfter', ceil((used - rate) * 60 / rate));
  end if;
  update "countersign".callers set spent = used, spent_at = at, max_pending = (a->>'maxPending')::bigint
  where tenant = a->>'tenant' and caller = a->>'caller';
  return null;
end $function$;

CREATE OR REPLACE FUNCTION countersign.detect_rollback(request uuid, event_seq integer, known_restored_at double precision)
 RETURNS void
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
AS $function$
begin
  if request is null or exists (select from "countersign".requests where id = request and seq >= event_seq) then
    return;
  end if;
  perform "countersign".restored_at();
  update "countersign".origin set
    written_by = default, moves = moves + 1, restored_before = restored_at, restored_at = "countersign".now()
  where only_row and coalesce("countersign".to_ms(restored_at), 0) <= known_restored_at;
end $function$;

CREATE OR REPLACE FUNCTION countersign.find_thread_id(thread_tenant text, public_id text)
 RETURNS text
 LANGUAGE plpgsql
 STABLE
AS $function$
declare
  stored record;
begin
  -- The tenant is compared here, so that the plan can only use the primary key.
  for stored in select id, tenant from "countersign".threads where id in (public_id, public_id || '/' || thread_tenant) loop
    if stored.tenant = thread_tenant and strpos(public_id, '/') = 0 then return stored.id; end if;
  end loop;
  return null;
end $function$;

CREATE OR REPLACE FUNCTION countersign.from_ms(double precision)
 RETURNS timestamp with time zone
 LANGUAGE sql
 IMMUTABLE
AS $function$select to_timestamp($1 / 1000)$function$;

CREATE OR REPLACE FUNCTION countersign.lease_end(ms double precision, takes integer)
 RETURNS timestamp with time zone
 LANGUAGE sql
AS $function$select "countersign".now() + ms * 2 ^ least(greatest(takes - 2, 0), 6) * interval '1 ms'$function$;

CREATE OR REPLACE FUNCTION countersign.lock_caller(caller_tenant text, caller_id text)
 RETURNS void
 LANGUAGE sql
AS $function$
  insert into "countersign".callers as old (tenant, caller, spent, spent_at, pending_at_most)
  values (caller_tenant, caller_id, 0, "countersign".now(), 1000000000)
  on conflict (tenant, caller) do update set spent = old.spent where false
$function$;

CREATE OR REPLACE FUNCTION countersign.mark_thread_secrets()
 RETURNS trigger
 LANGUAGE plpgsql
AS $function$
begin
  update "countersign".threads set has_secrets = true
  where id = (select thread_id from "countersign".requests where id = new.request_id) and not has_secrets;
  return null;
end $function$;

CREATE OR REPLACE FUNCTION countersign.now()
 RETURNS timestamp with time zone
 LANGUAGE sql
AS $function$select clock_timestamp()$function$;

CREATE OR REPLACE FUNCTION countersign.place()
 RETURNS text
 LANGUAGE plpgsql
AS $function$
declare
  here text := concat_ws(' ',
    (select oid from pg_database where datname = current_database()), '"countersign".requests'::regclass::oid);
begin
  return concat_ws(' ', here,
    (select system_identifier from pg_control_system()), left(pg_walfile_name(pg_current_wal_lsn()), 8));
exception when insufficient_privilege or feature_not_supported or object_not_in_prerequisite_state then
  -- A host may withhold these. The service must still run there.
  return here;
end $function$;

CREATE OR REPLACE FUNCTION countersign.queue_request()
 RETURNS trigger
 LANGUAGE plpgsql
AS $function$
begin
  insert into "countersign".request_index_queue values (new.id);
  return null;
end $function$;

CREATE OR REPLACE FUNCTION countersign.read_checkpoint(thread text, ns text, wanted text)
 RETURNS json
 LANGUAGE plpgsql
 STABLE
AS $function$
begin
  if wanted is null and ns = '' then
    select head into wanted from "countersign".threads where id = thread;
  elsif wanted is null then
    select checkpoint_id into wanted from "countersign".checkpoints
    where thread_id = thread and checkpoint_ns = ns order by (metadata->>'step')::integer desc limit 1;
  end if;
  return (
    select json_build_object(
      'id', c.checkpoint_id, 'parent', c.parent_checkpoint_id, 'checkpoint', c.checkpoint, 'metadata', c.metadata,
      'blobs', (
        select json_agg((
          select array[b.channel, b.type, encode(b.blob, 'base64')] from "countersign".checkpoint_blobs b
          where b.thread_id = thread and b.checkpoint_ns = ns and b.channel = v.key and b.version = v.value))
        from jsonb_each_text(c.checkpoint->'channel_versions') v),
      'writes', (
        select json_agg(array[w.task_id, w.channel, w.type, encode(w.blob, 'base64'), w.task_path, w.idx::text])
        from "countersign".checkpoint_writes w
        where w.thread_id = thread and w.checkpoint_ns = ns and w.checkpoint_id = wanted))
    from "countersign".checkpoints c
    where c.thread_id = thread and c.checkpoint_ns = ns and c.checkpoint_id = wanted);
end $function$;

CREATE OR REPLACE FUNCTION countersign.read_open_run(t countersign.threads)
 RETURNS jsonb
 LANGUAGE plpgsql
 STABLE
AS $function$
begin
  return (
    select t.stream || jsonb_build_object('runId', id, 'startFence', start_fence, 'takes', t.takes)
    from "countersign".runs where thread_id = t.id and end_fence = 2147483647);
end $function$;

CREATE OR REPLACE FUNCTION countersign.read_proposal(wanted text)
 RETURNS json
 LANGUAGE plpgsql
 STABLE
AS $function$
begin
  return (
    select json_build_object('thread', "countersign".thread_json(t), 'request', (
      select "countersign".request_json(r) from "countersign".request_rows r where r.thread_id = t.id order by r.id desc limit 1))
    from "countersign".threads t where t.id = wanted);
end $function$;

CREATE OR REPLACE FUNCTION countersign.read_request(wanted uuid)
 RETURNS json
 LANGUAGE plpgsql
 STABLE
AS $function$
begin
  return (
    select json_build_object('request', "countersign".request_json(r), 'thread', "countersign".thread_json(t))
    from "countersign".request_rows r join "countersign".threads t on t.id = r.thread_id
    where r.id = wanted);
end $function$;

CREATE OR REPLACE FUNCTION countersign.read_thread(wanted text, with_input boolean)
 RETURNS json
 LANGUAGE plpgsql
 STABLE
AS $function$
begin
  return (
    select json_build_object(
      'thread', "countersign".thread_json(t),
      'input', case when with_input then t.input end,
      'checkpoint', "countersign".read_checkpoint(t.id, '', t.head),
      'requests', (
        select json_agg("countersign".request_json(r) order by r.id) from "countersign".request_rows r
        where r.thread_id = t.id
          and (r.checkpoint_id = t.head
            or coalesce(r.outcome, r.status) in ('pending', 'approved', 'executing', 'unknown')
            or (r.status = 'denied' and r.turn = t.turn))))
    from "countersign".threads t where t.id = wanted);
end $function$;

CREATE OR REPLACE FUNCTION countersign.record_run()
 RETURNS trigger
 LANGUAGE plpgsql
AS $function$
begin
  if old.status = 'running' then
    update "countersign".runs set end_fence = new.fence, ended_at = "countersign".now(),
      status = case new.status when 'waiting' then 'interrupted' when 'done' then 'success' when 'failed' then 'error'
        else 'cancelled' end
    where thread_id = new.id and end_fence = 2147483647;
  end if;
  -- Input that supersedes a pause keeps the stream, as its subscribers are still waiting.
  if new.turn <> old.turn and old.status <> 'waiting' then
    new.stream := null;
  elsif new.status = 'running' then
    insert into "countersign".runs (thread_id, id, start_fence, stream, created_at)
    values (new.id, gen_random_uuid(), new.fence, new.stream, "countersign".now());
  end if;
  return new;
end $function$;

CREATE OR REPLACE FUNCTION countersign.refusal(r jsonb)
 RETURNS text
 LANGUAGE plpgsql
AS $function$
declare
  budget record;
begin
  if (r->>'seen')::integer > 0 then
    perform from "countersign".requests where id = (r->>'id')::uuid and seq = (r->>'seen')::integer for no key update;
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
        select coalesce(sum(s.amount), 0) from "countersign".spends s left join "countersign".requests q on q.id = s.request_id
        where s.tenant = r->>'tenant' and s.key = sha256(convert_to(budget.key, 'utf8')) and q.outcome is distinct from 'failed'
          and s.at > (select "countersign".now() - budget."window" * interval '1 ms')
      ) > budget."limit" then return 'over_budget'; end if;
    end loop;
  end if;
  -- Read after the locks: waiting for one must not carry a write past its deadline.
  if "countersign".now() >= "countersign".from_ms((r->>'until')::float8) then return 'conflict'; end if;
  return null;
end $function$;

CREATE OR REPLACE FUNCTION countersign.request_json(r countersign.request_rows)
 RETURNS json
 LANGUAGE sql
 STABLE
AS $function$
  select json_build_object(
    'id', r.id, 'tenant', r.tenant, 'threadId', r.thread_id, 'subject', r.subject, 'action', r.action,
    'requester', r.requester, 'status', r.status, 'outcome', r.outcome, 'seq', r.seq, 'digest', r.digest,
    'state', r.state, 'content', r.content, 'current', r.body)
$function$;

CREATE OR REPLACE FUNCTION countersign.request_stream(thread text, r jsonb)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
declare
  t record;
begin
  update "countersign".threads set stream = jsonb_build_object(
    'modes', array(select distinct jsonb_array_elements_text(coalesce(stream->'modes', '[]') || (r->'modes')) order by 1),
    'subgraphs', 'true' in (coalesce(stream->>'subgraphs', ''), coalesce(r->>'subgraphs', '')))
  where id = thread and status in ('running', 'waiting') returning status, fence, stream into t;
  if t.status = 'running' then
    insert into "countersign".runs as open_run (thread_id, id, start_fence, stream, metadata, created_at)
    values (thread, coalesce((r->>'runId')::uuid, gen_random_uuid()), t.fence, t.stream, r->>'metadata', "countersign".now())
    on conflict (thread_id, end_fence) do update set stream = excluded.stream,
      id = coalesce((r->>'runId')::uuid, open_run.id), metadata = coalesce(excluded.metadata, open_run.metadata);
  end if;
end $function$;

CREATE OR REPLACE FUNCTION countersign.reserve_run_slots(thread text, run_fence integer, slot_count integer)
 RETURNS json
 LANGUAGE plpgsql
AS $function$
declare
  refusal json := (select "countersign".reserve_slots(tenant, starter, id, slot_count) from "countersign".threads where id = thread);
begin
  update "countersign".threads set reserved_slots = slot_count, reserved_fence = fence
  where id = thread and fence = run_fence and refusal is null;
  return refusal;
end $function$;

CREATE OR REPLACE FUNCTION countersign.reserve_slots(caller_tenant text, caller_id text, thread text, slot_count integer)
 RETURNS json
 LANGUAGE plpgsql
AS $function$
declare
  c "countersign".callers;
  at timestamptz := "countersign".now();
  used bigint;
  used_by_others bigint;
  refusal json;
begin
  select * into c from "countersign".callers where tenant = caller_tenant and caller = caller_id for no key update;
  if c.max_pending is null then return null; end if;
  used := c.pending_at_most;
  if used + slot_count > c.max_pending then
    refusal := json_build_object('verdict', 'too_many', 'limit', c.max_pending);
    if thread is null and at < c.full_until then return refusal; end if;
    -- One statement, so that a call is counted once whether or not its request is stored.
    select coalesce(sum(slots), 0), coalesce(sum(slots) filter (where thread_id is distinct from thread), 0)
    into used, used_by_others from (
      select thread_id, max(slots) as slots from (
        select thread_id, count(*) as slots from "countersign".requests
        where tenant = c.tenant and status = 'pending' and requester = c.caller group by thread_id
        union all
        select id, case when reserved_fence = fence then reserved_slots else 1 end from "countersign".threads t
        where tenant = c.tenant and status = 'running' and starter = c.caller
          -- A proposal makes only one request.
          and (graph <> '$call' or not exists (select from "countersign".requests r where r.thread_id = t.id))
      ) as holders group by thread_id) as per_thread;
    if used_by_others + slot_count <= c.max_pending then refusal := null; end if;
    if used >= c.max_pending and refusal is not null then c.full_until := at + used * interval '0.1 ms'; end if;
  end if;
  update "countersign".callers
  set pending_at_most = used + case when refusal is null then slot_count else 0 end, full_until = c.full_until
  where tenant = c.tenant and caller = c.caller;
  return refusal;
end $function$;

CREATE OR REPLACE FUNCTION countersign.restored_at()
 RETURNS timestamp with time zone
 LANGUAGE plpgsql
AS $function$
declare
  known record;
  here text;
  timeline text := nullif(current_setting('neon.timeline_id', true), '');
  moved boolean;
begin
  select *, xmin into known from "countersign".origin where only_row;
  -- A database made with this one as its template has the same rows on the same server.
  if known.written_by = known.xmin and known.server_started = pg_postmaster_start_time()
    and split_part(known.place, ' ', 1)::oid = (select oid from pg_database where datname = current_database())
    and (timeline is null or timeline = known.host_timeline)
  then
    return known.restored_at;
  end if;
  select *, xmin into strict known from "countersign".origin where only_row for update;
  here := "countersign".place();
  -- Roles can differ in which parts of place() they may read. Only the common prefix is compared.
  moved := not known.written_by = known.xmin
    or not (starts_with(known.place || ' ', here || ' ') or starts_with(here, known.place || ' '))
    or coalesce(timeline <> known.host_timeline, false);
  update "countersign".origin set
    place = case when moved or length(here) > length(place) then here else place end,
    host_timeline = coalesce(timeline, host_timeline),
    server_started = default, written_by = default, moves = moves + moved::integer,
    restored_before = case when moved then restored_at else restored_before end,
    restored_at = case when moved then "countersign".now() else restored_at end
  where only_row returning restored_at into known;
  return known.restored_at;
end $function$;

CREATE OR REPLACE FUNCTION countersign.store_checkpoints(thread text, w jsonb)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
begin
  insert into "countersign".checkpoints (thread_id, checkpoint_ns, checkpoint_id, parent_checkpoint_id, checkpoint, metadata)
  select thread, e->>0, e->>1, e->>2, e->3, e->4 from jsonb_array_elements(w->'checkpoints') e
  on conflict (thread_id, checkpoint_ns, checkpoint_id)
  do update set checkpoint = excluded.checkpoint, metadata = excluded.metadata;

  insert into "countersign".checkpoint_blobs (thread_id, checkpoint_ns, channel, version, type, blob)
  select thread, e->>0, e->>1, e->>2, e->>3, decode(e->>4, 'base64') from jsonb_array_elements(w->'blobs') e
  on conflict do nothing;

  -- A negative index marks an interrupt, an error or a resume, of which the latest counts.
  insert into "countersign".checkpoint_writes
    (thread_id, checkpoint_ns, checkpoint_id, task_id, task_path, idx, channel, type, blob)
  select thread, e->>0, e->>1, e->>2, e->>3, (e->>4)::integer, e->>5, e->>6, decode(e->>7, 'base64')
  from jsonb_array_elements(w->'writes') e
  on conflict (thread_id, checkpoint_ns, checkpoint_id, task_id, idx)
  do update set channel = excluded.channel, type = excluded.type, blob = excluded.blob where excluded.idx < 0;
end $function$;

CREATE OR REPLACE FUNCTION countersign.store_request(thread text, r jsonb)
 RETURNS void
 LANGUAGE plpgsql
AS $function$
declare
  request uuid := r->>'id';
  audience_now text[] := array(select jsonb_array_elements_text(r->'audience'));
begin
  if (r->>'seen')::integer = 0 then
    insert into "countersign".requests values (
      request, r->>'tenant', thread, r->>'checkpointId', (r->>'turn')::integer, r->>'subject', r->>'action',
      r->>'tier', r->>'requester', (r->>'version')::integer, r->>'status', r->>'outcome', (r->>'seq')::integer,
      audience_now, "countersign".from_ms((r->>'createdAt')::float8), "countersign".from_ms((r->>'expiresAt')::float8),
      "countersign".from_ms((r->>'dueAt')::float8), r->>'state', r->>'title', r->>'content',
      "countersign".from_ms((r->>'decidedAt')::float8), r ? 'edited');
  else
    update "countersign".requests set
      tier = r->>'tier', version = (r->>'version')::integer, status = r->>'status', outcome = r->>'outcome',
      seq = (r->>'seq')::integer, audience = audience_now, expires_at = "countersign".from_ms((r->>'expiresAt')::float8),
      due_at = "countersign".from_ms((r->>'dueAt')::float8), state = r->>'state', title = r->>'title',
      content = r->>'content', decided_at = "countersign".from_ms((r->>'decidedAt')::float8), edited = r ? 'edited'
    where id = request;
  end if;
  if r ? 'versions' then
    insert into "countersign".versions
    select request, * from jsonb_to_recordset(r->'versions') as (version integer, digest text, body text);
  end if;
  insert into "countersign".events (request_id, seq, body, content)
  select request, * from jsonb_to_recordset(r->'events') as (seq integer, body text, content text);
  if r ? 'announce' then
    insert into "countersign".outbox (request_id, tenant, channel, seq, event, version)
    select request, r->>'tenant', e->>0, (e->>1)::integer, e->>2, (e->>3)::integer
    from jsonb_array_elements(r->'announce') e;
  end if;
  if r ? 'spend' then
    -- Two windows over one key, such as a day's and a month's, count the same spending.
    insert into "countersign".spends
    select request, r->>'tenant', sha256(convert_to(key, 'utf8')), max(total), "countersign".now() from (
      select key, sum(amount) as total
      from jsonb_to_recordset(r->'spend') as (key text, amount numeric, "limit" numeric, "window" float8)
      group by key, "window", "limit") as each group by key;
  end if;
end $function$;

CREATE OR REPLACE FUNCTION countersign.thread_json(t countersign.threads)
 RETURNS json
 LANGUAGE sql
 STABLE
AS $function$
  select json_build_object(
    'id', t.id, 'tenant', t.tenant, 'graph', t.graph, 'subject', t.subject, 'status', t.status, 'fence', t.fence,
    'turn', t.turn, 'head', t.head, 'needs', t.needs, 'state', t.state, 'createdAt', "countersign".to_ms(t.created_at),
    'hasSecrets', t.has_secrets, 'openRun', case when t.stream is not null then "countersign".read_open_run(t) end)
$function$;

CREATE OR REPLACE FUNCTION countersign.to_ms(timestamp with time zone)
 RETURNS double precision
 LANGUAGE sql
 STABLE
AS $function$select floor(date_part('epoch', $1) * 1000 + 0.001)$function$;

CREATE OR REPLACE FUNCTION countersign.write(writes jsonb)
 RETURNS json
 LANGUAGE plpgsql
 SET enable_seqscan TO 'off'
 SET jit TO 'off'
AS $function$
declare
  restored float8 := "countersign".to_ms("countersign".restored_at());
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
    perform "countersign".lock_caller(c.tenant, c.caller);
  end loop;
  select json_agg(case when w ? 'stream' then "countersign".write_streamed(w)
    when w ? 'proposal' then "countersign".write_proposal(w)
    when w ? 'admission' then "countersign".write_within_limits(w) else "countersign".write_one(w) end)
  into replies from jsonb_array_elements(writes) w;
  return json_build_object('replies', replies, 'restoredAt', restored, 'now', "countersign".to_ms("countersign".now()));
end $function$;

CREATE OR REPLACE FUNCTION countersign.write_one(w jsonb)
 RETURNS json
 LANGUAGE plpgsql
AS $function$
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
    insert into "countersign".threads (id, tenant, graph, subject, starter, status, due_at, head, needs, input, state, created_at)
    values (
      thread, r->>'tenant', r->>'graph', r->>'subject', r->>'starter', 'running',
      "countersign".now() + coalesce((w->>'take')::float8, 0) * interval '1 ms', r->>'head',
      array(select jsonb_array_elements_text(r->'needs')), r->>'input', r->>'state',
      "countersign".from_ms((r->>'createdAt')::float8))
    on conflict do nothing;
    return json_build_object('verdict', case when found then 'stored' else 'conflict' end, 'free', not w ? 'take');
  end if;

  select status, fence, woken, due_at, takes into t from "countersign".threads where id = thread for no key update;
  if w ? 'fence' and t.fence is distinct from (w->>'fence')::integer then
    return json_build_object('verdict', 'fenced');
  end if;
  if w ? 'requests' then
    for r in select jsonb_array_elements(w->'requests') loop
      refused := "countersign".refusal(r);
      if refused is not null then return json_build_object('verdict', refused); end if;
    end loop;
    for r in select jsonb_array_elements(w->'requests') loop
      perform "countersign".store_request(thread, r);
    end loop;
  end if;
  if w ? 'checkpoints' then perform "countersign".store_checkpoints(thread, w); end if;

  if change ? 'status' then
    t.status := case when change->>'status' = 'waiting' and t.woken then 'running' else change->>'status' end;
    t.fence := t.fence + 1;
    t.woken := false;
    t.takes := 0;
    t.due_at := case when t.status = 'running' then
      "countersign".now() + coalesce((change->>'delay')::float8, 0) * interval '1 ms' end;
  elsif w ? 'wakeUnless' and t.fence <> (w->>'wakeUnless')::integer and t.status in ('waiting', 'running') then
    changed := true;
    if t.status = 'running' then
      t.woken := true;
    else
      t.status := 'running';
      t.fence := t.fence + 1;
      t.due_at := "countersign".now();
    end if;
  end if;
  if w ? 'take' and t.due_at <= "countersign".now() then
    changed := true;
    taken := true;
    t.fence := t.fence + 1;
    t.woken := false;
    t.takes := t.takes + 1;
    t.due_at := "countersign".lease_end((w->>'take')::float8, t.takes);
  end if;
  if changed then
    update "countersign".threads set
      status = t.status, fence = t.fence, woken = t.woken, due_at = t.due_at, takes = t.takes,
      turn = coalesce((change->>'turn')::integer, turn),
      head = coalesce(change->>'head', head),
      state = coalesce(change->>'state', state),
      needs = case when change ? 'needs' then array(select jsonb_array_elements_text(change->'needs')) else needs end,
      input = case when change ? 'input' then change->>'input' else input end
    where id = thread;
  end if;
  return json_build_object(
    'verdict', 'stored', 'status', t.status, 'free', t.due_at <= "countersign".now(),
    'taken', case when taken then "countersign".read_thread(thread, true) end);
end $function$;

CREATE OR REPLACE FUNCTION countersign.write_proposal(w jsonb)
 RETURNS json
 LANGUAGE plpgsql
AS $function$
declare
  p jsonb := w->'proposal';
  known "countersign".proposals;
  refusal json;
begin
  select * into known from "countersign".proposals where tenant = p->>'tenant' and caller = p->>'caller' and key = p->>'key';
  if found and known.thread_id is distinct from p->>'replacing' then
    return json_build_object(
      'verdict', 'known', 'known', json_build_object('threadId', known.thread_id, 'payload', known.payload));
  end if;
  refusal := "countersign".charge_rate_limit(p);
  refusal := coalesce(refusal, "countersign".reserve_slots(p->>'tenant', p->>'caller', null, 1));
  if refusal is not null then return json_build_object('verdict', 'limited', 'refusal', refusal); end if;

  update "countersign".proposals set key = null, payload = null where thread_id = known.thread_id;
  insert into "countersign".proposals (thread_id, tenant, caller, key, payload, callback, created_at)
  values (w->>'thread', p->>'tenant', p->>'caller', p->>'key', p->>'payload', p->>'callback', "countersign".now());
  return "countersign".write_one(w);
end $function$;

CREATE OR REPLACE FUNCTION countersign.write_streamed(w jsonb)
 RETURNS json
 LANGUAGE plpgsql
AS $function$
declare
  thread text := w->>'thread';
  s jsonb := w->'stream';
  -- The lease is acquired last, so that its snapshot includes the new run.
  first_write jsonb := case when s ? 'run' then w - 'take' else w end;
  reply json := case when w ? 'admission' then "countersign".write_within_limits(first_write)
    else "countersign".write_one(first_write) end;
begin
  if reply->>'verdict' <> 'stored' then return reply; end if;
  insert into "countersign".stream_batches
  select thread, (w->>'fence')::integer, (b->>'lastIndex')::integer, b->>'body' from jsonb_array_elements(s->'batches') b
  where not b ? 'isPause' or reply->>'status' = 'waiting'
  on conflict do nothing;
  if s ? 'failure' then
    update "countersign".runs set status = s->'failure'->>'status', error = s->'failure'->>'error'
    where thread_id = thread and end_fence = (w->>'fence')::integer + 1;
  end if;
  if not s ? 'run' then return reply; end if;
  perform "countersign".request_stream(thread, s->'run');
  if not w ? 'take' then return reply; end if;
  return "countersign".write_one(jsonb_build_object('thread', thread, 'take', w->'take'));
end $function$;

CREATE OR REPLACE FUNCTION countersign.write_within_limits(w jsonb)
 RETURNS json
 LANGUAGE plpgsql
AS $function$
declare
  a jsonb := w->'admission';
  current_fence integer := (select fence from "countersign".threads where id = w->>'thread');
  refusal json;
begin
  -- A write that write_one will refuse, such as a repeated start, is not counted.
  if current_fence is not distinct from (w->>'fence')::integer then
    refusal := "countersign".charge_rate_limit(a);
    refusal := coalesce(refusal,
      "countersign".reserve_slots(a->>'tenant', a->>'starter', case when not w ? 'create' then w->>'thread' end, 1));
  end if;
  if refusal is not null then return json_build_object('verdict', 'limited', 'refusal', refusal); end if;
  return "countersign".write_one(w);
end $function$;

CREATE TRIGGER mark_thread_secrets AFTER INSERT ON countersign.versions FOR EACH ROW WHEN ((new.body ~~ '%"sensitive":["%'::text)) EXECUTE FUNCTION countersign.mark_thread_secrets();

CREATE TRIGGER queue_request AFTER INSERT OR UPDATE ON countersign.requests FOR EACH ROW EXECUTE FUNCTION countersign.queue_request();

CREATE TRIGGER record_run BEFORE UPDATE OF status ON countersign.threads FOR EACH ROW WHEN (((old.stream IS NOT NULL) AND (old.status <> new.status))) EXECUTE FUNCTION countersign.record_run();

CREATE UNIQUE INDEX outbox_once ON countersign.outbox USING btree (request_id, recipient, occasion);

CREATE UNIQUE INDEX proposals_key ON countersign.proposals USING btree (tenant, caller, key) WHERE (key IS NOT NULL);

create table accounts (
  id text not null,
  email text not null,
  email_verified boolean not null default true,
  name text not null,
  image text,
  tenant text not null,
  roles text[] not null,
  disabled boolean not null default false,
  created_at timestamp with time zone not null default now(),
  updated_at timestamp with time zone not null default now(),
  version integer not null default 1,
  must_change_password boolean not null default false,
  constraint accounts_email_key UNIQUE (email),
  constraint accounts_pkey PRIMARY KEY (id),
  constraint email_is_the_id CHECK ((email = id))
);

create table api_keys (
  id text not null,
  hash text not null,
  name text not null,
  tenant text not null,
  roles text[] not null,
  email text,
  limits json,
  created_at timestamp with time zone not null default now(),
  revoked_at timestamp with time zone,
  owner text,
  last_used_at timestamp with time zone,
  constraint api_keys_hash_key UNIQUE (hash),
  constraint api_keys_pkey PRIMARY KEY (id)
);

create table callers (
  tenant text not null,
  caller text not null,
  spent double precision not null,
  spent_at timestamp with time zone not null,
  pending_at_most integer not null,
  full_until timestamp with time zone not null default '-infinity'::timestamp with time zone,
  max_pending bigint,
  constraint callers_pkey PRIMARY KEY (tenant, caller)
);

create table checkpoint_blobs (
  thread_id text not null,
  checkpoint_ns text not null default ''::text,
  channel text not null,
  version text not null,
  type text not null,
  blob bytea,
  constraint checkpoint_blobs_pkey PRIMARY KEY (thread_id, checkpoint_ns, channel, version)
);

create table checkpoint_migrations (
  v integer not null,
  constraint checkpoint_migrations_pkey PRIMARY KEY (v)
);

create table checkpoint_writes (
  thread_id text not null,
  checkpoint_ns text not null default ''::text,
  checkpoint_id text not null,
  task_id text not null,
  idx integer not null,
  channel text not null,
  type text,
  blob bytea not null,
  task_path text not null default ''::text,
  constraint checkpoint_writes_pkey PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id, task_id, idx)
);

create table checkpoints (
  thread_id text not null,
  checkpoint_ns text not null default ''::text,
  checkpoint_id text not null,
  parent_checkpoint_id text,
  type text,
  checkpoint jsonb not null,
  metadata jsonb not null default '{}'::jsonb,
  constraint checkpoints_pkey PRIMARY KEY (thread_id, checkpoint_ns, checkpoint_id)
);

create table credentials (
  id text not null default gen_random_uuid(),
  user_id text not null,
  provider_id text not null,
  account_id text not null,
  password text,
  created_at timestamp with time zone not null default now(),
  updated_at timestamp with time zone not null default now(),
  constraint credentials_pkey PRIMARY KEY (id),
  constraint credentials_provider_id_account_id_key UNIQUE (provider_id, account_id),
  constraint credentials_user_id_fkey FOREIGN KEY (user_id) REFERENCES countersign.accounts(id),
  constraint credentials_user_id_provider_id_key UNIQUE (user_id, provider_id)
);

create table endpoint_states (
  channel text not null,
  url_hash text not null,
  paused_until timestamp with time zone,
  disabled boolean not null default false,
  constraint endpoint_states_pkey PRIMARY KEY (channel, url_hash)
);

create table events (
  request_id uuid not null,
  seq integer not null,
  xid xid8 not null default pg_current_xact_id(),
  body text not null,
  content text,
  constraint events_pkey PRIMARY KEY (request_id, seq)
);

create table grants (
  credential_id text not null,
  granted_by text not null,
  at timestamp with time zone not null,
  constraint grants_pkey PRIMARY KEY (credential_id, granted_by)
);

create table handled_mail (
  notice_id uuid not null,
  digest text not null,
  constraint handled_mail_notice_id_fkey FOREIGN KEY (notice_id) REFERENCES countersign.outbox(id) ON DELETE CASCADE,
  constraint handled_mail_pkey PRIMARY KEY (notice_id, digest)
);

create table mail_cursors (
  folder text not null,
  uid bigint not null,
  constraint mail_cursors_pkey PRIMARY KEY (folder)
);

create table migrations (
  format integer not null,
  at timestamp with time zone not null default now(),
  constraint migrations_pkey PRIMARY KEY (format)
);

create table operation_chains (
  id uuid not null,
  tenant text not null,
  kind text not null,
  target_id text not null,
  seq integer not null default 0,
  head text not null default ''::text,
  constraint operation_chains_kind_check CHECK ((kind = ANY (ARRAY['account'::text, 'key'::text, 'thread'::text]))),
  constraint operation_chains_pkey PRIMARY KEY (id)
);

create table origin (
  only_row boolean not null default true,
  place text not null default countersign.place(),
  server_started timestamp with time zone not null default pg_postmaster_start_time(),
  written_by xid not null default (pg_current_xact_id())::xid,
  files text,
  moves integer not null default 0,
  restored_at timestamp with time zone,
  restored_before timestamp with time zone,
  left_at timestamp with time zone,
  host_timeline text,
  constraint origin_only_row_check CHECK (only_row),
  constraint origin_pkey PRIMARY KEY (only_row)
);

create table outbox (
  id uuid not null default gen_random_uuid(),
  n bigint not null,
  request_id uuid not null,
  tenant text not null,
  channel text not null,
  seq integer not null,
  event text not null,
  version integer not null,
  recipient text,
  address text,
  occasion text,
  lane text not null default COALESCE(recipient, (request_id)::text),
  status text not null default 'queued'::text,
  cause text,
  attempts integer not null default 0,
  resends integer not null default 0,
  due_at timestamp with time zone default countersign.now(),
  lease uuid,
  message_key text,
  provider_id text,
  created_at timestamp with time zone not null default countersign.now(),
  sent_at timestamp with time zone,
  constraint outbox_pkey PRIMARY KEY (id),
  constraint outbox_status_check CHECK ((status = ANY (ARRAY['queued'::text, 'sent'::text, 'failed'::text, 'bounced'::text, 'skipped'::text]))),
  constraint queued_is_due CHECK (((status = 'queued'::text) = (due_at IS NOT NULL)))
);

create table password_tries (
  bucket text not null,
  tries integer not null,
  until timestamp with time zone not null,
  constraint password_tries_pkey PRIMARY KEY (bucket)
);

create table proposals (
  thread_id text not null,
  tenant text not null,
  caller text not null,
  key text,
  payload text,
  callback text,
  created_at timestamp with time zone not null,
  constraint proposals_pkey PRIMARY KEY (thread_id)
);

create table replicas (
  id uuid not null,
  abilities text[] not null,
  alive_until timestamp with time zone not null,
  constraint replicas_pkey PRIMARY KEY (id)
);

create table reply_tokens (
  hash text not null,
  notice_id uuid not null,
  spent boolean not null default false,
  constraint reply_tokens_notice_id_fkey FOREIGN KEY (notice_id) REFERENCES countersign.outbox(id) ON DELETE CASCADE,
  constraint reply_tokens_pkey PRIMARY KEY (hash)
);

create table request_index (
  id uuid not null,
  tenant text not null,
  thread_id text not null,
  created_at timestamp with time zone not null,
  expires_at timestamp with time zone not null,
  category text,
  counted_at timestamp with time zone,
  duration double precision,
  requester text not null,
  audience text[] not null,
  action text not null,
  rules text[] not null,
  labels text[] not null,
  search_text text not null,
  terms tsvector not null,
  constraint request_index_pkey PRIMARY KEY (id)
);

create table request_index_queue (
  request_id uuid not null
);

create table request_totals (
  tenant text not null,
  day timestamp with time zone not null,
  key bytea not null,
  requester text not null,
  audience text[] not null,
  action text not null,
  rules text[] not null,
  category text not null,
  duration double precision,
  request_count integer not null,
  constraint request_totals_pkey PRIMARY KEY (tenant, day, key)
);

create table requests (
  id uuid not null,
  tenant text not null,
  thread_id text not null,
  checkpoint_id text not null,
  turn integer not null,
  subject text,
  action text not null,
  tier text not null,
  requester text not null,
  version integer not null,
  status text not null,
  outcome text,
  seq integer not null,
  audience text[] not null,
  created_at timestamp with time zone not null,
  expires_at timestamp with time zone not null,
  due_at timestamp with time zone,
  state text not null,
  title text,
  content text not null,
  decided_at timestamp with time zone,
  edited boolean not null,
  constraint outcome_needs_approval CHECK (((outcome IS NULL) OR (status = 'approved'::text))),
  constraint requests_outcome_check CHECK ((outcome = ANY (ARRAY['executing'::text, 'succeeded'::text, 'partial'::text, 'failed'::text, 'unknown'::text]))),
  constraint requests_pkey PRIMARY KEY (id),
  constraint requests_status_check CHECK ((status = ANY (ARRAY['pending'::text, 'approved'::text, 'denied'::text, 'expired'::text, 'cancelled'::text])))
);

create table revocations (
  tenant text not null,
  user_id text not null,
  role text not null,
  at timestamp with time zone not null,
  constraint revocations_pkey PRIMARY KEY (tenant, user_id, role)
);

create table runs (
  thread_id text not null,
  id uuid not null,
  start_fence integer not null,
  end_fence integer not null default 2147483647,
  status text not null default 'running'::text,
  stream jsonb not null,
  metadata text,
  error text,
  created_at timestamp with time zone not null,
  ended_at timestamp with time zone,
  is_pruned boolean not null default false,
  constraint runs_pkey PRIMARY KEY (thread_id, end_fence),
  constraint runs_status_check CHECK ((status = ANY (ARRAY['running'::text, 'interrupted'::text, 'success'::text, 'error'::text, 'cancelled'::text])))
);

create table seal_head (
  only_row boolean not null default true,
  number integer not null default 0,
  hash bytea not null default '\x'::bytea,
  token bytea not null default '\x'::bytea,
  sealed_below xid8 not null default '0'::xid8,
  moves integer not null default 0,
  constraint seal_head_only_row_check CHECK (only_row),
  constraint seal_head_pkey PRIMARY KEY (only_row)
);

create table sealed (
  request_id uuid not null,
  first integer not null,
  last integer not null,
  seal integer not null,
  mark bytea not null,
  constraint sealed_pkey PRIMARY KEY (request_id, last)
);

create table seals (
  number integer not null,
  at timestamp with time zone not null,
  key text not null,
  adopts boolean not null,
  link bytea not null,
  hash bytea not null,
  mac bytea not null,
  constraint seals_pkey PRIMARY KEY (number)
);

create table served_interrupts (
  thread_id text not null,
  user_id text not null,
  interrupt_id text,
  is_ambiguous boolean not null default false,
  resume_served_at timestamp with time zone,
  is_read boolean not null default false,
  resume_digest text,
  resume_run_id text,
  constraint served_interrupts_pkey PRIMARY KEY (thread_id, user_id)
);

create table session_secret (
  only_row boolean not null default true,
  secret text not null,
  constraint session_secret_only_row_check CHECK (only_row),
  constraint session_secret_pkey PRIMARY KEY (only_row)
);

create table sessions (
  id text not null,
  user_id text not null,
  token text not null,
  ip_address text,
  user_agent text,
  expires_at timestamp with time zone not null,
  created_at timestamp with time zone not null,
  updated_at timestamp with time zone not null,
  token_hash text,
  via_provider boolean not null default false,
  constraint sessions_pkey PRIMARY KEY (id),
  constraint sessions_token_hash_key UNIQUE (token_hash),
  constraint sessions_token_key UNIQUE (token),
  constraint sessions_user_id_fkey FOREIGN KEY (user_id) REFERENCES countersign.accounts(id)
);

create table spends (
  request_id uuid not null,
  tenant text not null,
  key bytea not null,
  amount numeric not null,
  at timestamp with time zone not null
);

create table store_items (
  tenant text not null,
  owner text not null,
  namespace text[] not null,
  key text not null,
  value text not null,
  fields jsonb not null,
  subjects text[] not null,
  created_at timestamp with time zone not null,
  updated_at timestamp with time zone not null,
  constraint store_items_pkey PRIMARY KEY (tenant, owner, namespace, key)
);

create table stream_batches (
  thread_id text not null,
  fence integer not null,
  last_index integer not null,
  body text not null,
  constraint stream_batches_pkey PRIMARY KEY (thread_id, fence, last_index)
);

create table thread_metadata (
  tenant text not null,
  id text not null,
  owner text not null,
  metadata jsonb not null,
  created_at timestamp with time zone not null,
  constraint thread_metadata_pkey PRIMARY KEY (tenant, id)
);

create table threads (
  id text not null,
  tenant text not null,
  graph text not null,
  subject text,
  starter text not null,
  status text not null,
  fence integer not null default 0,
  woken boolean not null default false,
  due_at timestamp with time zone,
  takes integer not null default 0,
  turn integer not null default 0,
  head text,
  needs text[] not null,
  input text,
  state text not null,
  created_at timestamp with time zone not null,
  reserved_slots integer,
  reserved_fence integer,
  crash_count integer not null default 0,
  has_secrets boolean not null default false,
  stream jsonb,
  constraint running_is_due CHECK (((status = 'running'::text) = (due_at IS NOT NULL))),
  constraint threads_pkey PRIMARY KEY (id),
  constraint threads_status_check CHECK ((status = ANY (ARRAY['running'::text, 'waiting'::text, 'done'::text, 'failed'::text, 'cancelled'::text])))
);

create table versions (
  request_id uuid not null,
  version integer not null,
  digest text not null,
  body text not null,
  constraint versions_pkey PRIMARY KEY (request_id, version)
);

create view request_rows (
  id uuid,
  tenant text,
  thread_id text,
  checkpoint_id text,
  turn integer,
  subject text,
  action text,
  tier text,
  requester text,
  version integer,
  status text,
  outcome text,
  seq integer,
  audience text[],
  created_at timestamp with time zone,
  expires_at timestamp with time zone,
  due_at timestamp with time zone,
  state text,
  title text,
  content text,
  decided_at timestamp with time zone,
  edited boolean,
  digest text,
  body text
);
