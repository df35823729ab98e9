export const restoreDetection = /* sql */ `
-- On Neon the Postgres timeline is always 1, and a restore changes the setting neon.timeline_id.
-- The column has no default, so adding it keeps the row's xmin.
alter table {schema}.origin add column host_timeline text;

create or replace function {schema}.restored_at() returns timestamptz language plpgsql as $$
declare
  known record;
  here text;
  timeline text := nullif(current_setting('neon.timeline_id', true), '');
  moved boolean;
begin
  select *, xmin into known from {schema}.origin where only_row;
  -- A database made with this one as its template has the same rows on the same server.
  if known.written_by = known.xmin and known.server_started = pg_postmaster_start_time()
    and split_part(known.place, ' ', 1)::oid = (select oid from pg_database where datname = current_database())
    and (timeline is null or timeline = known.host_timeline)
  then
    return known.restored_at;
  end if;
  select *, xmin into strict known from {schema}.origin where only_row for update;
  here := {schema}.place();
  -- Roles can differ in which parts of place() they may read. Only the common prefix is compared.
  moved := not known.written_by = known.xmin
    or not (starts_with(known.place || ' ', here || ' ') or starts_with(here, known.place || ' '))
    or coalesce(timeline <> known.host_timeline, false);
  update {schema}.origin set
    place = case when moved or length(here) > length(place) then here else place end,
    host_timeline = coalesce(timeline, host_timeline),
    server_started = default, written_by = default, moves = moves + moved::integer,
    restored_before = case when moved then restored_at else restored_before end,
    restored_at = case when moved then {schema}.now() else restored_at end
  where only_row returning restored_at into known;
  return known.restored_at;
end $$;

-- Records a restore if the database lacks an event whose commit it acknowledged to the calling replica.
-- known_restored_at is what that commit reported: a later value means that the restore is already recorded.
create function {schema}.detect_rollback(request uuid, event_seq integer, known_restored_at float8)
returns void language plpgsql set enable_seqscan = off as $$
begin
  if request is null or exists (select from {schema}.requests where id = request and seq >= event_seq) then
    return;
  end if;
  perform {schema}.restored_at();
  update {schema}.origin set
    written_by = default, moves = moves + 1, restored_before = restored_at, restored_at = {schema}.now()
  where only_row and coalesce({schema}.to_ms(restored_at), 0) <= known_restored_at;
end $$;
`;
