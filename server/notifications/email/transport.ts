// Sends email by SMTP or through a mailbox API.
import type { NodemailerError } from "nodemailer";
import { composeMessage, openTransport } from "../../../nodes/actions/email.js";
import { mailboxClient, type Send } from "../../../nodes/actions/mailbox-client.js";
import { getErrorMessage } from "../../../nodes/common/errors.js";
import { computeDigest } from "../../../nodes/common/json.js";
import { DeliveryError } from "../channel.js";
import type { MailSettings } from "./options.js";
import { redactTokens } from "./reply-tokens.js";

export interface OutgoingEmail {
  key: string;
  to: string;
  subject: string;
  text: string;
  html: string;
  /** Whether it responds to an inbound message. */
  isAutoReply: boolean;
}

export interface MailTransport {
  send(message: OutgoingEmail, signal: AbortSignal): Promise<void>;
  /** Resolves if a message that the provider queued has been sent, and throws otherwise. */
  pollStatus?(providerId: string, signal: AbortSignal): Promise<void>;
  close?(): void;
}

export const CONNECT_TIMEOUT_MS = 10_000;

function buildMessage({ from, replies }: MailSettings, { key, to, isAutoReply, ...content }: OutgoingEmail) {
  const headers = {
    "Auto-Submitted": isAutoReply ? "auto-replied" : "auto-generated",
    "X-Auto-Response-Suppress": "All",
    // Some providers replace the Message-ID, and a bounce must still identify its notification.
    "X-Countersign-Notice": key,
  };
  return { ...content, from, to: [to], replyTo: replies?.address, headers };
}

function assertSent({ id, status, error = "The provider failed to send the message." }: Send) {
  if (status === "failed") throw new DeliveryError(redactTokens(error), { status: "failed" });
  if (status !== "sent") throw new DeliveryError(`The provider reports the message as ${status}.`, { providerId: id });
}

/** Omits the text of an authentication response, which can quote the password. */
export function describeSmtpError(error: unknown): string {
  const { code, responseCode } = error as NodemailerError;
  // nodemailer's message mentions retries that it did not make.
  if (code === "ECONNECTION" && !responseCode) return "The server closed the connection without a response.";
  return code === "EAUTH" && responseCode ? `The server refused the login (${responseCode}).` : getErrorMessage(error);
}

/** A backlog shares a few connections. Retries are left to the outbox, which records their cause. */
const POOL_OPTIONS = { pool: true, idleTimeout: 250, maxRequeues: 0 };

export function openMailTransport(settings: MailSettings): MailTransport {
  const { smtp = "", mailbox, sendKey = "", readKey = sendKey } = settings;
  if (mailbox) {
    const [sender, statusReader] = [mailboxClient(mailbox, sendKey), mailboxClient(mailbox, readKey)];
    return {
      async send(outgoing, signal) {
        const message = buildMessage(settings, outgoing);
        const send = await sender.send(message, { idempotencyKey: computeDigest(message), signal }).catch((error) => {
          throw new DeliveryError(redactTokens(getErrorMessage(error)));
        });
        assertSent(send);
      },
      pollStatus: async (id, signal) => assertSent(await statusReader.status(id, { signal })),
    };
  }
  const pool = openTransport(
    { ...(typeof smtp === "string" ? { url: smtp.trim() } : smtp), ...POOL_OPTIONS },
    CONNECT_TIMEOUT_MS,
  );
  return {
    close: () => pool.close(),
    async send(outgoing, signal) {
      const { headers, ...message } = buildMessage(settings, outgoing);
      try {
        const result = await pool.sendMail({ ...composeMessage(message, outgoing.key), headers, signal });
        if (result.rejectedErrors?.[0]) throw result.rejectedErrors[0];
      } catch (error) {
        const { command, code, responseCode = 0 } = error as NodemailerError;
        // A rejected login or sender is a configuration error, and is retried. A rejected recipient or message is permanent.
        const isPermanent = responseCode >= 500 && (command === "RCPT TO" || code === "EMESSAGE");
        throw new DeliveryError(redactTokens(describeSmtpError(error)), { status: isPermanent ? "failed" : "queued" });
      }
    },
  };
}
