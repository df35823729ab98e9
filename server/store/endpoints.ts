// The state of a notification channel's receiver, shared by all replicas.
import type { Queryable } from "./db.js";

interface Endpoint {
  channel: string;
  urlHash: string;
}

export async function readEndpointState(db: Queryable, { channel, urlHash }: Endpoint) {
  const [row] = await db.query<{ isDisabled: boolean; pauseMs: number }>(
    `select disabled as "isDisabled",
       coalesce({schema}.to_ms(paused_until) - {schema}.to_ms({schema}.now()), 0) as "pauseMs"
     from {schema}.endpoint_states where channel = $1 and url_hash = $2`,
    [channel, urlHash],
  );
  return row ?? { isDisabled: false, pauseMs: 0 };
}

/** Never shortens a pause. */
export const pauseEndpoint = (db: Queryable, { channel, urlHash }: Endpoint, pauseMs: number) =>
  db.query(
    `insert into {schema}.endpoint_states as e (channel, url_hash, paused_until)
     values ($1, $2, {schema}.now() + $3::float8 * interval '1 ms')
     on conflict (channel, url_hash) do update set paused_until = greatest(e.paused_until, excluded.paused_until)`,
    [channel, urlHash, pauseMs],
  );

export const setEndpointDisabled = (db: Queryable, { channel, urlHash }: Endpoint, isDisabled: boolean) =>
  db.query(
    `insert into {schema}.endpoint_states (channel, url_hash, disabled) values ($1, $2, $3)
     on conflict (channel, url_hash) do update set disabled = excluded.disabled`,
    [channel, urlHash, isDisabled],
  );
