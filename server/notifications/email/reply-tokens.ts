// The reply token and the message key, which link an inbound message to its notification.
import { hash, randomBytes } from "node:crypto";
import { computeDigest } from "../../../nodes/common/json.js";
import type { Notification } from "../../store/outbox.js";

/** The secret in a notification's subject, issued for one recipient and one version. */
export const createToken = () => `cs-${randomBytes(16).toString("hex")}`;

const TOKEN = /\bcs-[0-9a-f]{32}\b/gi;

export const hashToken = (token: string) => hash("sha256", token.toLowerCase());

/** Returns the last match, since the agent's title precedes the token. Header folding can insert whitespace. */
export const findToken = (subject: string) =>
  subject
    .replace(/\s/g, "")
    .match(/(?<=\[)cs-[0-9a-f]{32}(?=\])/gi)
    ?.at(-1);

export const redactTokens = (text: string) => text.replace(TOKEN, "[token]");

/** Part of the Message-ID, and not secret. Stable across retries, so that a mailbox can deduplicate. */
export const computeMessageKey = (notifications: Notification[]) =>
  `notice-${computeDigest(notifications.map(({ id, resends }) => [id, resends])).slice(0, 32)}`;

export const findMessageKey = (text: string) => text.match(/notice-[0-9a-f]{32}/g)?.at(-1);
