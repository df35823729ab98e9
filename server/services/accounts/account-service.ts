import { randomBytes } from "node:crypto";
import type { z } from "zod";
import { Problem } from "../../../nodes/common/errors.js";
import { parseOptions } from "../../../nodes/common/options.js";
import { getTenant } from "../../../nodes/domain/request.js";
import { Name } from "../../../nodes/domain/schemas.js";
import { findBuiltInUser, hashKeySecret } from "../../auth/built-in.js";
import { createForbiddenError, createNotFoundError, isAdmin } from "../../auth/permissions.js";
import { AccountChangeBody, Email, NewAccountBody, NewKeyBody, TrimmedName } from "../../common/schemas/accounts.js";
import { type ChangeContext, recordChange } from "../../store/access.js";
import { deleteAccount, insertAccount, listAccounts, lockAccount, updateAccount } from "../../store/accounts.js";
import type { Db, Queryable } from "../../store/db.js";
import { insertKey, listKeys, revokeKey } from "../../store/keys.js";

const NewAccount = NewAccountBody.extend({ tenant: TrimmedName.optional() });
const NewKey = NewKeyBody.extend({ tenant: TrimmedName.optional() });
type NewAccount = z.input<typeof NewAccount>;
type NewKey = z.input<typeof NewKey>;
type AccountChange = z.input<typeof AccountChangeBody>;

/** An admin or, without `user`, an operator, who acts by CLI or in code. */
type Manager = Pick<ChangeContext, "user" | "channel">;

/** An admin manages only their own tenant. An operator manages `requested`, or all if it is undefined. */
function getManagedTenant({ user }: Manager, requested?: string) {
  if (!user) return requested;
  if (isAdmin(user)) return getTenant(user);
  throw createForbiddenError(`User ${user.id} needs the role admin to manage accounts and keys.`);
}

const hashPassword = async (password?: string) =>
  password && (await import("better-auth/crypto")).hashPassword(password);

async function lockExistingAccount(tx: Queryable, email: string, tenant?: string) {
  const id = Email.safeParse(email).data;
  const account = id && (await lockAccount(tx, id, tenant));
  if (account) return account;
  throw createNotFoundError("account");
}

/** Manages the built-in accounts and API keys. */
export class AccountService {
  constructor(private readonly dependencies: { db: Db } & Pick<ChangeContext, "notify">) {}

