// Decides from an OpenID provider's claims whether it has verified a user's email address.
import { z } from "zod";
import type { Provider } from "./options.js";

const FETCH_TIMEOUT_MS = 5000;
const GOOGLE_ISSUERS = ["https://accounts.google.com", "accounts.google.com"];
const GMAIL_DOMAINS = ["gmail.com", "googlemail.com"];

/** Some providers send a boolean claim as a string. An unrecognized value is false. */
const Flag = z.preprocess(
  (value) => (value == null ? undefined : /^(true|1)$/i.test(String(value))),
  z.boolean().optional(),
);

const Claims = z.object({
  sub: z.coerce.string(),
  iss: z.string().optional(),
  email: z.string().nullish(),
  email_verified: Flag.optional(),
  /** Entra ID: whether the owner of the address's domain is verified. */
  xms_edov: Flag.optional(),
  /** Google: the Workspace domain. Absent for a consumer account. */
  hd: z.string().toLowerCase().nullish(),
});
type Claims = z.output<typeof Claims>;

const Discovery = z.object({ userinfo_endpoint: z.url().optional() });

export const getDiscoveryUrl = ({ issuer }: Provider) => `${issuer}/.well-known/openid-configuration`;

async function fetchJson(url: string, headers?: Record<string, string>): Promise<unknown> {
  const response = await fetch(url, { headers, signal: AbortSignal.timeout(FETCH_TIMEOUT_MS) });
  if (!response.ok) throw new Error(`GET ${url} returned ${response.status}.`);
  return response.json();
}

/** Returns undefined if the provider has no userinfo endpoint. */
async function fetchUserInfo(provider: Provider, subject: string, accessToken?: string) {
  const { userinfo_endpoint: url } = Discovery.parse(await fetchJson(getDiscoveryUrl(provider)));
  if (!url) return undefined;
  const claims = Claims.parse(await fetchJson(url, { authorization: `Bearer ${accessToken}` }));
  if (claims.sub !== subject) throw new Error("The `sub` of userinfo differs from that of the ID token.");
  return claims;
}

function isDomainAllowed({ domains }: Provider, { iss = "", hd }: Claims, email: string) {
  const isListed = (domain: string) => !domains || domains.includes(domain);
  const domain = email.slice(email.lastIndexOf("@") + 1);
  if (hd) return isListed(hd) && isListed(domain);
  // A consumer account can have any address, and keeps it after losing the mailbox.
  return isListed(domain) && (!GOOGLE_ISSUERS.includes(iss) || GMAIL_DOMAINS.includes(domain));
}

/** Combines the claims of an already validated `idToken` with those of userinfo. An "unverified" claim in either takes precedence. */
export async function readProfile(
  provider: Provider,
  { idToken, accessToken }: { idToken: string; accessToken?: string },
  onUserInfoError: (error: unknown) => void,
) {
  const claims = Claims.parse(JSON.parse(Buffer.from(idToken.split(".")[1] ?? "", "base64url").toString()));
  let trustEmail = provider.trustEmail;
  const userInfo = await fetchUserInfo(provider, claims.sub, accessToken).catch((error) => {
    // Userinfo might have called the address unverified.
    trustEmail = false;
    onUserInfoError(error);
    return undefined;
  });
  const address = claims.email ?? userInfo?.email ?? "";
  const email = address.toLowerCase();
  const isSameAddress = (userInfo?.email?.toLowerCase() ?? email) === email;
  const flags = [claims, userInfo].flatMap((source) => [source?.email_verified, source?.xms_edov]);
  const isVerified = isSameAddress && !flags.includes(false) && (trustEmail || flags.includes(true));
  // Lower-casing would turn some other letters, such as the Kelvin sign, into ASCII.
  const isAscii = /^[!-~]+$/.test(address);
  return { sub: claims.sub, email, emailVerified: isVerified && isAscii && isDomainAllowed(provider, claims, email) };
}
