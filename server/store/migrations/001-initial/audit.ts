export const audit = /* sql */ `
create index events_written on {schema}.events (xid);

create table {schema}.seals (
  number integer primary key,
  at timestamptz not null,
  -- Names the key that made it. Empty where there was none.
  key text not null,
  -- It vouches for earlier seals that other keys made.
  adopts boolean not null,
  link bytea not null,
  hash bytea not null,
  mac bytea not null
);

-- A seal covers events first to last of each request in it.
create table {schema}.sealed (
  request_id uuid not null,
  first integer not null,
  last integer not null,
  seal integer not null,
  mark bytea not null,
  primary key (request_id, last)
);
create index sealed_by on {schema}.sealed (seal);

create table {schema}.seal_head (
  only_row boolean primary key default true check (only_row),
  number integer not null default 0,
  hash bytea not null default '',
  -- Takes the key to make, and is overwritten by the next seal. So nobody can turn the head back to an earlier one.
  token bytea not null default '',
  -- Every event of an earlier transaction is sealed. Transaction ids hold only until the data next moves.
  sealed_below xid8 not null default '0',
  moves integer not null default 0
);
insert into {schema}.seal_head default values;

-- Which copy of the data this is. A dump that is loaded, a recovery to a point in time and a failover each change it.
create function {schema}.place() returns text language plpgsql as $$
declare
  here text := concat_ws(' ',
    (select oid from pg_database where datname = current_database()), '{schema}.requests'::regclass::oid);
begin
  return concat_ws(' ', here,
    (select system_identifier from pg_control_system()), left(pg_walfile_name(pg_current_wal_lsn()), 8));
exception when insufficient_privilege or feature_not_supported or object_not_in_prerequisite_state then
  -- A host may withhold these. The service must still run there.
  return here;
end $$;

create table {schema}.origin (
  only_row boolean primary key default true check (only_row),
  place text not null default {schema}.place(),
  server_started timestamptz not null default pg_postmaster_start_time(),
  -- Differs from the row's own xmin once anyone but us has written the row, as loading a dump does.
  written_by xid not null default pg_current_xact_id()::xid,
  -- What tells the embedded database's files from a copy of them.
  files text,
  -- Rises with each place that the data has been in.
  moves integer not null default 0,
  restored_at timestamptz,
  restored_before timestamptz,
  -- The data has gone to another database, so nothing may run from this one.
  left_at timestamptz
);
insert into {schema}.origin default values;

-- When this database was last found to be a restored one. Every write asks, so the usual answer is two rows read.
create function {schema}.restored_at() returns timestamptz language plpgsql as $$
declare
  known record;
  here text;
  moved boolean;
begin
  select *, xmin into known from {schema}.origin where only_row;
  -- A database made with this one as its template has the same rows on the same server.
  if known.written_by = known.xmin and known.server_started = pg_postmaster_start_time()
    and split_part(known.place, ' ', 1)::oid = (select oid from pg_database where datname = current_database())
  then
    return known.restored_at;
  end if;
  select *, xmin into strict known from {schema}.origin where only_row for update;
  here := {schema}.place();
  -- One role may be told less of the place than another. Only what both were told is compared.
  moved := not known.written_by = known.xmin
    or not (starts_with(known.place || ' ', here || ' ') or starts_with(here, known.place || ' '));
  update {schema}.origin set
    place = case when moved or length(here) > length(place) then here else place end,
    server_started = default, written_by = default, moves = moves + moved::integer,
    restored_before = case when moved then restored_at else restored_before end,
    restored_at = case when moved then {schema}.now() else restored_at end
  where only_row returning restored_at into known;
  return known.restored_at;
end $$;
`;
