// The message schema and display that the SMTP and mailbox actions share.
import addressparser from "nodemailer/lib/addressparser";
import { z } from "zod";
import { normalizeAddress } from "../common/email-address.js";
import { InvalidArguments } from "../common/errors.js";
import type { Display, EffectView } from "../domain/display.js";
import { formatCount, singleLineText, wellFormedText } from "./common.js";

const MAX_RECIPIENTS = 1000;

/** Parses the mailboxes in an address header. Returns `undefined` if any part is invalid or ambiguous. */
export function parseMailboxes(text: string): { name: string; address: string }[] | undefined {
  // The parser drops the text before a colon, so `ana:lima@example.com` would go to lima@example.com.
  if (text.replace(/"[^"]*"|\bmailto:/gi, "").includes(":")) return undefined;
  const parsed = [];
  for (const { name, address: input } of addressparser(text, { flatten: true })) {
    const address = normalizeAddress(input);
    // `ana lima@example.com` is a typo, not a display name; `boss@example.com <x@elsewhere.com>` is spoofed.
    const isTypo = name && !text.includes(`<${input}>`);
    const isSpoofed = name.includes("@") && name.toLowerCase() !== input.toLowerCase();
    if (!address || isTypo || isSpoofed) return undefined;
    parsed.push({ name, address });
  }
  return parsed.length ? parsed : undefined;
}

/** An option that names one mailbox: `a@example.com` or `Ana <a@example.com>`. */
export const mailboxOption = singleLineText.refine(
  (text) => parseMailboxes(text)?.length === 1,
  "expected one address, such as Support <help@example.com>",
);

const addresses = z.array(z.string().trim().max(2000).pipe(singleLineText)).max(MAX_RECIPIENTS);

export const messageSchema = z.strictObject({
  to: addresses.min(1).describe("Email addresses, one an entry"),
  cc: addresses.optional(),
  bcc: addresses.optional(),
  subject: singleLineText.max(900),
  text: wellFormedText.describe("The whole body, as plain text"),
  html: wellFormedText.optional().describe("The same body as HTML"),
  inReplyTo: z
    .string()
    .regex(/^<?[!-;=?-~]{1,900}>?$/, "expected a Message-ID")
    .optional()
    .describe("The Message-ID of the message that this one answers"),
});

/** Keeps an edit from leaving `text` and `html` with different content. Most mail clients show only `html`. */
export function alignBodies<Message extends { text?: unknown; html?: unknown }>(edited: Message, previous: Message) {
  const [isTextEdited, isHtmlEdited] = [edited.text !== previous.text, edited.html !== previous.html];
  if (edited.html === undefined || isTextEdited === isHtmlEdited) return edited;
  if (isHtmlEdited) throw new InvalidArguments("html was edited, but text was not. Edit both, or remove html");
  const { html: _, ...textOnly } = edited;
  return textOnly as Message;
}

export interface Recipients {
  to: string[];
  cc?: string[];
  bcc?: string[];
}

export const listRecipients = ({ to, cc = [], bcc = [] }: Recipients) => [...to, ...cc, ...bcc];

/** Normalizes to one bare address per entry, so that neither an approver nor a policy has to parse them. */
export function normalizeRecipients(input: Recipients): Recipients {
  const normalizeField = (field: string, entries: string[]) => {
    const parsed = entries.flatMap((entry, index) => {
      const mailboxes = parseMailboxes(entry);
      if (mailboxes) return mailboxes.map(({ address }) => address);
      throw new InvalidArguments(`${field}.${index} is not a plain email address, such as ana@example.com`);
    });
    return [...new Set(parsed)];
  };
  const recipients = {
    to: normalizeField("to", input.to),
    ...(input.cc && { cc: normalizeField("cc", input.cc) }),
    ...(input.bcc && { bcc: normalizeField("bcc", input.bcc) }),
  };
  if (listRecipients(recipients).length <= MAX_RECIPIENTS) return recipients;
  throw new InvalidArguments(`A message may have at most ${formatCount(MAX_RECIPIENTS, "recipient")}`, {
    tooLarge: true,
  });
}

export function displayMessage(message: Omit<Extract<EffectView, { kind: "message" }>, "kind">): Display {
  const { from, to, cc, bcc, replyTo, subject, text, html } = message;
  const attachments = message.attachments?.map(({ name, size, sha256 }) => ({ name, size, sha256 }));
  const [first, ...others] = new Set(listRecipients(message));
  return {
    title: `Send “${subject}” to ${first}${others.length ? ` and ${formatCount(others.length, "other")}` : ""}`,
    verb: "send",
    view: { kind: "message", from, to, cc, bcc, replyTo, subject, text, html, attachments },
  };
}
