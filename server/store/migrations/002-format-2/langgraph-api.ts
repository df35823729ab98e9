// The tables behind /langgraph.
export const langGraphApi = /* sql */ `
-- A thread's metadata, by its public id. Until the thread's first run, this row is all that exists of it.
create table {schema}.thread_metadata (
  tenant text not null,
  id text not null,
  owner text not null,
  metadata jsonb not null,
  created_at timestamptz not null,
  primary key (tenant, id)
);
create index thread_metadata_owner on {schema}.thread_metadata (tenant, owner);

-- What a user was served since their last resume of a thread. It binds a resume that has no interrupt id.
create table {schema}.served_interrupts (
  thread_id text not null,
  user_id text not null,
  interrupt_id text,
  -- More than one interrupt was served.
  is_ambiguous boolean not null default false,
  -- When a resume or its refusal served the interrupt, and whether the user has read the thread since.
  resume_served_at timestamptz,
  is_read boolean not null default false,
  resume_digest text,
  resume_run_id text,
  primary key (thread_id, user_id)
);

-- LangGraph's long-term store.
create table {schema}.store_items (
  tenant text not null,
  owner text not null,
  namespace text[] not null,
  key text not null,
  value text not null,
  -- The top-level scalars of value, for filters.
  fields jsonb not null,
  -- The subjects of the threads that wrote the item, for erasure.
  subjects text[] not null,
  created_at timestamptz not null,
  updated_at timestamptz not null,
  primary key (tenant, owner, namespace, key)
);
`;
