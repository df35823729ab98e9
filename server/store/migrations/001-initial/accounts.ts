/** `accounts`, `credentials` and `sessions` are better-auth's `user`, `account` and `session`. */
export const accounts = `
create table {schema}.accounts (
  id text primary key,
  email text not null unique constraint email_is_the_id check (email = id),
  email_verified boolean not null default true,
  name text not null,
  image text,
  tenant text not null,
  roles text[] not null,
  disabled boolean not null default false,
  created_at timestamptz not null default now(),
  updated_at timestamptz not null default now()
);
create index accounts_tenant on {schema}.accounts (tenant);

create table {schema}.credentials (
  id text primary key default gen_random_uuid(),
  user_id text not null references {schema}.accounts,
  provider_id text not null,
  account_id text not null,
  password text,
  created_at timestamptz not null default now(),
  updated_at timestamptz not null default now(),
  unique (provider_id, account_id),
  -- An address that a provider gives to someone new does not bring the old holder's account with it.
  unique (user_id, provider_id)
);

create table {schema}.sessions (
  id text primary key,
  user_id text not null references {schema}.accounts,
  token text not null unique,
  ip_address text,
  user_agent text,
  expires_at timestamptz not null,
  created_at timestamptz not null,
  updated_at timestamptz not null
);
create index sessions_user on {schema}.sessions (user_id);
create index sessions_expiry on {schema}.sessions (expires_at);

create table {schema}.password_tries (
  bucket text primary key,
  tries integer not null,
  until timestamptz not null
);
create index password_tries_expiry on {schema}.password_tries (until);

create table {schema}.session_secret (
  only_row boolean primary key default true check (only_row),
  secret text not null
);

-- A key's name is a user id, so it belongs to one tenant for good.
create table {schema}.key_holders (
  name text primary key,
  tenant text not null
);
`;
