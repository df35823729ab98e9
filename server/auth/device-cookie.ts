// Identifies a browser that has signed in to an account, so that other clients' wrong passwords do not lock it out.
import { hash, randomBytes } from "node:crypto";
import { parseSigned, serializeSigned } from "hono/utils/cookie";

/** The longest lifetime that browsers allow. */
const MAX_AGE_SECONDS = 400 * 86_400;

type CookieOptions = { schema: string; publicUrl?: string; secret: string };

export async function readDeviceCookie(cookies: string, email: string, { schema, publicUrl, secret }: CookieOptions) {
  const name = `${schema}.device.${hash("sha256", email).slice(0, 12)}`;
  // The signature covers only the value, so the signing key binds it to `email`.
  const signingKey = `${secret} device ${email}`;
  const id = (await parseSigned(cookies, signingKey, name))[name] || undefined;
  const path = publicUrl ? new URL(publicUrl).pathname : "/";
  const attributes = { path, maxAge: MAX_AGE_SECONDS, httpOnly: true, sameSite: "Strict" } as const;
  return {
    /** Undefined unless this browser has signed in as `email` before. */
    id,
    createCookie: () => serializeSigned(name, id ?? randomBytes(16).toString("hex"), signingKey, attributes),
  };
}
