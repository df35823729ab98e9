// The single-use links with which a person sets their password. Only a token's hash is stored.
import type { Queryable } from "./db.js";

/** A link is a row of `credentials`, so disabling or deleting the account deletes it. No provider's id has a space. */
const LINK_PROVIDER = "password link";

/** How long a link is valid after its event, by the event's type. */
export const LINK_LIFETIME_HOURS: Record<string, number> = { "account.invited": 72, "account.reset_requested": 1 };

/** Replaces the account's link. Returns false if the account is disabled, or is not in `tenant`. */
export async function storePasswordLink(
  db: Queryable,
  link: { id: string; tenant: string; tokenHash: string; expiresAt: number },
) {
  // `updated_at` holds the expiry.
  const rows = await db.query(
    `insert into {schema}.credentials (user_id, provider_id, account_id, updated_at)
     select id, $2, $3, {schema}.from_ms($4) from {schema}.accounts
     where id = $1 and tenant = $5 and not disabled for share
     on conflict (user_id, provider_id) do update set account_id = excluded.account_id, updated_at = excluded.updated_at
     returning id`,
    [link.id, LINK_PROVIDER, link.tokenHash, link.expiresAt, link.tenant],
  );
  return rows.length > 0;
}

/** Returns the id of the account that an unexpired link belongs to. */
export async function findPasswordLink(db: Queryable, tokenHash: string) {
  const [link] = await db.query<{ id: string }>(
    `select user_id as id from {schema}.credentials
     where provider_id = $1 and account_id = $2 and updated_at > {schema}.now()`,
    [LINK_PROVIDER, tokenHash],
  );
  return link?.id;
}

export const deletePasswordLink = (db: Queryable, id: string) =>
  db.query("delete from {schema}.credentials where user_id = $1 and provider_id = $2", [id, LINK_PROVIDER]);
