import type { AccountView } from "../common/schemas/accounts.js";
import {
  type AccessHistory,
  type ChangeContext,
  recordChange,
  recordGrant,
  recordRevocations,
  selectAccessHistory,
} from "./access.js";
import type { Queryable } from "./db.js";
import { listOwnedKeys, removeOwnedKeyRoles, revokeKey } from "./keys.js";
import { deletePasswordLink, findPasswordLink } from "./password-links.js";
import { clearAttemptCounts } from "./sign-in.js";

/** better-auth's name for the provider of passwords. */
export const PASSWORD_PROVIDER = "credential";

async function selectAccounts(db: Queryable, where: string, values: unknown[]): Promise<AccountView[]> {
  const rows = await db.query<Omit<AccountView, "createdAt"> & { createdAt: Date }>(
    `select id, email, name, roles, tenant, disabled, version, must_change_password as "mustChangePassword",
       exists (select from {schema}.credentials c where c.user_id = a.id and c.password is not null) as "hasPassword",
       created_at as "createdAt"
     from {schema}.accounts a where ${where} order by id`,
    values,
  );
  return rows.map((row) => ({ ...row, createdAt: row.createdAt.toISOString() }));
}

const readAccount = async (db: Queryable, id: string) => (await selectAccounts(db, "id = $1", [id]))[0] as AccountView;

/** Locks an account until the transaction ends. Returns undefined if `tenant` has no account `id`. */
export async function lockAccount(tx: Queryable, id: string, tenant?: string) {
  const sql = "select from {schema}.accounts where id = $1 and ($2::text is null or tenant = $2) for update";
  return (await tx.query(sql, [id, tenant])).length ? readAccount(tx, id) : undefined;
}

/** Lists the accounts of `tenant`, or of all tenants. */
export const listAccounts = (db: Queryable, tenant?: string) =>
  selectAccounts(db, "$1::text is null or tenant = $1", [tenant ?? null]);

type NewAccount = Pick<AccountView, "email" | "name" | "tenant" | "roles">;

export type ActiveAccount = NewAccount & Pick<AccountView, "id" | "mustChangePassword"> & AccessHistory;

const selectActiveAccounts = (db: Queryable, where: string, values: unknown[]) =>
  db.query<ActiveAccount>(
    `select id, email, name, roles, tenant, must_change_password as "mustChangePassword",
       ${selectAccessHistory("a.id", "a.tenant", "a.id")}
     from {schema}.accounts a where ${where} and not disabled order by id`,
    values,
  );

export const findActiveAccount = async (db: Queryable, id: string) =>
  (await selectActiveAccounts(db, "id = $1", [id])).at(0);

export const listAccountsWithRole = (db: Queryable, role: string, tenant: string) =>
  selectActiveAccounts(db, "tenant = $1 and $2 = any(roles)", [tenant, role]);

export async function readPasswordHash(db: Queryable, id: string) {
  const sql = "select password from {schema}.credentials where user_id = $1 and provider_id = $2";
  return (await db.query<{ password: string }>(sql, [id, PASSWORD_PROVIDER]))[0]?.password;
}

const deleteSessions = (tx: Queryable, id: string) =>
  tx.query("delete from {schema}.sessions where user_id = $1", [id]);

/** Ends the account's sessions and link, and clears its rate limits. A password that another user chose must be changed. */
async function storePassword(tx: Queryable, { user }: ChangeContext, id: string, hash: string) {
  await tx.query(
    `with account as (update {schema}.accounts set must_change_password = $4 where id = $1)
     insert into {schema}.credentials (user_id, account_id, provider_id, password) values ($1, $1, $2, $3)
     on conflict (user_id, provider_id) do update set password = excluded.password, updated_at = now()`,
    [id, PASSWORD_PROVIDER, hash, user !== undefined && user.id !== id],
  );
  await deleteSessions(tx, id);
  await deletePasswordLink(tx, id);
  await clearAttemptCounts(tx, id);
}

/** Returns undefined if the email address is already in use. */
export async function insertAccount(tx: Queryable, context: ChangeContext, account: NewAccount, passwordHash?: string) {
  const { email, name, tenant, roles } = account;
  const inserted = await tx.query(
    `insert into {schema}.accounts (id, email, name, tenant, roles) values ($1, $1, $2, $3, $4)
     on conflict do nothing returning id`,
    [email, name, tenant, roles],
  );
  if (!inserted.length) return undefined;
  if (passwordHash) await storePassword(tx, context, email, passwordHash);
  await recordGrant(tx, email, context);
  // An operator who provisions a person's first access sends no notification.
  const recipient = context.user && email;
  const facts = { roles, passwordSet: Boolean(passwordHash) };
  await recordChange(tx, context, { type: "account.created", tenant, targetId: email, facts, recipient });
  return readAccount(tx, email);
}

type AccountChange = Partial<Pick<AccountView, "name" | "roles" | "disabled">> & { passwordHash?: string };

