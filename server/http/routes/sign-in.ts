import type { HttpBindings } from "@hono/node-server";
import type { Context } from "hono";
import type { z } from "zod";
import { parseRequestInput } from "../../../nodes/common/options.js";
import {
  PasswordBody,
  PasswordLinkBody,
  PasswordResetBody,
  ProviderBody,
  SignInBody,
} from "../../common/schemas/accounts.js";
import type { SignInService } from "../../services/accounts/sign-in-service.js";
import { createBodyLimit, type Router, readJson } from "../router.js";
import { toCurrentUser } from "../session-guards.js";

const limitBody = createBodyLimit(16_000, "16 kB", "Send a smaller body.");

const getPeerAddress = (c: Context) => (c.env as Partial<HttpBindings> | undefined)?.incoming?.socket.remoteAddress;

export function addSignInRoutes(router: Router, { signIn, publicUrl }: { signIn: SignInService; publicUrl?: string }) {
  /** The service's URL, with the prefix at which it is mounted. */
  function getBaseUrl(c: Context) {
    const { origin, pathname } = new URL(c.req.url);
    return publicUrl ?? origin + pathname.replace(/\/auth\/[^/]+(\/[^/]+)?$/, "");
  }

  function setCookies(c: Context, { headers }: { headers: Headers }) {
    // A proxy that terminates TLS hides the scheme, but the Origin header still has it.
    const isSecure = [getBaseUrl(c), c.req.header("origin")].some((url) => url?.startsWith("https:"));
    for (const cookie of headers.getSetCookie()) {
      c.header("Set-Cookie", isSecure ? `${cookie}; Secure` : cookie, { append: true });
    }
    c.header("Cache-Control", "no-store");
  }

  const addPostRoute = <Body extends z.ZodType>(
    path: string,
    bodySchema: Body,
    handleRequest: (c: Context, body: z.output<Body>) => Promise<object>,
  ) =>
    router.app.post(path, async (c) => {
      router.assertSameSite(c);
      await limitBody(c, async () => {});
      return c.json(await handleRequest(c, parseRequestInput(bodySchema, await readJson(c))));
    });

  router.app.get("/v1/sign-in", (c) => c.json(signIn.listMethods()));

  addPostRoute("/auth/sign-in", SignInBody, async (c, body) => {
    const session = await signIn.signIn(body, { cookies: c.req.header("cookie"), peerAddress: getPeerAddress(c) });
    setCookies(c, session);
    return toCurrentUser(session);
  });

  addPostRoute("/auth/password", PasswordBody, async (c, body) => {
    signIn.assertPasswordsEnabled();
    const session = await signIn.changePassword(await router.authenticate(c), body);
    if (session) setCookies(c, session);
    return {};
  });

  addPostRoute("/auth/password-reset", PasswordResetBody, async (c, { email }) => {
    await signIn.requestPasswordReset(email, getPeerAddress(c));
    return {};
  });

  addPostRoute("/auth/password-link", PasswordLinkBody, async (_c, body) => {
    await signIn.setPasswordByLink(body);
    return {};
  });

  addPostRoute("/auth/sign-out", SignInBody.pick({}), async (c) => {
    setCookies(c, await signIn.signOut(c.req.raw.headers));
    return {};
  });

  addPostRoute("/auth/sign-in/:provider", ProviderBody, async (c, { callbackURL }) => {
    const redirect = await signIn.startProviderSignIn(c.req.param("provider"), getBaseUrl(c), callbackURL);
    setCookies(c, redirect);
    return { url: redirect.response.url };
  });

  router.app.get("/auth/callback/:provider", async (c) => {
    const { req } = c;
    const result = await signIn.finishProviderSignIn(
      req.param("provider"),
      getBaseUrl(c),
      req.raw.headers,
      req.query(),
    );
    setCookies(c, result);
    return c.redirect(result.headers.get("location") ?? `${getBaseUrl(c)}/?error=failed`);
  });
}
