// A client for mail APIs that queue a message and return its id.
import { z } from "zod";
import { InvalidArguments } from "../common/errors.js";
import { createHttpError, isSuccess, parseHttpUrl, sendHttpRequest } from "../common/http-client.js";
import { MB } from "../common/json.js";
import { durationSchema, parseOptions } from "../common/options.js";
import { secretSchema } from "./common.js";
import { mailboxOption, type Recipients } from "./message.js";

const STATUSES = ["queued", "sending", "sent", "failed", "unknown"] as const;
export type SendStatus = (typeof STATUSES)[number];

const createPathSchema = (defaultValue: string) => z.string().startsWith("/").default(defaultValue);
const createFieldSchema = (defaultValue: string) => z.string().min(1).default(defaultValue);

export const mailboxSettings = z.strictObject({
  /** The base URL of the API. */
  url: z.string().refine(parseHttpUrl, "expected an http or https URL with no password in it"),
  /** The provider's id for the mailbox. */
  id: z.string().min(1),
  /** The sender address. */
  from: mailboxOption,
  /** How long the provider deduplicates by `Idempotency-Key`. Without it, a send is never repeated. */
  keyWindow: durationSchema.optional(),
  auth: z
    .strictObject({ header: createFieldSchema("authorization"), prefix: z.string().default("Bearer ") })
    .prefault({}),
  paths: z
    .strictObject({
      send: createPathSchema("/mailboxes/{mailbox}/send"),
      status: createPathSchema("/sends/{id}"),
      messages: createPathSchema("/mailboxes/{mailbox}/messages"),
      message: createPathSchema("/mailboxes/{mailbox}/messages/{id}"),
    })
    .prefault({}),
  /** The provider's name for each field of a message, of a listing's query, and of a send. */
  fields: z
    .strictObject({
      ...{
        from: createFieldSchema("from"),
        to: createFieldSchema("to"),
        cc: createFieldSchema("cc"),
        bcc: createFieldSchema("bcc"),
        replyTo: createFieldSchema("reply_to"),
      },
      ...{
        subject: createFieldSchema("subject"),
        text: createFieldSchema("text"),
        html: createFieldSchema("html"),
        headers: createFieldSchema("headers"),
      },
      ...{
        inReplyTo: createFieldSchema("in_reply_to"),
        limit: createFieldSchema("limit"),
        cursor: createFieldSchema("cursor"),
      },
      ...{ id: createFieldSchema("id"), status: createFieldSchema("status"), error: createFieldSchema("error") },
    })
    .prefault({}),
  /** Maps the provider's status names to these, where they differ. */
  statuses: z.record(z.string(), z.enum(STATUSES)).default({}),
});

export type MailboxSettings = z.input<typeof mailboxSettings>;

/** Settings for a Mailera mailbox. Its idempotency window is unpublished, so repeats stop after ten minutes. */
export const mailera = (settings: MailboxSettings): MailboxSettings =>
  parseOptions("mailera()", mailboxSettings, { keyWindow: "10m", ...settings });

export interface MailboxMessage extends Recipients {
  /** Default: the mailbox's own. */
  from?: string;
  replyTo?: string;
  subject: string;
  text: string;
  html?: string;
  inReplyTo?: string;
  headers?: Record<string, string>;
}

export interface Send {
  id: string;
  status: SendStatus;
  error?: string;
}

type Signal = { signal?: AbortSignal };

/** Creates a client for one mailbox. The provider enforces the permissions of `key`. */
export function mailboxClient(settings: MailboxSettings, key: string) {
  const mailbox = parseOptions("The mailbox", mailboxSettings, settings);
  const { auth, paths, fields, statuses } = mailbox;
  const secretHeaders = { [auth.header]: auth.prefix + parseOptions("The mailbox's key", secretSchema, key) };

  function buildUrl(template: string, id = "") {
    // A URL treats dots as a parent segment, even when they are percent-encoded.
    if (/^\.+$/.test(id)) throw new InvalidArguments(`${JSON.stringify(id)} is not an id`);
    const expandedTemplate = template
      .replace("{mailbox}", encodeURIComponent(mailbox.id))
      .replace("{id}", encodeURIComponent(id));
    return new URL(mailbox.url.trim().replace(/\/+$/, "") + expandedTemplate);
  }

  async function requestJson(url: URL, signal = AbortSignal.timeout(30_000), post?: { body: string; key: string }) {
    const response = await sendHttpRequest({
      method: post ? "POST" : "GET",
      headers: {
        accept: "application/json",
        ...(post && { "content-type": "application/json", "idempotency-key": post.key }),
      },
      ...{ url, body: post?.body, secretHeaders, maxBytes: 4 * MB, connectMs: 10_000, signal },
    });
    if (!isSuccess(response)) throw createHttpError(response, { keyed: true });
    if (response.truncated) throw new Error("The provider's response is incomplete, or larger than 4 MB");
    return JSON.parse(response.body) as unknown;
  }

  function parseSend(response: unknown, knownId?: string): Send {
    const readField = (name: string) => name.split(".").reduce((parent, segment) => Object(parent)[segment], response);
    const id = knownId ?? readField(fields.id);
    if (typeof id !== "string" && typeof id !== "number") {
      throw new Error(`The provider accepted the message, but its response has no "${fields.id}". Set fields.id`);
    }
    const providerStatus = String(readField(fields.status));
    const status =
      STATUSES.find((candidate) => candidate === (statuses[providerStatus] ?? providerStatus.toLowerCase())) ??
      "unknown";
    const error = readField(fields.error);
    const send = { id: String(id), status };
    return error ? { ...send, error: typeof error === "string" ? error : JSON.stringify(error) } : send;
  }

  return {
    /** Queues `message`. Throws `NotExecuted` if this attempt provably queued nothing. */
    async send(message: MailboxMessage, { idempotencyKey, signal }: Signal & { idempotencyKey: string }) {
      const { from = mailbox.from } = message;
      const names = ["from", "to", "cc", "bcc", "replyTo", "subject", "text", "html", "inReplyTo", "headers"] as const;
      const fullMessage = { ...message, from };
      const body = JSON.stringify(Object.fromEntries(names.map((name) => [fields[name], fullMessage[name]])));
      return parseSend(await requestJson(buildUrl(paths.send), signal, { body, key: idempotencyKey }));
    },

    async status(id: string, { signal }: Signal = {}) {
      return parseSend(await requestJson(buildUrl(paths.status, id), signal), id);
    },

    /** Returns a page of messages, in the provider's format. */
    async listMessages({ limit, cursor, signal }: Signal & { limit?: number; cursor?: string } = {}) {
      const url = buildUrl(paths.messages);
      if (limit) url.searchParams.set(fields.limit, String(limit));
      if (cursor) url.searchParams.set(fields.cursor, cursor);
      return requestJson(url, signal);
    },

    async getMessage(id: string, { signal }: Signal = {}) {
      return requestJson(buildUrl(paths.message, id), signal);
    },
  };
}

export type MailboxClient = ReturnType<typeof mailboxClient>;
