// Emails a user when their account or one of their keys changes.

import { hash, randomBytes } from "node:crypto";
import { escapeInvisibleCharacters } from "../../../nodes/common/invisible-characters.js";
import { PASSWORD_LINK_FRAGMENT } from "../../common/password-rules.js";
import { readAccessEvent } from "../../store/access.js";
import { prepareMessages } from "../../store/mail.js";
import type { Notification } from "../../store/outbox.js";
import { LINK_LIFETIME_HOURS, storePasswordLink } from "../../store/password-links.js";
import { type Channel, type ChannelDependencies, DeliveryError } from "../channel.js";
import { type EmailOptions, parseMailSettings, requirePublicUrl } from "./options.js";
import { computeMessageKey } from "./reply-tokens.js";
import { type EmailContent, renderEmail } from "./templates.js";
import { openMailTransport } from "./transport.js";

interface AccessEvent {
  type: string;
  at: number;
  actor?: string;
  facts: { name?: string; roles?: string[]; changed?: string[]; disabled?: boolean; provider?: string };
}

const SUBJECTS: Record<string, string> = {
  "account.created": "An account was created for you",
  "account.password_changed": "Your password was changed",
  "account.invited": "Choose your password",
  "account.reset_requested": "Reset your password",
  "account.linked": "A sign-in provider was linked to your account",
  "account.released": "Your account was removed",
  "key.created": "An API key was created in your name",
  "key.revoked": "One of your API keys was revoked",
};

function createAccountEmail(publicUrl: string, { type, at, actor, facts }: AccessEvent): EmailContent {
  const { name, roles, changed, disabled, provider } = facts;
  const rows = Object.entries({
    By: actor ?? "an operator",
    Time: new Date(at).toUTCString(),
    Key: name,
    Provider: provider,
    Changed: changed?.map((field) => (field === "disabled" ? "status" : field)).join(", "),
    Status: changed?.includes("disabled") && (disabled ? "disabled" : "enabled"),
    Roles: roles && (roles.join(", ") || "none"),
  }).flatMap(([label, value]): [string, string][] => (value ? [[label, escapeInvisibleCharacters(value)]] : []));
  return {
    subject: `Countersign: ${SUBJECTS[type] ?? "Your account was changed"}`,
    blocks: [
      { rows },
      "If you did not expect this change, report it to an auditor or another admin.",
      { buttons: [{ label: "Open Countersign", href: `${publicUrl}/` }] },
    ],
  };
}

const createLinkEmail = (href: string, { type, actor }: AccessEvent, expiresAt: number): EmailContent => ({
  subject: `Countersign: ${SUBJECTS[type]}`,
  blocks: [
    actor
      ? `${escapeInvisibleCharacters(actor)} invites you to choose a password.`
      : "A password reset was requested for your account.",
    { buttons: [{ label: "Choose a password", href }] },
    `The link works once, until ${new Date(expiresAt).toUTCString()}. If you did not expect it, ignore this message.`,
  ],
});

export function createAccountChannel(options: EmailOptions, { db, publicUrl }: ChannelDependencies): Channel {
  const baseUrl = requirePublicUrl(publicUrl);
  const transport = openMailTransport(parseMailSettings(options));

  /** A link's token is created at delivery, so that it is never stored. */
  async function createContent(event: AccessEvent, id: string, tenant: string) {
    const lifetimeHours = LINK_LIFETIME_HOURS[event.type];
    if (!lifetimeHours) return createAccountEmail(baseUrl, event);
    const token = randomBytes(32).toString("base64url");
    const expiresAt = new Date(event.at).getTime() + lifetimeHours * 3_600_000;
    if (!(await storePasswordLink(db, { id, tenant, tokenHash: hash("sha256", token), expiresAt })))
      throw new DeliveryError(`Account ${id} is disabled or deleted.`, { status: "failed" });
    return createLinkEmail(`${baseUrl}/${PASSWORD_LINK_FRAGMENT}${token}`, event, expiresAt);
  }

  async function sendNotification(notification: Notification, signal: AbortSignal) {
    const { id, requestId: chainId, seq, address: to, providerId } = notification;
    if (providerId && transport.pollStatus) return transport.pollStatus(providerId, signal);
    const event = await readAccessEvent<AccessEvent>(db, chainId, seq);
    if (!event || !to)
      throw new DeliveryError(`Event ${seq} of audit chain ${chainId} is missing.`, { status: "failed" });
    const key = computeMessageKey([notification]);
    const content = await createContent(event, to, notification.tenant);
    await prepareMessages(db, [{ id, key, to }]);
    await transport.send({ key, to, isAutoReply: false, ...renderEmail(content) }, signal);
  }

  return {
    async deliver(notifications, attemptDelivery) {
      for (const notification of notifications)
        await attemptDelivery([notification], (signal) => sendNotification(notification, signal));
    },
    close: () => transport.close?.(),
  };
}
