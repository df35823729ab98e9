export const accessControl = /* sql */ `
-- Key names are unique per tenant.
drop table {schema}.key_holders;

alter table {schema}.api_keys add column owner text, add column last_used_at timestamptz;
update {schema}.api_keys set owner = lower(email);
create index api_keys_owner on {schema}.api_keys (owner) where owner is not null;

alter table {schema}.accounts
  add column version integer not null default 1,
  add column must_change_password boolean not null default false;

-- Only token_hash authenticates. The column token holds the value that better-auth issued, which no browser gets.
alter table {schema}.sessions
  add column token_hash text unique,
  add column via_provider boolean not null default false;
update {schema}.sessions set token_hash = encode(sha256(convert_to(token, 'utf8')), 'hex'), token = gen_random_uuid();

-- The last time that a person granted access to an account or key, directly or through other admins.
create table {schema}.grants (
  credential_id text not null,
  granted_by text not null,
  at timestamptz not null,
  primary key (credential_id, granted_by)
);

-- The last time that a user lost a role. An empty role stands for all access.
create table {schema}.revocations (
  tenant text not null,
  user_id text not null,
  role text not null,
  at timestamptz not null,
  primary key (tenant, user_id, role)
);
insert into {schema}.revocations
  select tenant, id, '', {schema}.now() from {schema}.accounts where disabled
  union
  select k.tenant, k.name, '', {schema}.now() from {schema}.api_keys k
  left join {schema}.accounts a on a.id = k.owner and a.tenant = k.tenant
  group by k.tenant, k.name having bool_and(k.revoked_at is not null or a.disabled is true)
on conflict do nothing;
`;
