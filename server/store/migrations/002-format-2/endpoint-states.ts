export const endpointStates = /* sql */ `
-- Set by a receiver's Retry-After or 410. A webhook whose URL changes gets a new row; other channels have an empty url_hash.
create table {schema}.endpoint_states (
  channel text not null,
  url_hash text not null,
  paused_until timestamptz,
  disabled boolean not null default false,
  primary key (channel, url_hash)
);
`;
