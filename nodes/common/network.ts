import { getErrorMessage } from "./errors.js";

/** Whether `host`, a name or an address without brackets, is this machine. */
export const isLoopbackHost = (host: string) => /^(localhost\.?|127(\.\d{1,3}){3}|::1)$/i.test(host);

/** An unknown host or an invalid certificate is not listed: it is a configuration error, which a retry does not fix. */
const TRANSIENT_CODES = /\b(ECONN(REFUSED|RESET|ECTION)|ETIMEDOUT|E(HOST|NET)UNREACH|EAI_AGAIN|EPIPE)\b/;

/** The message is searched too, because nodemailer overwrites the system error's `code`. */
export const isTransientNetworkError = (error: unknown) =>
  TRANSIENT_CODES.test(`${Object(error).code} ${getErrorMessage(error)}`);

/** Returns the delay of a `Retry-After` header in milliseconds, or `undefined` if it is absent, invalid or past. */
export function parseRetryAfter(header = ""): number | undefined {
  const delay = /^\s*\d+\s*$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return delay > 0 ? Math.min(delay, 365 * 24 * 3_600_000) : undefined;
}
