import {
  type AccessHistory,
  type ChangeContext,
  recordChange,
  recordGrant,
  recordRevocations,
  selectAccessHistory,
} from "./access.js";
import { defineBatchedRead } from "./batched-read.js";
import type { Queryable } from "./db.js";

/** What a key may propose. */
export interface KeyLimits {
  /** Default: every open action. */
  actions?: string[];
  perMinute?: number;
  maxPending?: number;
}

export interface ApiKey {
  id: string;
  /** The user id in rulings and in the audit log, so a replacement key keeps the name. */
  name: string;
  tenant: string;
  roles: string[];
  email: string | null;
  /** The id of the key's owner, or null if the key is its own user. */
  owner: string | null;
  ownerDisabled: boolean;
  limits: KeyLimits | null;
  createdAt: Date;
  lastUsedAt: Date | null;
  revokedAt: Date | null;
}

export type ActiveKey = ApiKey & AccessHistory & { hash: string };

const COLUMNS = `k.id, k.name, k.tenant, k.roles, k.email, k.owner, a.disabled is true as "ownerDisabled", k.limits,
  k.created_at as "createdAt", k.last_used_at as "lastUsedAt", k.revoked_at as "revokedAt"`;

// The join is per tenant, so that no admin can disable another tenant's keys by creating an account.
const TABLES = "{schema}.api_keys k left join {schema}.accounts a on a.id = k.owner and a.tenant = k.tenant";

const selectKeys = (db: Queryable, where: string, values: unknown[]) =>
  db.query<ApiKey>(`select ${COLUMNS} from ${TABLES} where ${where} order by k.created_at`, values);

/** Keys that are not revoked and whose owner is not disabled, newest first. */
const selectActiveKeys = (db: Queryable, where: string, values: unknown[]) =>
  db.query<ActiveKey>(
    `select ${COLUMNS}, k.hash, ${selectAccessHistory("k.id, a.id", "k.tenant", "k.name")} from ${TABLES}
     where ${where} and k.revoked_at is null and a.disabled is not true order by k.created_at desc`,
    values,
  );

/** A key's hash, or its name in `tenant`. With no `tenant`, all tenants are searched. */
interface KeyLookup {
  hash?: string;
  name?: string;
  tenant?: string;
}

const matchesLookup = (key: ActiveKey, { hash, name, tenant = key.tenant }: KeyLookup) =>
  key.hash === hash || (key.name === name && key.tenant === tenant);

const findKeys = defineBatchedRead(async (db: Queryable, lookups: readonly KeyLookup[]) => {
  // Postgres rejects a NUL, which would fail the whole batch.
  const byName = lookups.filter(({ name, tenant }) => name !== undefined && !`${name}${tenant}`.includes("\0"));
  const tenants = byName.map(({ tenant }) => tenant);
  const keys = await selectActiveKeys(
    db,
    "(k.hash = any($1) or k.name = any($2) and ($3::text[] is null or k.tenant = any($3)))",
    [
      lookups.flatMap(({ hash }) => hash ?? []),
      byName.map(({ name }) => name),
      tenants.includes(undefined) ? null : tenants,
    ],
  );
  return lookups.map((lookup) => keys.filter((key) => matchesLookup(key, lookup)));
});

export const findKeysByHash = (db: Queryable, hash: string) => findKeys(db, { hash });

/** Searches `tenant`, or all tenants. */
export const findKeysByName = (db: Queryable, name: string, tenant?: string) => findKeys(db, { name, tenant });

export const listActiveKeys = (db: Queryable, tenant: string) => selectActiveKeys(db, "k.tenant = $1", [tenant]);

/** Lists the keys of `tenant`, or of all tenants. */
export const listKeys = (db: Queryable, tenant?: string) =>
  selectKeys(db, "$1::text is null or k.tenant = $1", [tenant]);

