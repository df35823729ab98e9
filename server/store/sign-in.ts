// Sessions, their secret, and the counters that rate-limit passwords.
import type { Queryable } from "./db.js";

/** The prefix of every rate limit bucket of one address. */
export const getAddressBucket = (email: string) => `for ${email} `;

export const clearAttemptCounts = (db: Queryable, email: string) =>
  db.query("delete from {schema}.password_tries where starts_with(bucket, $1)", [getAddressBucket(email)]);

export async function findSession(db: Queryable, tokenHash: string) {
  const [session] = await db.query<{ userId: string; viaProvider: boolean }>(
    `select user_id as "userId", via_provider as "viaProvider" from {schema}.sessions
     where token_hash = $1 and expires_at > now()`,
    [tokenHash],
  );
  return session;
}

export const deleteSession = (db: Queryable, tokenHash: string) =>
  db.query("delete from {schema}.sessions where token_hash = $1", [tokenHash]);

/** Makes the session `issuedToken` usable. The row lock waits for a concurrent change of `passwordHash`. */
export async function activateSession(db: Queryable, issuedToken: string, tokenHash: string, passwordHash?: string) {
  const rows = await db.query(
    `update {schema}.sessions s set token_hash = $2, via_provider = $3::text is null
     where token = $1 and ($3::text is null or exists (
       select from {schema}.credentials c where c.user_id = s.user_id and c.password = $3 for share))
     returning id`,
    [issuedToken, tokenHash, passwordHash],
  );
  return rows.length > 0;
}

/** Returns the secret that signs cookies. The first `candidate` from any replica is kept. */
export async function getOrCreateSessionSecret(db: Queryable, candidate: string): Promise<string> {
  const [row] = await db.query<{ secret: string }>(
    `insert into {schema}.session_secret as s (secret) values ($1)
     on conflict (only_row) do update set secret = s.secret returning secret`,
    [candidate],
  );
  return row?.secret as string;
}

/** Counts an attempt in a fixed window. Returns the count and the window's remaining seconds. */
export async function incrementAttemptCount(db: Queryable, bucket: string, windowSeconds: number) {
  const [row] = await db.query<{ tries: number; left: number }>(
    `insert into {schema}.password_tries as t values ($1, 1, {schema}.now() + $2 * interval '1 s')
     on conflict (bucket) do update set
       tries = case when t.until > {schema}.now() then t.tries + 1 else 1 end,
       until = case when t.until > {schema}.now() then t.until else excluded.until end
     returning tries, ceil(extract(epoch from until - {schema}.now()))::integer as left`,
    [bucket, windowSeconds],
  );
  return row as NonNullable<typeof row>;
}

export const decrementAttemptCount = (db: Queryable, bucket: string) =>
  db.query("update {schema}.password_tries set tries = tries - 1 where bucket = $1 and tries > 0", [bucket]);

/** Skips rows that another replica has locked. */
export const deleteExpiredRows = (db: Queryable) =>
  db.script(`
    delete from {schema}.password_tries where bucket in
      (select bucket from {schema}.password_tries where until < {schema}.now() for update skip locked);
    delete from {schema}.sessions where id in
      (select id from {schema}.sessions where expires_at < now() for update skip locked)`);
