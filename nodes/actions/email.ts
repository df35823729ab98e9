import { createTransport, type NodemailerError, type SendMailOptions, type SMTPTransportOptions } from "nodemailer";
import { encodeWord } from "nodemailer/lib/mime-funcs";
import { resolveSMTPOptions } from "nodemailer/lib/shared";
import { z } from "zod";
import { type AccessTokenAuth, fetchAccessToken, isAccessTokenAuth } from "../common/access-token.js";
import { normalizeAddress } from "../common/email-address.js";
import { getErrorMessage, NotExecuted } from "../common/errors.js";
import { isPlainObject } from "../common/json.js";
import { isLoopbackHost, isTransientNetworkError } from "../common/network.js";
import { functionSchema, parseOptions } from "../common/options.js";
import { defineAction, partial, succeeded } from "../execution/action.js";
import { type AttachmentLoader, loadPinnedAttachments, type PinnedAttachment, pinAttachments } from "./attachments.js";
import {
  type CommonOptions,
  commonOptions,
  escapedPasswordCheck,
  getProviderTimeoutMs,
  runBeforeEffect,
  withDefaults,
} from "./common.js";
import {
  alignBodies,
  displayMessage,
  listRecipients,
  mailboxOption,
  messageSchema,
  normalizeRecipients,
  parseMailboxes,
} from "./message.js";

// An edit that removes one attachment returns the others in resolved form, so an object with an id is valid too.
const attachmentIds = z.array(z.union([z.string(), z.looseObject({ id: z.string() })])).max(100);

const emailSchema = messageSchema.extend({
  attachments: attachmentIds.optional().describe("The ids of files to attach"),
});

export type EmailInput = z.output<typeof emailSchema>;
/** The resolved message, which is displayed, evaluated by the policy and sent. */
export type EmailArgs = Omit<EmailInput, "attachments"> & {
  from: string;
  replyTo?: string;
  attachments?: PinnedAttachment[];
};

export interface EmailResult {
  messageId: string;
  accepted: string[];
  rejected: string[];
  /** The rejected recipients that got a 4xx reply. Only these are retried. */
  deferred?: string[];
  response: string | undefined;
}

export interface SendEmailOptions extends CommonOptions<EmailInput, EmailArgs> {
  /** `smtp://user:password@host:587`, `smtps://…`, or nodemailer's SMTP options. */
  smtp: string | SMTPTransportOptions | (Omit<SMTPTransportOptions, "auth"> & { auth: AccessTokenAuth });
  from: string;
  replyTo?: string;
  /** Without it, a message can have no attachments. */
  attachments?: AttachmentLoader;
}

const isSmtp = (smtp: unknown) =>
  typeof smtp === "string"
    ? /^smtps?:\/\/./i.test(smtp.trim())
    : isPlainObject(smtp) && Boolean(smtp.host || smtp.service || smtp.url);

export const smtpOption = z
  .custom<SendEmailOptions["smtp"]>(
    isSmtp,
    "expected a URL such as smtp://user:password@host:587, or options with a host",
  )
  .check(escapedPasswordCheck);

const emailOptions = commonOptions.extend({
  smtp: smtpOption,
  from: mailboxOption,
  replyTo: mailboxOption.optional(),
  attachments: functionSchema().optional(),
});

/** Sends one message over SMTP. */
export function sendEmail(options: SendEmailOptions) {
  parseOptions("sendEmail()", emailOptions, options);
  const { smtp, from, replyTo, attachments: load } = options;
  const noAttachments = attachmentIds.max(0, "this action cannot attach files").optional();
  return defineAction({
    ...withDefaults(options, { name: "send_email", description: `Send an email from ${from}.`, tier: "send" }),
    schema: load ? emailSchema : emailSchema.extend({ attachments: noAttachments }),
    resolve: async ({ attachments, ...message }, info): Promise<EmailArgs> => {
      const ids = attachments?.map((entry) => (typeof entry === "string" ? entry : entry.id));
      const resolved = { from, replyTo, ...message, ...normalizeRecipients(message) };
      return ids ? { ...resolved, attachments: await pinAttachments(load, ids, info) } : resolved;
    },
    display: displayMessage,
    onEdit: alignBodies,
    execute: async (args, info) => {
      const attachments = await runBeforeEffect(() => loadPinnedAttachments(load, args.attachments ?? [], info));
      const previous = info.partialResult as EmailResult | undefined;
      // nodemailer reports the domain of a non-ASCII address in Unicode, and `args` have it in ASCII.
      const deferred = previous?.deferred?.map(normalizeAddress);
      const recipients = listRecipients(args).filter((address) => !previous || deferred?.includes(address));
      const message = { ...composeMessage(args, info.idempotencyKey, recipients), attachments, signal: info.signal };
      return reportDelivery(await submitMessage(smtp, getProviderTimeoutMs(options), message), previous);
    },
  });
}

const isTemporaryReply = ({ responseCode = 0 }: NodemailerError) => responseCode >= 400 && responseCode < 500;

