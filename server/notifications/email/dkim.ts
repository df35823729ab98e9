// Authenticates a message's sender. A DKIM "pass" is not enough: it may be another domain's, or cover part of the body.
import { resolve } from "node:dns/promises";
import type { DKIMResult } from "mailauth";
import { dkimVerify } from "mailauth/lib/dkim/verify.js";
import { normalizeDomain } from "../../../nodes/common/email-address.js";
import { withTimeout } from "../../../nodes/common/timeout.js";
import { inferContentHeaders } from "./content-headers.js";
import { splitMail } from "./incoming.js";
import type { Resolver } from "./options.js";

/** Fields that mailauth returns but does not declare. */
type Signature = DKIMResult & {
  algo?: string;
  canonBodyLengthLimited?: boolean;
  signingHeaders?: { headers: string[] };
};

/** Each signature costs a pass over the body. */
const MAX_SIGNATURES = 8;
const DNS_TIMEOUT_MS = 5000;
/** A prepended duplicate of one of these is unsigned, and is the one that most mail clients display. */
const SINGLETON_HEADERS = ["from", "to", "cc", "subject", "content-type", "content-transfer-encoding"];

/**
 * Returns the message with only the headers that exactly `domain` signed, if it also signed the whole body.
 * Returns "temperror" if the key lookup failed temporarily.
 */
export async function extractSignedMessage(
  rawMessage: Buffer,
  domain: string,
  customResolver?: Resolver,
): Promise<Buffer | "temperror" | undefined> {
  const parts = splitMail(rawMessage);
  const signatureCount = parts?.head.toString("latin1").match(/^dkim-signature\s*:/gim)?.length ?? 0;
  if (!parts || !signatureCount || signatureCount > MAX_SIGNATURES) return undefined;
  // Another domain's signature must not select which name servers are queried.
  const resolver = async (name: string) =>
    name.toLowerCase().endsWith(`._domainkey.${domain}`)
      ? withTimeout(DNS_TIMEOUT_MS, () => (customResolver ?? resolve)(name, "TXT"))
      : [];
  const verified = await dkimVerify(rawMessage, { resolver }).catch(() => undefined);
  const headerNames = verified?.headers?.parsed.map(({ key }) => key) ?? [];
  if (!verified || SINGLETON_HEADERS.some((name) => headerNames.indexOf(name) !== headerNames.lastIndexOf(name)))
    return undefined;

  const domainSignatures = (verified.results as Signature[]).filter(
    ({ signingDomain = "", algo = "", canonBodyLengthLimited }) =>
      normalizeDomain(String(signingDomain)) === domain && /-sha256$/i.test(algo) && !canonBodyLengthLimited,
  );
  const headers = domainSignatures.find(({ status }) => status.result === "pass")?.signingHeaders?.headers;
  if (!headers) return domainSignatures.some(({ status }) => status.result === "temperror") ? "temperror" : undefined;
  const allHeaders = [...headers, ...inferContentHeaders(headers, parts)];
  return Buffer.concat([Buffer.from(`${allHeaders.join("\r\n")}\r\n\r\n`), parts.body]);
}