export const listOwnedKeys = (db: Queryable, owner: string, tenant: string) =>
  selectKeys(db, "k.owner = $1 and k.tenant = $2 and k.revoked_at is null", [owner, tenant]);

const readKey = async (db: Queryable, id: string) => (await selectKeys(db, "k.id = $1", [id]))[0] as ApiKey;

export const recordKeyUse = (db: Queryable, id: string) =>
  db.query("update {schema}.api_keys set last_used_at = {schema}.now() where id = $1", [id]);

type NewKey = Pick<ApiKey, "id" | "name" | "tenant" | "roles" | "email" | "owner" | "limits">;

export async function insertKey(tx: Queryable, context: ChangeContext, key: NewKey, hash: string) {
  const { id, name, tenant, roles, email, owner, limits } = key;
  const [row] = await tx.query<{ hasAccount: boolean }>(
    `insert into {schema}.api_keys (id, hash, name, tenant, roles, email, owner, limits)
     values ($1, $2, $3, $4, $5, $6, $7, $8::json)
     returning exists (select from {schema}.accounts a where a.id = $7 and a.tenant = $4) as "hasAccount"`,
    [id, hash, name, tenant, roles, email, owner, limits && JSON.stringify(limits)],
  );
  await recordGrant(tx, id, context);
  // An operator who provisions a person's first access sends no notification.
  const recipient = context.user || row?.hasAccount ? owner : undefined;
  const facts = { name, roles, owner, limits };
  await recordChange(tx, context, { type: "key.created", tenant, targetId: id, facts, recipient });
  return readKey(tx, id);
}

/** Idempotent. Returns undefined if `tenant` has no key `id`. */
export async function revokeKey(tx: Queryable, context: ChangeContext, id: string, tenant?: string) {
  // Locks all keys of the name, so that of two concurrent revocations the second sees that none is left.
  const lockedKeys = await tx.query(
    `select from {schema}.api_keys
     where (tenant, name) = (select tenant, name from {schema}.api_keys where id = $1)
       and ($2::text is null or tenant = $2)
     order by id for no key update`,
    [id, tenant],
  );
  if (!lockedKeys.length) return undefined;
  const key = await readKey(tx, id);
  if (key.revokedAt) return key;

  await tx.query("update {schema}.api_keys set revoked_at = now() where id = $1", [id]);
  const { name, roles, owner } = key;
  const remaining = await findKeysByName(tx, name, key.tenant);
  const lostRoles = roles.filter((role) => !remaining.some((other) => other.roles.includes(role)));
  await recordRevocations(tx, key.tenant, [name], remaining.length ? lostRoles : undefined);
  const facts = { name, roles, owner };
  await recordChange(tx, context, { type: "key.revoked", tenant: key.tenant, targetId: id, facts, recipient: owner });
  return readKey(tx, id);
}

/** Removes `roles` from the keys of `account`. `agent` is kept, since removing it would let a key decide. */
export async function removeOwnedKeyRoles(
  tx: Queryable,
  context: ChangeContext,
  { id: owner, tenant }: { id: string; tenant: string },
  roles: string[],
) {
  // The same locks, in the same order, as `revokeKey`.
  await tx.query(
    `select from {schema}.api_keys where tenant = $2
       and name in (select name from {schema}.api_keys where owner = $1 and tenant = $2) order by id for no key update`,
    [owner, tenant],
  );
  for (const { id, name, roles: previousRoles } of await listOwnedKeys(tx, owner, tenant)) {
    const removedRoles = previousRoles.filter((role) => role !== "agent" && roles.includes(role));
    if (!removedRoles.length) continue;
    const facts = { name, roles: previousRoles.filter((role) => !removedRoles.includes(role)), removedRoles, owner };
    await tx.query("update {schema}.api_keys set roles = $2 where id = $1", [id, facts.roles]);
    await recordRevocations(tx, tenant, [name], removedRoles);
    await recordChange(tx, context, { type: "key.updated", tenant, targetId: id, facts });
  }
}
