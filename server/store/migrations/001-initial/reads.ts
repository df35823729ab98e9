// The hot reads are functions, so that Postgres keeps their plans without named statements.
export const reads = /* sql */ `
create view {schema}.request_rows as
select r.*, v.digest, v.body
from {schema}.requests r
join {schema}.versions v on v.request_id = r.id and v.version = r.version;

create function {schema}.request_json(r {schema}.request_rows) returns json language sql stable as $$
  select json_build_object(
    'id', r.id, 'tenant', r.tenant, 'threadId', r.thread_id, 'subject', r.subject, 'action', r.action,
    'requester', r.requester, 'status', r.status, 'outcome', r.outcome, 'seq', r.seq, 'digest', r.digest,
    'state', r.state, 'content', r.content, 'current', r.body)
$$;

create function {schema}.thread_json(t {schema}.threads) returns json language sql stable as $$
  select json_build_object(
    'id', t.id, 'tenant', t.tenant, 'graph', t.graph, 'subject', t.subject, 'status', t.status, 'fence', t.fence,
    'turn', t.turn, 'head', t.head, 'needs', t.needs, 'state', t.state, 'createdAt', {schema}.to_ms(t.created_at))
$$;

create function {schema}.read_request(wanted uuid) returns json language plpgsql stable as $$
begin
  return (
    select json_build_object('request', {schema}.request_json(r), 'thread', {schema}.thread_json(t))
    from {schema}.request_rows r join {schema}.threads t on t.id = r.thread_id
    where r.id = wanted);
end $$;

-- A checkpoint with its values and writes. With no id, the namespace's latest.
create function {schema}.read_checkpoint(thread text, ns text, wanted text) returns json language plpgsql stable as $$
begin
  if wanted is null and ns = '' then
    select head into wanted from {schema}.threads where id = thread;
  elsif wanted is null then
    select checkpoint_id into wanted from {schema}.checkpoints
    where thread_id = thread and checkpoint_ns = ns order by (metadata->>'step')::integer desc limit 1;
  end if;
  return (
    select json_build_object(
      'id', c.checkpoint_id, 'parent', c.parent_checkpoint_id, 'checkpoint', c.checkpoint, 'metadata', c.metadata,
      'blobs', (
        select json_agg((
          select array[b.channel, b.type, encode(b.blob, 'base64')] from {schema}.checkpoint_blobs b
          where b.thread_id = thread and b.checkpoint_ns = ns and b.channel = v.key and b.version = v.value))
        from jsonb_each_text(c.checkpoint->'channel_versions') v),
      'writes', (
        select json_agg(array[w.task_id, w.channel, w.type, encode(w.blob, 'base64'), w.task_path, w.idx::text])
        from {schema}.checkpoint_writes w
        where w.thread_id = thread and w.checkpoint_ns = ns and w.checkpoint_id = wanted))
    from {schema}.checkpoints c
    where c.thread_id = thread and c.checkpoint_ns = ns and c.checkpoint_id = wanted);
end $$;

-- All that a run starts from: the calls that it can replay, those still open, and this turn's denials.
create function {schema}.read_thread(wanted text, with_input boolean) returns json language plpgsql stable as $$
begin
  return (
    select json_build_object(
      'thread', {schema}.thread_json(t),
      'input', case when with_input then t.input end,
      'checkpoint', {schema}.read_checkpoint(t.id, '', t.head),
      'requests', (
        select json_agg({schema}.request_json(r) order by r.id) from {schema}.request_rows r
        where r.thread_id = t.id
          and (r.checkpoint_id = t.head
            or coalesce(r.outcome, r.status) in ('pending', 'approved', 'executing', 'unknown')
            or (r.status = 'denied' and r.turn = t.turn))))
    from {schema}.threads t where t.id = wanted);
end $$;
`;
