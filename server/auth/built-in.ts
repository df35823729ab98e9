// The default `identity`: accounts, whose ids contain an @, and API keys, whose ids never do.
import { hash } from "node:crypto";
import type { User } from "../../nodes/domain/schemas.js";
import type { AccessHistory } from "../store/access.js";
import { type ActiveAccount, findActiveAccount, listAccountsWithRole } from "../store/accounts.js";
import type { Db, Queryable } from "../store/db.js";
import {
  type ActiveKey,
  findKeysByHash,
  findKeysByName,
  type KeyLimits,
  listActiveKeys,
  recordKeyUse,
} from "../store/keys.js";
import type { SessionDependencies, Sessions } from "./better-auth.js";
import type { Identity } from "./identity.js";

/** Each replica writes a key's `lastUsedAt` at most once in this interval. */
const LAST_USE_INTERVAL_MS = 60_000;

/** A secret has 256 random bits, so a fast hash is sufficient. */
export const hashKeySecret = (secret: string) => hash("sha256", secret);

/** The latest grant by each other person, oldest first, and the revocations. An empty list is omitted. */
function summarizeAccess(person: string, history: AccessHistory): Partial<AccessHistory> {
  const sorted = history.grants.filter(({ by }) => by !== person).toSorted((a, b) => a.at - b.at);
  const grants = [...new Map(sorted.map((grant) => [grant.by, grant])).values()];
  const { revocations } = history;
  return { ...(grants.length && { grants }), ...(revocations.length && { revocations }) };
}

export function toAccountUser(account: ActiveAccount): User {
  const { id, roles, tenant, email, name } = account;
  return { id, roles, tenant: tenant || undefined, email, name, ...summarizeAccess(id, account) };
}

/** The user identified by the active keys of one name in one tenant. */
function toKeyUser(keys: ActiveKey[]): (User & { limits?: KeyLimits }) | undefined {
  const [first] = keys;
  if (!first) return undefined;
  const person = keys.find((key) => key.owner)?.owner ?? undefined;
  const history = { grants: keys.flatMap((key) => key.grants), revocations: first.revocations };
  return {
    id: first.name,
    roles: [...new Set(keys.flatMap((key) => key.roles))],
    tenant: first.tenant || undefined,
    email: keys.find((key) => key.email)?.email ?? undefined,
    person,
    limits: first.limits ?? undefined,
    ...summarizeAccess(person ?? first.name, history),
  };
}

/** Never cached, so that the removal of a role takes effect immediately on every replica. */
export async function findBuiltInUser(db: Queryable, id: string, tenant?: string | null) {
  if (id.includes("@")) {
    const account = await findActiveAccount(db, id);
    return account && toAccountUser(account);
  }
  const keys = await findKeysByName(db, id, tenant === null ? "" : tenant);
  // With no `tenant`, a name that several tenants use resolves only in the default one.
  const isAmbiguous = new Set(keys.map((key) => key.tenant)).size > 1;
  return toKeyUser(isAmbiguous ? keys.filter((key) => !key.tenant) : keys);
}

export type SessionsLoader = () => Promise<Sessions>;

/** Imports better-auth on first use. A failure, such as a database outage, is not cached. */
export function createSessionsLoader(dependencies: SessionDependencies): SessionsLoader {
  let sessions: Promise<Sessions> | undefined;
  return () => {
    sessions ??= import("./better-auth.js")
      .then(({ openSessions }) => openSessions(dependencies))
      .catch((error) => {
        sessions = undefined;
        throw error;
      });
    return sessions;
  };
}

export function createBuiltInIdentity({ db, loadSessions }: { db: Db; loadSessions: SessionsLoader }): Identity {
  const useRecordedAt = new Map<string, number>();

  async function authenticateKey(authorization: string) {
    const [, secret] = /^\s*bearer\s+(\S+)\s*$/i.exec(authorization) ?? [];
    const keys = secret ? await findKeysByHash(db, hashKeySecret(secret)) : [];
    for (const { id } of keys) {
      if (performance.now() - (useRecordedAt.get(id) ?? -Infinity) < LAST_USE_INTERVAL_MS) continue;
      useRecordedAt.set(id, performance.now());
      // Best effort, so that keys still authenticate while the database is read-only.
      recordKeyUse(db, id).catch(() => {});
    }
    return toKeyUser(keys);
  }

  return {
    async authenticate({ headers }) {
      const authorization = headers.get("authorization") ?? "";
      // An invalid key never falls back to a cookie. Other schemes may be intended for a proxy.
      if (/^\s*bearer\b/i.test(authorization)) return authenticateKey(authorization);
      if (!headers.get("cookie")?.includes(`${db.schema}.session_token=`)) return undefined;
      const session = await (await loadSessions()).findSession(headers);
      const account = session && (await findActiveAccount(db, session.userId));
      if (!account) return undefined;
      // A provider's session was not opened with the password that another user knows.
      return { ...toAccountUser(account), mustChangePassword: account.mustChangePassword && !session.viaProvider };
    },
    find: (id, tenant) => findBuiltInUser(db, id, tenant),
    async members(role, tenant) {
      const keysByName = Map.groupBy(await listActiveKeys(db, tenant ?? ""), (key) => key.name);
      const keyUsers = [...keysByName.values()].flatMap((keys) => toKeyUser(keys) ?? []);
      return [
        ...(await listAccountsWithRole(db, role, tenant ?? "")).map(toAccountUser),
        // Every notification to a key without `email` would be logged as failed.
        ...keyUsers.filter(({ roles, email }) => email && roles.includes(role)),
      ];
    },
  };
}
