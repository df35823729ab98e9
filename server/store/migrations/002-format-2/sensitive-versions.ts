// Finds the versions that hold a sensitive value, those of format 1 included, without reading any other.
export const sensitiveVersions = /* sql */ `
create index versions_sensitive on {schema}.versions (request_id) where body like '%"sensitive":["%';

-- Lets a read of a thread skip the query for its secrets. It is never cleared.
alter table {schema}.threads add column has_secrets boolean not null default false;
update {schema}.threads set has_secrets = true where id in (
  select thread_id from {schema}.requests r join {schema}.versions v on v.request_id = r.id
  where v.body like '%"sensitive":["%');

create function {schema}.mark_thread_secrets() returns trigger language plpgsql as $$
begin
  update {schema}.threads set has_secrets = true
  where id = (select thread_id from {schema}.requests where id = new.request_id) and not has_secrets;
  return null;
end $$;
create trigger mark_thread_secrets after insert on {schema}.versions
for each row when (new.body like '%"sensitive":["%') execute function {schema}.mark_thread_secrets();
`;