/** Merges the server's replies with those of `earlier` attempts. */
function reportDelivery(delivery: Awaited<ReturnType<typeof submitMessage>>, previous: EmailResult | undefined) {
  const { messageId, response, rejectedErrors = [] } = delivery;
  const accepted = [...(previous?.accepted ?? []), ...delivery.accepted];
  const rejected = [...new Set([...(previous?.rejected ?? []), ...delivery.rejected]).difference(new Set(accepted))];
  const result: EmailResult = { messageId, accepted, rejected, response };
  if (!rejected.length) return succeeded(result, { providerId: messageId });
  const replies = new Map(rejectedErrors.map((reply) => [reply.recipient, ` (${reply.response})`]));
  const error = `The server refused ${rejected.map((address) => address + (replies.get(address) ?? "")).join(", ")}`;
  const deferred = rejectedErrors.filter(isTemporaryReply).flatMap(({ recipient }) => recipient ?? []);
  const retry = deferred.length > 0;
  // LMTP rejects recipients after the message data, and nodemailer does not throw even if all are rejected.
  if (!accepted.length) throw new NotExecuted(error, { retry });
  return partial(retry ? { ...result, deferred } : result, { providerId: messageId, error, retry });
}

export function composeMessage(
  args: EmailArgs,
  idempotencyKey: string,
  recipients = listRecipients(args),
): SendMailOptions {
  const { to, cc, replyTo, subject, text, html, inReplyTo } = args;
  const from = parseMailboxes(args.from)?.[0];
  if (!from) throw new NotExecuted("from is not an email address.");
  return {
    envelope: { from: from.address, to: recipients },
    // Deterministic, so that the message can be found in the server's log when the outcome is unknown.
    messageId: `<${idempotencyKey.replace(/[^\w.-]/g, "-")}@${from.address.split("@")[1]}>`,
    // Text that resembles an RFC 2047 encoded word is itself encoded, or a mail client would decode it.
    subject: subject.includes("=?") ? encodeWord(subject, "B", 52) : subject,
    from,
    to,
    cc,
    replyTo,
    text,
    html,
    inReplyTo,
    references: inReplyTo,
  };
}

type TokenCallback = (error: Error | null, token?: string, expires?: number) => void;

function toTransportOptions(smtp: SendEmailOptions["smtp"]): SMTPTransportOptions {
  if (typeof smtp === "string") return { url: smtp.trim() };
  const { auth } = smtp;
  if (!isAccessTokenAuth(auth)) return smtp as SMTPTransportOptions;
  const provisionCallback = (_user: string, _renew: boolean, callback: TokenCallback) =>
    // An expiry in the past keeps nodemailer from caching the token.
    void fetchAccessToken(auth).then((token) => callback(null, token, 1), callback);
  return { ...smtp, auth: { type: "OAuth2", user: auth.user, provisionCallback } };
}

/** Requires STARTTLS, except on loopback or where `smtp` itself sets `requireTLS` or `ignoreTLS`. */
export function openTransport(smtp: SendEmailOptions["smtp"], connectionTimeout: number) {
  const options = toTransportOptions(smtp);
  const { host = "localhost", proxy, ignoreTLS, requireTLS } = resolveSMTPOptions(options);
  const isLocal = isLoopbackHost(host) && !proxy;
  return createTransport({
    connectionTimeout,
    ...options,
    requireTLS: requireTLS ?? !(isLocal || ignoreTLS),
    disableFileAccess: true,
    disableUrlAccess: true,
  });
}

export async function submitMessage(
  smtp: SendEmailOptions["smtp"],
  connectionTimeout: number,
  message: SendMailOptions,
) {
  let isDataStarted = false;
  const transport = await runBeforeEffect(() => openTransport(smtp, connectionTimeout));
  // nodemailer's errors omit the SMTP phase. It opens the message stream only after the greeting and authentication.
  transport.use("stream", (mail, next) => {
    mail.message.processFunc((stream) => {
      isDataStarted = true;
      return stream;
    });
    next();
  });
  try {
    return await transport.sendMail(message);
  } catch (cause) {
    const error = cause as NodemailerError;
    const { code, responseCode = 0, rejectedErrors = [] } = error;
    const retry = responseCode ? [error, ...rejectedErrors].some(isTemporaryReply) : isTransientNetworkError(error);
    // The server's reply is omitted, because it can quote the password.
    if (code === "EAUTH" && responseCode)
      throw new NotExecuted(`The server refused the login (${responseCode}).`, { retry });
    const isRejected = code === "EENVELOPE" || (code === "EMESSAGE" && responseCode >= 400);
    if (isRejected || !isDataStarted) throw new NotExecuted(getErrorMessage(cause), { cause, retry });
    throw new Error(`${getErrorMessage(cause)}. The server may have accepted the message ${message.messageId}.`, {
      cause,
    });
  } finally {
    transport.close();
  }
}
