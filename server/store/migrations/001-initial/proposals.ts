export const proposals = /* sql */ `
-- A call from an agent elsewhere. Its row comes just before its thread, so that calls made at once count each other.
create table {schema}.proposals (
  thread_id text primary key,
  tenant text not null,
  caller text not null,
  -- Digests of what makes two sendings one call, and of all that the first one held.
  key text,
  payload text,
  callback text,
  created_at timestamptz not null
);
create unique index proposals_key on {schema}.proposals (tenant, caller, key) where key is not null;
create index proposals_caller on {schema}.proposals (tenant, caller, created_at);
create index proposals_age on {schema}.proposals (created_at);

create table {schema}.callers (
  tenant text,
  caller text,
  -- How much of a minute's allowance was spent at that time. It drains evenly.
  spent float8 not null,
  spent_at timestamptz not null,
  -- Never less than its pending requests, which are counted only when this reaches the cap.
  pending_at_most integer not null,
  -- It was found at its cap, and is not counted again until then: the more there is to count, the later.
  full_until timestamptz not null default '-infinity',
  primary key (tenant, caller)
);

create function {schema}.admit(p jsonb) returns json language plpgsql as $$
declare
  c {schema}.callers;
  known {schema}.proposals;
  at timestamptz := {schema}.now();
  rate float8 := p->>'perMinute';
  cap bigint := p->>'maxPending';
  verdict text := 'admitted';
begin
  -- The thread's own commit follows, and makes this one durable. Until then nothing has been acknowledged.
  perform set_config('synchronous_commit', 'off', true);
  insert into {schema}.callers as old values (p->>'tenant', p->>'caller', 0, at, 0)
  on conflict (tenant, caller) do update set spent = old.spent returning * into c;

  select * into known from {schema}.proposals where tenant = c.tenant and caller = c.caller and key = p->>'key';
  if found and known.thread_id is distinct from p->>'replacing' then
    return json_build_object('verdict', 'known', 'threadId', known.thread_id, 'payload', known.payload);
  end if;

  c.spent := greatest(0, c.spent - greatest(0, date_part('epoch', at - c.spent_at)) * rate / 60) + 1;
  if c.spent > rate then
    return json_build_object('verdict', 'too_fast', 'retryAfter', ceil((c.spent - rate) * 60 / rate));
  end if;
  if c.pending_at_most >= cap and {schema}.now() >= c.full_until then
    -- One statement, so that a call is counted once whether it is still on its way or has its request.
    select (
      select count(*) from {schema}.requests r join {schema}.proposals q using (thread_id)
      where r.tenant = c.tenant and r.status = 'pending' and r.requester = c.caller
    ) + (
      select count(*) from {schema}.proposals q left join {schema}.threads t on t.id = q.thread_id
      where q.tenant = c.tenant and q.caller = c.caller and q.created_at > at - interval '10 minutes'
        and coalesce(t.status = 'running', q.created_at > at - interval '1 minute')
        and not exists (select from {schema}.requests r where r.thread_id = q.thread_id)
    ) into c.pending_at_most;
    if c.pending_at_most >= cap then c.full_until := at + c.pending_at_most * interval '0.1 ms'; end if;
  end if;
  if c.pending_at_most >= cap then
    verdict := 'too_many';
  else
    c.pending_at_most := c.pending_at_most + 1;
    update {schema}.proposals set key = null, payload = null where thread_id = known.thread_id;
    insert into {schema}.proposals
    values (p->>'threadId', c.tenant, c.caller, p->>'key', p->>'payload', p->>'callback', at);
  end if;
  update {schema}.callers
  set spent = c.spent, spent_at = at, pending_at_most = c.pending_at_most, full_until = c.full_until
  where tenant = c.tenant and caller = c.caller;
  return json_build_object('verdict', verdict, 'threadId', p->>'threadId');
end $$;

create function {schema}.read_proposal(wanted text) returns json language plpgsql stable as $$
begin
  return (
    select json_build_object('thread', {schema}.thread_json(t), 'request', (
      select {schema}.request_json(r) from {schema}.request_rows r where r.thread_id = t.id order by r.id desc limit 1))
    from {schema}.threads t where t.id = wanted);
end $$;
`;
