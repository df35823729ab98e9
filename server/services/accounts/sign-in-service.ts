import { Problem } from "../../../nodes/common/errors.js";
import { TimeoutError, withAbortTimeout } from "../../../nodes/common/timeout.js";
import type { SessionDependencies, Sessions } from "../../auth/better-auth.js";
import { hashKeySecret, type SessionsLoader, toAccountUser } from "../../auth/built-in.js";
import { readDeviceCookie } from "../../auth/device-cookie.js";
import type { Actor } from "../../auth/identity.js";
import { limitResetRate, withLoginRateLimit } from "../../auth/login-rate-limit.js";
import type { Provider } from "../../auth/options.js";
import { createForbiddenError, createNotFoundError } from "../../auth/permissions.js";
import type { SignInMethods } from "../../common/schemas/accounts.js";
import { recordChange } from "../../store/access.js";
import {
  findActiveAccount,
  lockAccount,
  readPasswordHash,
  redeemPasswordLink,
  replacePassword,
} from "../../store/accounts.js";
import { findPasswordLink } from "../../store/password-links.js";

const PROVIDER_TIMEOUT_MS = 15_000;

const createWrongPasswordError = (status: number, detail: string) =>
  new Problem("wrong_password", { status, detail, remedy: "Try again, or ask an admin for a new password." });

/** Starts and ends the sessions of built-in accounts. A result's `headers` hold the cookies to set. */
export class SignInService {
  constructor(private readonly dependencies: Omit<SessionDependencies, "logger"> & { loadSessions: SessionsLoader }) {}

  listMethods(): SignInMethods {
    const { password, providers } = this.dependencies.signIn;
    const passwordLinks = (password && this.dependencies.notify) || undefined;
    return { password, passwordLinks, providers: providers.map(({ id, name }) => ({ id, name })) };
  }

  assertPasswordsEnabled() {
    if (this.dependencies.signIn.password) return;
    throw createForbiddenError("Password sign-in is disabled by `signIn.password`.", "Sign in through a provider.");
  }

  async signIn(credentials: { email: string; password: string }, client: { cookies?: string; peerAddress?: string }) {
    this.assertPasswordsEnabled();
    const { db, publicUrl, loadSessions } = this.dependencies;
    const { email } = credentials;
    const { secret, signIn } = await loadSessions();
    const device = await readDeviceCookie(client.cookies ?? "", email, { schema: db.schema, publicUrl, secret });
    const source = { email, deviceId: device.id, peerAddress: client.peerAddress };
    const session = await withLoginRateLimit(db, source, () => signIn(credentials));
    const account = session && (await findActiveAccount(db, email));
    if (!account) throw createWrongPasswordError(401, "The email address or the password is wrong.");
    const { headers } = session;
    headers.append("Set-Cookie", await device.createCookie());
    return { headers, user: toAccountUser(account), mustChangePassword: account.mustChangePassword };
  }

  /** Ends all sessions of the account, and returns a new one. */
  async changePassword({ user, channel }: Actor, { current, password }: { current: string; password: string }) {
    this.assertPasswordsEnabled();
    const { db, notify, loadSessions } = this.dependencies;
    const { id } = user;
    const { hashPassword, verifyPassword } = await import("better-auth/crypto");
    const isChanged = await withLoginRateLimit(db, { email: id, deviceId: "session" }, async () => {
      const previousHash = await readPasswordHash(db, id);
      if (!previousHash || !(await verifyPassword({ hash: previousHash, password: current }))) return false;
      const hash = await hashPassword(password);
      return db.transaction((tx) => replacePassword(tx, { user, channel, notify }, { id, previousHash, hash }));
    });
    if (!isChanged) throw createWrongPasswordError(403, "The password in `current` is wrong.");
    return (await loadSessions()).signIn({ email: id, password });
  }

  assertPasswordLinksEnabled() {
    this.assertPasswordsEnabled();
    if (this.dependencies.notify) return;
    throw createForbiddenError("A password link requires the option `email`.", "Ask an admin to set a password.");
  }

  /** Responds alike for every address. An account without a password gets no link, which would bypass its provider. */
  async requestPasswordReset(email: string, peerAddress?: string) {
    this.assertPasswordLinksEnabled();
    const { db, notify } = this.dependencies;
    await limitResetRate(db, { email, peerAddress });
    await db.transaction(async (tx) => {
      const account = await lockAccount(tx, email);
      if (!account?.hasPassword || account.disabled) return;
      const change = { tenant: account.tenant, targetId: email, recipient: email };
      await recordChange(tx, { channel: "http", notify }, { type: "account.reset_requested", ...change });
    });
  }

  /** Sets a password with the token of an emailed link, and ends the account's sessions. */
  async setPasswordByLink({ token, password }: { token: string; password: string }) {
    this.assertPasswordsEnabled();
    const { db, notify } = this.dependencies;
    const tokenHash = hashKeySecret(token);
    // Checked first, so that an invalid token costs no password hashing.
    if (await findPasswordLink(db, tokenHash)) {
      const hash = await (await import("better-auth/crypto")).hashPassword(password);
      if (await db.transaction((tx) => redeemPasswordLink(tx, { channel: "email", notify }, tokenHash, hash))) return;
    }
    throw createForbiddenError(
      "This link has expired, was already used, or was replaced by a later one.",
      "Request a new link on the sign-in page, or ask an admin.",
    );
  }

  async signOut(headers: Headers) {
    return (await this.dependencies.loadSessions()).signOut(headers);
  }

  /** The browser returns to `callbackUrl`, which must be under `baseUrl`, the service's own URL. */
  startProviderSignIn(providerId: string | undefined, baseUrl: string, callbackUrl = "") {
    return this.#callProvider(providerId, (sessions, provider) => {
      const rootUrl = new URL(`${baseUrl}/`).href;
      const url = URL.parse(callbackUrl, rootUrl);
      if (!url || !`${url.origin}${url.pathname}/`.startsWith(rootUrl)) {
        const remedy = "Use a URL of this service. If it is behind a proxy, set `publicUrl`.";
        throw new Problem("invalid_request", { status: 400, detail: `callbackURL is not under ${rootUrl}.`, remedy });
      }
      // A failed attempt leaves these parameters, which would still show after a successful one.
      url.searchParams.delete("error");
      url.searchParams.delete("error_description");
      return sessions.startProviderSignIn(provider, baseUrl, url.href);
    });
  }

  finishProviderSignIn(
    providerId: string,
    baseUrl: string,
    headers: Headers,
    query: Record<string, string | undefined>,
  ) {
    return this.#callProvider(providerId, (sessions, provider) =>
      sessions.finishProviderSignIn(provider, baseUrl, headers, query),
    );
  }

  async #callProvider<T>(id: string | undefined, call: (sessions: Sessions, provider: Provider) => Promise<T>) {
    const provider = this.dependencies.signIn.providers.find((candidate) => candidate.id === id);
    if (!provider) throw createNotFoundError("provider");
    const sessions = await this.dependencies.loadSessions();
    const result = await withAbortTimeout(PROVIDER_TIMEOUT_MS, async () => call(sessions, provider)).catch((error) => {
      if (!(error instanceof TimeoutError)) throw error;
    });
    if (result) return result;
    const detail = `The provider ${provider.name} did not respond.`;
    const remedy = "Try again. If the error persists, check the provider's `issuer`.";
    throw new Problem("provider_unavailable", { status: 502, detail, remedy });
  }
}
