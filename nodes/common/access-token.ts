import { withTimeout } from "./timeout.js";

const TOKEN_TIMEOUT_MS = 10_000;

/** The login of a mail server that takes OAuth 2. */
export interface AccessTokenAuth {
  user: string;
  /** Called before each login. It should cache a token until it expires, as OAuth libraries do. */
  accessToken: () => string | Promise<string>;
}

export const isAccessTokenAuth = (auth: unknown): auth is AccessTokenAuth =>
  typeof Object(auth).accessToken === "function";

export async function fetchAccessToken(auth: AccessTokenAuth): Promise<string> {
  const token: unknown = await withTimeout(TOKEN_TIMEOUT_MS, async () => auth.accessToken());
  if (typeof token === "string" && token) return token;
  throw new TypeError(`auth.accessToken must return a non-empty string, but returned ${typeof token}.`);
}
