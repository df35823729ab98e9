// See nodes/domain/thread-id.ts for how a thread is stored when two tenants use one id.
export const threadIds = /* sql */ `
create index threads_scoped on {schema}.threads (split_part(id, '/', 1)) where strpos(id, '/') > 0;

-- The id under which a tenant's thread is stored, or null if the tenant has no thread with that id.
create function {schema}.find_thread_id(thread_tenant text, public_id text) returns text language plpgsql stable as $$
declare
  stored record;
begin
  -- The tenant is compared here, so that the plan can only use the primary key.
  for stored in select id, tenant from {schema}.threads where id in (public_id, public_id || '/' || thread_tenant) loop
    if stored.tenant = thread_tenant and strpos(public_id, '/') = 0 then return stored.id; end if;
  end loop;
  return null;
end $$;
`;
