import type { ImapFlowOptions } from "imapflow";
import { z } from "zod";
import { escapedPasswordCheck, secretSchema } from "../../../nodes/actions/common.js";
import { smtpOption } from "../../../nodes/actions/email.js";
import { mailboxSettings } from "../../../nodes/actions/mailbox-client.js";
import { mailboxOption, parseMailboxes } from "../../../nodes/actions/message.js";
import type { AccessTokenAuth } from "../../../nodes/common/access-token.js";
import { Problem } from "../../../nodes/common/errors.js";
import { isPlainObject } from "../../../nodes/common/json.js";
import { durationSchema, functionSchema, parseOptions } from "../../../nodes/common/options.js";
import { signingSecretsSchema } from "../signing-secrets.js";

/** Normalizes letter case, whitespace and Unicode form. */
export const normalizeLine = (line: string) =>
  line
    .normalize("NFKC")
    .replace(/[\u200b\u200e\u200f\u202a-\u202c\u2060\ufeff]/g, "")
    // Uppercased first, so that ß becomes ss, and the Turkish ı and İ become i.
    .toUpperCase()
    .replaceAll("İ", "I")
    .toLowerCase()
    .replace(/\s+/g, " ")
    .trim();

const keywordSchema = z
  .string()
  .trim()
  .regex(/^[\p{L}\p{N}][^\p{Cc}\p{Cs}]{0,39}$/u, "expected up to 40 characters on one line, starting with a letter");
const createKeywordsSchema = (...defaults: string[]) => z.array(keywordSchema).min(1).readonly().default(defaults);

export type ImapSource = string | ImapFlowOptions | (Omit<ImapFlowOptions, "auth"> & { auth: AccessTokenAuth });

const isImap = (imap: unknown) =>
  typeof imap === "string"
    ? /^imaps?:\/\/.+@./i.test(imap.trim()) && URL.canParse(imap)
    : isPlainObject(imap) && Boolean(imap.host && imap.auth);

/** Looks up a DKIM key, as `dns.promises.resolve` does. */
export type Resolver = (name: string, type: "TXT") => Promise<string[][]>;

const Replies = z
  .strictObject({
    /** `imaps://user:password@host`, or imapflow's options. */
    imap: z
      .custom<ImapSource>(isImap, "expected imaps://user:password@host, or options with host and auth")
      .check(escapedPasswordCheck)
      .optional(),
    folder: z.string().min(1).default("INBOX"),
    /** Enables `POST /v1/mail` for messages signed with this secret. */
    webhookSecret: signingSecretsSchema.optional(),
    /** The Reply-To address. Default: `from`. */
    address: mailboxOption.optional(),
    /** Decision keywords. Notifications suggest the first of each list. */
    approve: createKeywordsSchema("approve", "approved"),
    deny: createKeywordsSchema("deny", "denied"),
    resolver: functionSchema<Resolver>().optional(),
  })
  .refine(({ imap, webhookSecret }) => imap || webhookSecret, "needs `imap` or `webhookSecret`")
  .refine(
    ({ approve, deny }) => !approve.some((keyword) => deny.map(normalizeLine).includes(normalizeLine(keyword))),
    "a word must not be in both `approve` and `deny`",
  );

const Email = z
  .strictObject({
    smtp: smtpOption.optional(),
    /** A mailbox API, in place of `smtp`. */
    mailbox: mailboxSettings.optional(),
    sendKey: secretSchema.optional(),
    /** For polling a message's status, if `sendKey` lacks read permission. */
    readKey: secretSchema.optional(),
    /** Default: the mailbox's own. */
    from: mailboxOption.optional(),
    /** The batching window for notifications to one recipient. */
    gather: durationSchema.default(2000),
    replies: Replies.optional(),
  })
  .refine(
    ({ smtp, from, mailbox, sendKey }) => (mailbox ? sendKey && !smtp : smtp && from),
    "specify either `smtp` and `from`, or `mailbox` and `sendKey`",
  );

export type EmailOptions = z.input<typeof Email>;

/** Returns the only address in a header or directory entry, or "" if it is missing or ambiguous. */
export function parseSingleAddress(text: string | null | undefined): string {
  const [first, second] = parseMailboxes(text?.trim() ?? "") ?? [];
  return first && !second ? first.address : "";
}

export function parseMailSettings(input: EmailOptions) {
  const { replies, ...email } = parseOptions("createService: email", Email, input);
  const from = email.from ?? email.mailbox?.from ?? "";
  const [address, sender] = [parseSingleAddress(replies?.address ?? from), parseSingleAddress(from)];
  return { ...email, from, replies: replies && { ...replies, address, sender } };
}

export function requirePublicUrl(publicUrl: string | undefined): string {
  if (publicUrl) return publicUrl;
  throw new Problem("invalid_option", {
    detail: "createService: `email` needs `publicUrl`, for the links in its notifications.",
    remedy: 'Set it to the base URL that reviewers use, such as "https://approvals.example.com".',
  });
}

export type MailSettings = ReturnType<typeof parseMailSettings>;
export type ReplySettings = NonNullable<MailSettings["replies"]>;
