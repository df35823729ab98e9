import { domainToASCII } from "node:url";

// No quotes, `%` or `!`: with those, a server may deliver to another domain than the one after the `@`.
const ATOM = "[\\p{L}\\p{M}\\p{N}#$&'*+/=?^_`{|}~-]+";
const LOCAL_PART = new RegExp(`^${ATOM}(?:\\.${ATOM})*$`, "u");

/** Returns the domain in lowercase ASCII (Punycode), which exposes homoglyphs. */
export function normalizeDomain(input: string): string | undefined {
  const domain = /^[\p{L}\p{M}\p{N}.-]{1,253}$/u.test(input) ? domainToASCII(input) : "";
  return /^([a-z0-9-]+\.)*[a-z][a-z0-9-]*$/.test(domain) ? domain : undefined;
}

/** Returns the normalized address, or `undefined` if it is invalid or ambiguous. */
export function normalizeAddress(address: string): string | undefined {
  const [local = "", input = "", extra] = address.length <= 254 ? address.split("@") : [];
  const domain = normalizeDomain(input);
  return domain && extra === undefined && LOCAL_PART.test(local) && !local.includes("=?")
    ? `${local}@${domain}`
    : undefined;
}
