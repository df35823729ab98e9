// The API schemas of notifications, and the webhook payload.
import { z } from "zod";
import { EventType, Name, type Outcome, type Ruling, type Status, type Tier } from "../../../nodes/domain/schemas.js";
import { PageQuery } from "./common.js";

/** `queued` with a `cause` is being retried. `skipped` became obsolete before delivery, e.g. after an edit. */
export const NotificationStatus = z.enum(["queued", "sent", "failed", "bounced", "skipped"]);
export type NotificationStatus = z.infer<typeof NotificationStatus>;

export const NotificationView = z
  .object({
    id: z.uuid(),
    requestId: z.uuid().describe("On the channel `account-email`, the id of the audit chain"),
    version: z.int(),
    event: EventType.or(z.templateLiteral([z.enum(["account", "key"]), ".", z.string()])).describe(
      "The event type. `ignored` is the response to a rejected email reply",
    ),
    channel: z.string().describe("`email`, `account-email`, a webhook's name, or a notifier's"),
    recipient: z.string().optional().describe("A user's id"),
    address: z.string().optional(),
    status: NotificationStatus,
    cause: z.string().optional().describe("The reason that delivery failed"),
    attempts: z.int(),
    createdAt: z.iso.datetime(),
    sentAt: z.iso.datetime().optional(),
    nextAttemptAt: z.iso.datetime().optional(),
    can: z.object({ resend: z.boolean() }),
  })
  .meta({ id: "Notice" });
export type NotificationView = z.infer<typeof NotificationView>;

export const NotificationList = z.object({ items: z.array(NotificationView) });

export const NotificationQuery = PageQuery.extend({ status: NotificationStatus.optional(), channel: Name.optional() });

/** The event types that are sent to webhooks and notifiers. */
export const NotifiedEventType = EventType.extract([
  ...["proposed", "revised", "voted", "approved", "denied", "expired", "cancelled", "voided"],
  ...["reminded", "escalated", "reassigned", "unknown", "finished", "late", "commented"],
] as const);
export type NotifiedEventType = z.infer<typeof NotifiedEventType>;

/** The payload for webhooks and notifiers: the request's state at the event, without its arguments. */
export interface NotificationPayload {
  type: `request.${NotifiedEventType}`;
  timestamp: string;
  data: {
    /** The request's id. */
    id: string;
    /** Orders the events of one request. */
    seq: number;
    threadId: string;
    tenant?: string;
    action: string;
    tier: Tier;
    requester: string;
    version: number;
    digest: string;
    ruling: Ruling["kind"];
    /** Absent if the call contains a sensitive value. */
    title?: string;
    status: Status;
    outcome: Outcome | null;
    actor?: string;
    /** With `request.denied`: the agent was asked to propose again. */
    changesRequested?: true;
    /** With `request.commented`: the ids of the mentioned users. The text is never sent. */
    mentions?: string[];
    expiresAt: string;
    /** The request's inspector URL, if `publicUrl` is set. */
    url?: string;
  };
}