  #runChange<T>({ user, channel }: Manager, change: (tx: Queryable, context: ChangeContext) => Promise<T>) {
    const { db, notify } = this.dependencies;
    return db.transaction((tx) => change(tx, { user, channel, notify }));
  }

  listAccounts(actor: Manager, tenant?: string) {
    return listAccounts(this.dependencies.db, getManagedTenant(actor, tenant));
  }

  /** With `replace`, first deletes the existing account, atomically. No password, session or key is kept. */
  async createAccount(actor: Manager, input: NewAccount, { replace = false } = {}) {
    const { email, name, roles, password, tenant: requested } = parseOptions("The account", NewAccount, input);
    const tenant = getManagedTenant(actor, requested) ?? "";
    const passwordHash = await hashPassword(password);
    return this.#runChange(actor, async (tx, context) => {
      const previous = replace ? await lockExistingAccount(tx, email, getManagedTenant(actor)) : undefined;
      if (previous) await deleteAccount(tx, context, previous);
      const fields = { email, name: name ?? previous?.name ?? email, roles, tenant };
      const account = await insertAccount(tx, context, fields, passwordHash);
      if (account) return account;
      const remedy =
        "Update that account. If it is in another tenant, ask an operator to run `countersign users move`.";
      throw new Problem("name_taken", { status: 409, detail: `${email} already has an account.`, remedy });
    });
  }

  /** With `change.version`, throws `stale_account` unless the account is at that version. */
  async updateAccount(actor: Manager, email: string, change: AccountChange, requestedTenant?: string) {
    const tenant = getManagedTenant(actor, requestedTenant);
    const { password, version, ...fields } = parseOptions("The change", AccountChangeBody, change);
    const passwordHash = await hashPassword(password);
    return this.#runChange(actor, async (tx, context) => {
      const account = await lockExistingAccount(tx, email, tenant);
      const { user } = actor;
      if (user && account.id === (user.person ?? user.id)) {
        const { roles = account.roles, disabled } = fields;
        const losesRole = account.roles.includes("admin") && !roles.includes("admin");
        if (disabled || losesRole || (account.id === user.id && roles.includes("agent"))) {
          const detail = `The change would revoke the admin access of its own author, ${user.id}.`;
          throw new Problem("own_account", { status: 409, detail, remedy: "Ask another admin to make this change." });
        }
      }
      if (version !== undefined && version !== account.version) {
        throw new Problem("stale_account", {
          status: 409,
          detail: `The change is for version ${version}, but account ${account.id} is at version ${account.version}.`,
          remedy: "Read the account again, then repeat the change.",
        });
      }
      return updateAccount(tx, context, account, { ...fields, passwordHash });
    });
  }

  /** Emails a link with which the account's owner sets a password. */
  inviteAccount(actor: Manager, email: string) {
    return this.#runChange(actor, async (tx, context) => {
      const account = await lockExistingAccount(tx, email, getManagedTenant(actor));
      const { id, tenant, disabled } = account;
      if (disabled) throw createForbiddenError(`Account ${id} is disabled.`, "Enable it first.");
      await recordChange(tx, context, { type: "account.invited", tenant, targetId: id, recipient: id });
      return account;
    });
  }

  assertManager(actor: Manager) {
    getManagedTenant(actor);
  }

  /** Deletes an account and revokes its keys, so that any tenant can use the address. */
  releaseAccount(actor: Manager, email: string) {
    return this.#runChange(actor, async (tx, context) => {
      const account = await lockExistingAccount(tx, email, getManagedTenant(actor));
      await deleteAccount(tx, context, account);
      return account;
    });
  }

  listKeys(actor: Manager, tenant?: string) {
    return listKeys(this.dependencies.db, getManagedTenant(actor, tenant));
  }

  /** Only the hash of `secret` is stored, so it is returned only here. */
  async createKey(actor: Manager, input: NewKey) {
    const { name, roles, email = null, limits = null, tenant: requested } = parseOptions("The key", NewKey, input);
    const tenant = getManagedTenant(actor, requested) ?? "";
    const creator = actor.user && (actor.user.person ?? actor.user.id);
    // Without `email`, the creator owns the key, unless it is an agent's.
    const owner = email ?? (creator && !roles.includes("agent") ? creator : null);
    const secret = `cs_${randomBytes(32).toString("base64url")}`;
    const key = { id: `key_${randomBytes(8).toString("hex")}`, name, roles, tenant, email, owner, limits };
    return this.#runChange(actor, async (tx, context) => {
      if (actor.user && creator) {
        // Rechecks the creator under lock, or a key created during their demotion would keep the removed roles.
        await lockAccount(tx, creator, tenant);
        const user = (await findBuiltInUser(tx, actor.user.id, tenant)) ?? { id: actor.user.id, roles: [] };
        getManagedTenant({ ...actor, user });
      }
      return { ...(await insertKey(tx, context, key, hashKeySecret(secret))), secret };
    });
  }

  async revokeKey(actor: Manager, id: string, requestedTenant?: string) {
    const tenant = getManagedTenant(actor, requestedTenant);
    const isValidId = Name.safeParse(id).success;
    const key = isValidId && (await this.#runChange(actor, (tx, context) => revokeKey(tx, context, id, tenant)));
    if (key) return key;
    throw createNotFoundError("key");
  }

  /** The `users` and `keys` APIs for an operator on `channel`. */
  createOperatorApi(channel: string) {
    const actor = { channel };
    return {
      /** The built-in accounts. `tenant` restricts a call to that tenant. */
      users: {
        create: (input: NewAccount) => this.createAccount(actor, input),
        list: (tenant?: string) => this.listAccounts(actor, tenant),
        update: (email: string, change: AccountChange, tenant?: string) =>
          this.updateAccount(actor, email, change, tenant),
        move: (input: NewAccount) => this.createAccount(actor, input, { replace: true }),
        release: (email: string) => this.releaseAccount(actor, email),
      },
      /** The built-in API keys. */
      keys: {
        create: (input: NewKey) => this.createKey(actor, input),
        list: (tenant?: string) => this.listKeys(actor, tenant),
        revoke: (id: string, tenant?: string) => this.revokeKey(actor, id, tenant),
      },
    };
  }
}