/** Ends the account's sessions, unlinks its providers, and voids its and its keys' votes. */
async function revokeAccess(tx: Queryable, { id, tenant }: AccountView) {
  await deleteSessions(tx, id);
  await tx.query("delete from {schema}.credentials where user_id = $1 and password is null", [id]);
  const keys = await listOwnedKeys(tx, id, tenant);
  await recordRevocations(tx, tenant, [id, ...keys.map(({ name }) => name)]);
}

/** Applies `change` to an account from `lockAccount`. A change of nothing is not recorded. */
export async function updateAccount(
  tx: Queryable,
  context: ChangeContext,
  account: AccountView,
  change: AccountChange,
) {
  const { id, tenant } = account;
  const { name = account.name, roles = account.roles, disabled = account.disabled, passwordHash } = change;
  const addedRoles = roles.filter((role) => !account.roles.includes(role));
  const removedRoles = account.roles.filter((role) => !roles.includes(role));
  const changed = Object.entries({
    name: name !== account.name,
    roles: addedRoles.length + removedRoles.length > 0,
    disabled: disabled !== account.disabled,
    password: passwordHash !== undefined,
  }).flatMap(([field, isChanged]) => (isChanged ? field : []));
  if (!changed.length) return account;

  await tx.query(
    `update {schema}.accounts set name = $2, roles = $3, disabled = $4, version = version + 1, updated_at = now()
     where id = $1`,
    [id, name, roles, disabled],
  );
  if (passwordHash) await storePassword(tx, context, id, passwordHash);
  if (disabled && !account.disabled) await revokeAccess(tx, account);
  if (removedRoles.length) {
    await recordRevocations(tx, tenant, [id], removedRoles);
    await removeOwnedKeyRoles(tx, context, account, removedRoles);
  }
  // The role `agent` takes the permission to decide away, so adding it revokes and removing it grants.
  if (addedRoles.includes("agent")) await recordRevocations(tx, tenant, [id]);
  const isGrant =
    passwordHash || addedRoles.length || removedRoles.includes("agent") || (account.disabled && !disabled);
  if (isGrant) await recordGrant(tx, id, context);
  const facts = { changed, roles, addedRoles, removedRoles, disabled };
  await recordChange(tx, context, { type: "account.updated", tenant, targetId: id, facts, recipient: id });
  return readAccount(tx, id);
}

/** Replaces a user's own password, unless it is no longer `previousHash`. Returns whether it was replaced. */
export async function replacePassword(
  tx: Queryable,
  context: ChangeContext,
  { id, previousHash, hash }: { id: string; previousHash: string; hash: string },
) {
  const account = await lockAccount(tx, id);
  if (!account || (await readPasswordHash(tx, id)) !== previousHash) return false;
  await storePassword(tx, context, id, hash);
  const { tenant } = account;
  await recordChange(tx, context, { type: "account.password_changed", tenant, targetId: id, recipient: id });
  return true;
}

/** Sets the password of the account that a link belongs to. Returns false if the link is not valid. */
export async function redeemPasswordLink(tx: Queryable, context: ChangeContext, tokenHash: string, hash: string) {
  const id = await findPasswordLink(tx, tokenHash);
  const account = id && (await lockAccount(tx, id));
  // Read again under the lock, so that concurrent uses of a link set one password.
  if (!account || account.disabled || !(await findPasswordLink(tx, tokenHash))) return false;
  const ownContext = { ...context, user: { id, roles: account.roles } };
  await storePassword(tx, ownContext, id, hash);
  const { tenant } = account;
  await recordChange(tx, ownContext, { type: "account.password_changed", tenant, targetId: id, recipient: id });
  return true;
}

/** Links a provider's subject to an active account, unless either is already linked at that provider. */
export async function linkProvider(
  tx: Queryable,
  context: ChangeContext,
  { id, provider, subject }: { id: string; provider: string; subject: string },
) {
  const account = await lockAccount(tx, id);
  if (!account || account.disabled) return;
  const inserted = await tx.query(
    `insert into {schema}.credentials (user_id, provider_id, account_id) values ($1, $2, $3)
     on conflict do nothing returning id`,
    [id, provider, subject],
  );
  if (!inserted.length) return;
  const { tenant, roles } = account;
  const change = { tenant, targetId: id, facts: { provider, subject }, recipient: id };
  await recordChange(tx, { ...context, user: { id, roles } }, { type: "account.linked", ...change });
}

/** Deletes an account from `lockAccount` and revokes its keys. Its audit events and revocations stay. */
export async function deleteAccount(tx: Queryable, context: ChangeContext, account: AccountView) {
  const { id, tenant } = account;
  await revokeAccess(tx, account);
  for (const key of await listOwnedKeys(tx, id, tenant)) await revokeKey(tx, context, key.id);
  await tx.query("delete from {schema}.credentials where user_id = $1", [id]);
  await tx.query("delete from {schema}.grants where credential_id = $1", [id]);
  await tx.query("delete from {schema}.accounts where id = $1", [id]);
  await recordChange(tx, context, { type: "account.released", tenant, targetId: id, recipient: id });
}
