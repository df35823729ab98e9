import { hash, randomBytes } from "node:crypto";
import type { Hono } from "hono";
import { html, raw } from "hono/html";
import type { Parts } from "../../composition.js";
import { AccountService } from "../../services/accounts/account-service.js";

const ACCOUNT = {
  email: "developer@countersign.localhost",
  name: "Developer",
  roles: ["admin", "reviewer", "auditor", "requester"],
};

const SUBMIT_SCRIPT = "document.forms[0].submit()";
const HEADERS = {
  "Content-Security-Policy": `default-src 'none'; script-src 'sha256-${hash("sha256", SUBMIT_SCRIPT, "base64")}'; frame-ancestors 'none'`,
  "Cache-Control": "no-store",
  "Referrer-Policy": "no-referrer",
};

const SIGN_IN_PAGE = html`<!doctype html><html lang="en"><title>Sign in</title>
<form method="post"><button>Sign in as ${ACCOUNT.email}</button></form><script>${raw(SUBMIT_SCRIPT)}</script></html>`;

/** Signs in with a new random password, which nobody learns. */
async function signInAsDeveloper({ db, signIn }: Pick<Parts, "db" | "signIn">) {
  const { users } = new AccountService({ db, notify: false }).createOperatorApi("cli");
  const password = randomBytes(24).toString("base64url");
  const { email } = ACCOUNT;
  const exists = (await users.list()).some(({ id }) => id === email);
  await (exists ? users.update(email, { password }) : users.create({ ...ACCOUNT, password }));
  return signIn.signIn({ email, password }, {});
}

/** Adds the routes of a one-time link, and returns its path. Only a POST uses it up, so a link preview does not. */
export function addSignInLink(app: Hono, parts: Pick<Parts, "db" | "signIn">): string {
  const token = randomBytes(32).toString("base64url");
  let tokenHash: string | undefined = hash("sha256", token);
  app.on(["GET", "POST"], "/dev/sign-in/:token", async (c) => {
    if (hash("sha256", c.req.param("token")) !== tokenHash) {
      return c.text("This link is used or outdated. Save a source file to print a new one.", 410, HEADERS);
    }
    if (c.req.method !== "POST") return c.html(SIGN_IN_PAGE, 200, HEADERS);
    tokenHash = undefined;
    const { headers } = await signInAsDeveloper(parts);
    for (const cookie of headers.getSetCookie()) c.header("Set-Cookie", cookie, { append: true });
    return c.redirect("/", 303);
  });
  return `/dev/sign-in/${token}`;
}
