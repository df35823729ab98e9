// Session tokens. better-auth stores its own in plain text, so each is exchanged for one whose hash alone is stored.
import { hash, randomBytes } from "node:crypto";
import { constantTimeEqual, makeSignature } from "better-auth/crypto";
import { parse, serialize } from "hono/utils/cookie";
import type { Db } from "../store/db.js";
import { activateSession, deleteSession, findSession } from "../store/sign-in.js";

export function createSessionTokens(db: Db, secret: string) {
  const name = `${db.schema}.session_token`;
  const signToken = async (token: string) => `${token}.${await makeSignature(token, secret)}`;

  async function readToken(cookies: string | null) {
    const value = parse(cookies ?? "", name)[name] ?? "";
    const [token] = value.split(".");
    return token && constantTimeEqual(value, await signToken(token)) ? token : undefined;
  }

  async function readTokenHash(headers: Headers) {
    const token = await readToken(headers.get("cookie"));
    return token && hash("sha256", token);
  }

  return {
    async findSession(headers: Headers) {
      const tokenHash = await readTokenHash(headers);
      return tokenHash ? findSession(db, tokenHash) : undefined;
    },
    async deleteSession(headers: Headers) {
      const tokenHash = await readTokenHash(headers);
      if (tokenHash) await deleteSession(db, tokenHash);
    },
    /**
     * Replaces the token in the session cookie that `headers` sets. `passwordHash` is the password that was verified;
     * omit it for a provider's session. Returns false, and drops the cookie, if the password changed meanwhile.
     */
    async exchangeToken(headers: Headers, passwordHash?: string) {
      const cookies = headers.getSetCookie();
      const issued = cookies.find((cookie) => cookie.startsWith(`${name}=`));
      const issuedToken = issued && (await readToken(issued));
      if (!issuedToken) return false;
      headers.delete("set-cookie");
      for (const cookie of cookies) if (cookie !== issued) headers.append("set-cookie", cookie);
      const token = randomBytes(32).toString("base64url");
      if (!(await activateSession(db, issuedToken, hash("sha256", token), passwordHash))) return false;
      const attributes = issued.slice(issued.indexOf(";"));
      headers.append("set-cookie", serialize(name, await signToken(token)) + attributes);
      return true;
    },
  };
}
