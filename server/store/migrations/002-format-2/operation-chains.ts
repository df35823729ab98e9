export const operationChains = /* sql */ `
-- The head of the hash chain of one account, key or thread. Its events are in the table events, with id as request_id.
create table {schema}.operation_chains (
  id uuid primary key,
  tenant text not null,
  kind text not null check (kind in ('account', 'key', 'thread')),
  target_id text not null,
  -- The number and hash of its last event.
  seq integer not null default 0,
  head text not null default ''
);
create index operation_chains_access on {schema}.operation_chains (tenant) where kind <> 'thread';
`;
