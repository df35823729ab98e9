export const outbox = /* sql */ `
-- What someone outside must hear of. A row is stored with its event, for each channel that wants it.
-- Mail's first row has no recipient, and is replaced by one for each person.
create table {schema}.outbox (
  id uuid primary key default gen_random_uuid(),
  n bigint generated always as identity,
  request_id uuid not null,
  tenant text not null,
  channel text not null,
  seq integer not null,
  event text not null,
  version integer not null,
  recipient text,
  address text,
  -- A person is told once of each occasion, such as a version or a reminder.
  occasion text,
  -- Rows of one lane are taken together.
  lane text not null generated always as (coalesce(recipient, request_id::text)) stored,
  status text not null default 'queued' check (status in ('queued', 'sent', 'failed', 'bounced', 'skipped')),
  cause text,
  attempts integer not null default 0,
  resends integer not null default 0,
  -- While a replica holds the lease, this is when the lease ends.
  due_at timestamptz default {schema}.now(),
  lease uuid,
  -- Names the message that carried it, so that a bounce or a reply finds it.
  message_key text,
  provider_id text,
  created_at timestamptz not null default {schema}.now(),
  sent_at timestamptz,
  constraint queued_is_due check ((status = 'queued') = (due_at is not null))
);
create unique index outbox_once on {schema}.outbox (request_id, recipient, occasion);
create index outbox_due on {schema}.outbox (channel, due_at) where due_at is not null;
create index outbox_lane on {schema}.outbox (channel, lane, n) where due_at is not null;
create index outbox_leased on {schema}.outbox (lease) where lease is not null;
create index outbox_message on {schema}.outbox (message_key) where message_key is not null;
create index outbox_failed on {schema}.outbox (tenant, n) where status in ('failed', 'bounced');
create index outbox_log on {schema}.outbox (tenant, n);

-- Only the hash is kept. Each try at sending makes a new token, and the earlier ones may have arrived too.
create table {schema}.reply_tokens (
  hash text primary key,
  notice_id uuid not null references {schema}.outbox on delete cascade,
  spent boolean not null default false
);
create index reply_tokens_notice on {schema}.reply_tokens (notice_id);

create table {schema}.handled_mail (
  notice_id uuid not null references {schema}.outbox on delete cascade,
  digest text not null,
  primary key (notice_id, digest)
);

-- How far each IMAP folder has been read. A UID means something only with its UIDVALIDITY, which is in the name.
create table {schema}.mail_cursors (
  folder text primary key,
  uid bigint not null
);
`;
