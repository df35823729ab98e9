// The adapter to better-auth, which is slow to load, so this module is imported on first use.
import { randomBytes } from "node:crypto";
import { type BetterAuthOptions, betterAuth } from "better-auth";
import { isAPIError } from "better-auth/api";
import { genericOAuth } from "better-auth/plugins/generic-oauth";
import { CamelCasePlugin, Kysely, PostgresDialect } from "kysely";
import type { Logger } from "pino";
import { toLoggableError } from "../common/logger.js";
import { findActiveAccount, linkProvider, readPasswordHash } from "../store/accounts.js";
import { createPoolAdapter } from "../store/checkpointer/thread-saver.js";
import type { Db } from "../store/db.js";
import { getOrCreateSessionSecret } from "../store/sign-in.js";
import { getDiscoveryUrl, readProfile } from "./oidc-claims.js";
import type { Provider, SignInOptions } from "./options.js";
import { createSessionTokens } from "./session-tokens.js";

export interface SessionDependencies {
  db: Db;
  logger: Logger;
  signIn: SignInOptions;
  publicUrl?: string;
  /** Whether a change to an account enqueues an email to its owner. */
  notify: boolean;
}

function createCommonOptions({ db, logger, publicUrl, signIn: { expiresIn } }: SessionDependencies, secret: string) {
  const kysely = new Kysely({
    dialect: new PostgresDialect({ pool: createPoolAdapter(db) }),
    plugins: [new CamelCasePlugin()],
  });
  const isActive = async (id: string) => Boolean(await findActiveAccount(db, id));
  return {
    database: { db: kysely, type: "postgres", schemaName: db.schema },
    // Passed as a list, so that the host program's BETTER_AUTH_SECRETS cannot replace it.
    secrets: [{ version: 1, value: secret }],
    baseURL: "http://unused.invalid",
    user: { modelName: "accounts" },
    session: { modelName: "sessions", expiresIn: Math.ceil(expiresIn / 1000), disableSessionRefresh: true },
    account: { modelName: "credentials", updateAccountOnSignIn: false, storeStateStrategy: "cookie" },
    emailAndPassword: { enabled: true, disableSignUp: true },
    databaseHooks: {
      // Only `linkProvider` links an account: it writes the audit event in the same transaction, and stores no token.
      account: { create: { before: async () => false } },
      session: { create: { before: ({ userId }) => isActive(userId) } },
    },
    advanced: {
      cookiePrefix: db.schema,
      // The routes mark a cookie as Secure, since they have each request's scheme.
      useSecureCookies: false,
      defaultCookieAttributes: { path: publicUrl ? new URL(publicUrl).pathname : "/" },
      ipAddress: { disableIpTracking: true },
      database: { validateSchema: false },
    },
    // Its rate limiter trusts x-forwarded-for. See login-rate-limit.ts.
    rateLimit: { enabled: false },
    telemetry: { enabled: false },
    // The remaining arguments of `log` can contain tokens.
    logger: { level: "error", log: (_level, message) => logger.warn({ cause: message }, "Sign-in failed") },
  } satisfies BetterAuthOptions;
}

function createProviderPlugin({ db, logger, notify }: SessionDependencies, provider: Provider) {
  const { id, clientId, clientSecret } = provider;
  const logUserInfoError = (error: unknown) =>
    logger.warn({ provider: id, error: toLoggableError(error) }, "Userinfo request failed");
  return genericOAuth({
    config: [
      {
        providerId: id,
        clientId,
        clientSecret,
        authentication: "basic",
        discoveryUrl: getDiscoveryUrl(provider),
        scopes: ["openid", "email"],
        requireIdTokenVerification: true,
        disableSignUp: true,
        // better-auth calls this after it has validated the state, and the ID token's signature and nonce.
        async getUserInfo({ idToken, accessToken }) {
          if (!idToken) return null;
          const profile = await readProfile(provider, { idToken, accessToken }, logUserInfoError);
          const link = { id: profile.email, provider: id, subject: profile.sub };
          const context = { channel: "oidc", notify };
          if (profile.emailVerified) await db.transaction((tx) => linkProvider(tx, context, link));
          return { ...profile, id: profile.sub };
        },
      },
    ],
  });
}

/** Returns undefined for a 4xx error of better-auth, and rethrows any other. */
function ignoreClientError(error: unknown): undefined {
  if (!isAPIError(error) || error.statusCode >= 500) throw error;
}

/** Each method returns the headers that set its cookies. better-auth's own router is never mounted. */
export async function openSessions(dependencies: SessionDependencies) {
  const { db } = dependencies;
  const secret = await getOrCreateSessionSecret(db, randomBytes(32).toString("base64url"));
  const commonOptions = createCommonOptions(dependencies, secret);
  const { api } = betterAuth(commonOptions);
  const { findSession, deleteSession, exchangeToken } = createSessionTokens(db, secret);
  const returnHeaders = true as const;

  /** Created per call: `baseUrl` can differ by request, and an unresponsive provider must not block password sign-in. */
  const createProviderAuth = (provider: Provider, baseUrl: string) =>
    betterAuth({
      ...commonOptions,
      baseURL: `${baseUrl}/auth`,
      onAPIError: { errorURL: `${baseUrl}/` },
      plugins: [createProviderPlugin(dependencies, provider)],
    });

  return {
    secret,
    findSession,
    async signIn(body: { email: string; password: string }) {
      const passwordHash = await readPasswordHash(db, body.email);
      const result = await api.signInEmail({ body, returnHeaders }).catch(ignoreClientError);
      return result && passwordHash && (await exchangeToken(result.headers, passwordHash)) ? result : undefined;
    },
    async signOut(headers: Headers) {
      await deleteSession(headers);
      return api.signOut({ headers, returnHeaders });
    },
    startProviderSignIn: (provider: Provider, baseUrl: string, callbackURL: string) =>
      createProviderAuth(provider, baseUrl)
        .api.signInSocial({
          returnHeaders,
          body: { provider: provider.id, callbackURL, errorCallbackURL: callbackURL, disableRedirect: true },
        })
        .catch(ignoreClientError),
    async finishProviderSignIn(
      provider: Provider,
      baseUrl: string,
      headers: Headers,
      query: Record<string, string | undefined>,
    ) {
      const response = await createProviderAuth(provider, baseUrl).api.callbackOAuth({
        headers,
        query,
        params: { id: provider.id },
        method: "GET",
        asResponse: true,
      });
      await exchangeToken(response.headers);
      return response;
    },
  };
}

export type Sessions = Awaited<ReturnType<typeof openSessions>>;
