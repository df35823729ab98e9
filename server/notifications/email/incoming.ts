// Parses an inbound message. None of the results is authenticated.
import { hash } from "node:crypto";
import { type AddressObject, type ParsedMail, simpleParser } from "mailparser";
import { MAX_MAIL_BYTES } from "../options.js";
import { parseSingleAddress } from "./options.js";
import { findMessageKey, findToken, redactTokens } from "./reply-tokens.js";

const MAX_HEAD_BYTES = 64 * 1024;

/** Leaves each part unconverted: no text is generated from HTML, and an attached message is not inlined. */
export const parseMail = (rawMessage: Buffer): Promise<ParsedMail | undefined> =>
  simpleParser(rawMessage, {
    skipHtmlToText: true,
    skipTextToHtml: true,
    keepCidLinks: true,
    ignoreEmbedded: true,
    maxChildNodes: 100,
  }).catch(() => undefined);

export function splitMail(rawMessage: Buffer): { head: Buffer; body: Buffer } | undefined {
  const blankLine = /\n\r?\n/.exec(rawMessage.toString("latin1", 0, MAX_HEAD_BYTES));
  const end = blankLine && blankLine.index + blankLine[0].length;
  return end ? { head: rawMessage.subarray(0, end), body: rawMessage.subarray(end) } : undefined;
}

/** No single header is present on every automatic reply. */
const AUTO_REPLY_PATTERNS = Object.entries({
  "auto-submitted": /^(?!no\b)/i,
  "return-path": /^(<\s*>)?$/,
  precedence: /^(bulk|junk|list|auto[_-]?reply)/i,
  subject: /^(auto(matic|mated)?[ -]?(reply|response)|out of (the )?office)\b/i,
  "content-type": /^multipart\/report/i,
});
const AUTO_REPLY_HEADER_NAMES =
  /^(x-auto(reply|respond)|list-(id|unsubscribe)$|x-apple-action$|x-ms-exchange-inbox-rules-loop$|x-failed-recipients$)/;
const DAEMON = /(^|[\s<"])(mailer-daemon|postmaster)\b/i;

/** Relays add other headers, so only these identify a message. */
const IDENTIFYING_HEADERS = ["from", "to", "cc", "subject", "date", "message-id", "dkim-signature"];

const listAddresses = (...fields: (AddressObject | AddressObject[] | undefined)[]) =>
  fields.flat().flatMap((field) => field?.value.map(({ address }) => parseSingleAddress(address).toLowerCase()) ?? []);

export interface MailHeaders {
  /** In lower case. Empty unless it names exactly one mailbox. */
  from: string;
  recipients: string[];
  subject: string;
  token?: string;
  /** The message key in In-Reply-To. */
  key?: string;
  isAutomatic: boolean;
  /** Exchange sets `X-Auto-Response-Suppress: All` on automatic mail, but some clients set it on typed mail too. */
  mayBeAutomatic: boolean;
  /** A delivery status report from a mail server. */
  isDeliveryReport: boolean;
  digest: string;
}

export async function parseHeaders(rawMessage: Buffer): Promise<MailHeaders | undefined> {
  const parts = splitMail(rawMessage);
  const parsed = parts && (await parseMail(parts.head));
  if (!parts || !parsed) return undefined;
  const fields = parsed.headerLines.map(({ key, line }) => ({ key, value: line.slice(line.indexOf(":") + 1).trim() }));
  const matchesHeader = (name: string, pattern: RegExp) =>
    fields.some(({ key, value }) => key === name && pattern.test(value));
  const [from = "", ...otherSenders] = listAddresses(parsed.from);
  const subject = parsed.subject ?? "";
  const isDeliveryReport =
    matchesHeader("from", DAEMON) ||
    matchesHeader("content-type", /delivery-status/i) ||
    matchesHeader("x-failed-recipients", /./);
  const identity = JSON.stringify(fields.filter(({ key }) => IDENTIFYING_HEADERS.includes(key)));
  return {
    from: otherSenders.length ? "" : from,
    recipients: listAddresses(parsed.to, parsed.cc),
    subject,
    isDeliveryReport,
    token: findToken(subject),
    key: findMessageKey(parsed.inReplyTo ?? ""),
    isAutomatic:
      isDeliveryReport ||
      AUTO_REPLY_PATTERNS.some((entry) => matchesHeader(...entry)) ||
      fields.some(({ key }) => AUTO_REPLY_HEADER_NAMES.test(key)),
    mayBeAutomatic: matchesHeader("x-auto-response-suppress", /\ball\b/i),
    digest: hash("sha256", identity + hash("sha256", parts.body)),
  };
}

/** Returns a bounce's cause and message key, or `undefined` for a report of a delay or a success. */
export async function parseBounce(
  rawMessage: Buffer,
  { subject }: MailHeaders,
): Promise<{ key?: string; cause: string } | undefined> {
  const { text = "", html, attachments = [] } = (await parseMail(rawMessage.subarray(0, MAX_MAIL_BYTES))) ?? {};
  const reportText = [text, html || "", ...attachments.map(({ content }) => content.toString())].join("\n");
  const actions = reportText.match(/^Action: *(failed|delayed|delivered|relayed|expanded)/gim) ?? [];
  const failed = actions.length ? /failed/i.test(actions.join()) : !/^warning\b|\bdelay(ed)?\b/i.test(subject);
  if (!failed) return undefined;
  const diagnosis = /^Diagnostic-Code: *(.{1,300}(\r?\n[ \t].{1,300})?)/im.exec(reportText)?.[1];
  const cause = diagnosis ?? /\b5\d\d[ -].{1,300}/.exec(reportText)?.[0] ?? subject;
  return { key: findMessageKey(reportText), cause: redactTokens(cause) || "The message bounced." };
}
