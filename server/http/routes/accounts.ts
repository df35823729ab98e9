import type { Logger } from "pino";
import { z } from "zod";
import {
  AccountChangeBody,
  AccountView,
  CreatedKey,
  CurrentUser,
  KeyView,
  NewAccountBody,
  NewKeyBody,
} from "../../common/schemas/accounts.js";
import type { AccountService } from "../../services/accounts/account-service.js";
import type { SignInService } from "../../services/accounts/sign-in-service.js";
import type { ProposalService } from "../../services/proposals/proposal-service.js";
import type { ApiKey } from "../../store/keys.js";
import type { Router } from "../router.js";
import { toCurrentUser } from "../session-guards.js";

interface Dependencies {
  accounts: AccountService;
  signIn: SignInService;
  proposals: ProposalService;
  logger: Logger;
}

const toKeyView = <Key extends ApiKey>(key: Key) => ({
  ...key,
  createdAt: key.createdAt.toISOString(),
  lastUsedAt: key.lastUsedAt?.toISOString() ?? null,
  revokedAt: key.revokedAt?.toISOString() ?? null,
});

/** Separate from the account routes, because it is also served with a custom `identity`. */
export function addCurrentUserRoute(router: Router) {
  router.route(
    { get: "/v1/me", summary: "Get the authenticated user", responseSchema: CurrentUser },
    async ({ actor }) => toCurrentUser(actor),
  );
}

export function addAccountRoutes(router: Router, { accounts, signIn, proposals, logger }: Dependencies) {
  router.route(
    { get: "/v1/users", summary: "List accounts", responseSchema: z.object({ items: z.array(AccountView) }) },
    async ({ actor }) => ({ items: await accounts.listAccounts(actor) }),
  );
  router.route(
    { post: "/v1/users", summary: "Create an account", body: NewAccountBody, responseSchema: AccountView, status: 201 },
    async ({ actor, user, body }) => {
      const account = await accounts.createAccount(actor, body);
      logger.info({ by: user.id, account: account.id, roles: account.roles }, "Account created");
      return account;
    },
  );
  router.route(
    { post: "/v1/users/:id", summary: "Update an account", body: AccountChangeBody, responseSchema: AccountView },
    async ({ actor, user, id, body }) => {
      const account = await accounts.updateAccount(actor, id, body);
      const { roles, disabled } = account;
      logger.info({ by: user.id, account: account.id, roles, disabled, changed: Object.keys(body) }, "Account updated");
      return account;
    },
  );
  router.route(
    { post: "/v1/users/:id/invitation", summary: "Email a link that sets the password", responseSchema: AccountView },
    async ({ actor, id }) => {
      signIn.assertPasswordLinksEnabled();
      return accounts.inviteAccount(actor, id);
    },
  );

  router.route(
    {
      get: "/v1/keys/actions",
      summary: "List the actions that a key can be limited to",
      responseSchema: z.object({ items: z.array(z.string()) }),
    },
    async ({ actor, user }) => {
      accounts.assertManager(actor);
      const agent = { channel: actor.channel, user: { ...user, roles: ["agent"] } };
      return { items: proposals.listActions(agent).map(({ name }) => name) };
    },
  );
  router.route(
    { get: "/v1/keys", summary: "List API keys", responseSchema: z.object({ items: z.array(KeyView) }) },
    async ({ actor }) => ({ items: (await accounts.listKeys(actor)).map(toKeyView) }),
  );
  router.route(
    { post: "/v1/keys", summary: "Create an API key", body: NewKeyBody, responseSchema: CreatedKey, status: 201 },
    async ({ actor, user, body }) => {
      const key = await accounts.createKey(actor, body);
      logger.info({ by: user.id, key: key.id, holder: key.name, roles: key.roles }, "API key created");
      return toKeyView(key);
    },
  );
  router.route(
    { post: "/v1/keys/:id/revoke", summary: "Revoke an API key", responseSchema: KeyView },
    async ({ actor, user, id }) => {
      const key = await accounts.revokeKey(actor, id);
      logger.info({ by: user.id, key: key.id }, "API key revoked");
      return toKeyView(key);
    },
  );
}
