// Channels that send one payload per event, with the request's state at that event: webhooks, notifiers and callbacks.

import { isReadOrDraftTier } from "../../nodes/domain/policy.js";
import type { Outcome, Status } from "../../nodes/domain/schemas.js";
import { toPublicThreadId } from "../../nodes/domain/thread-id.js";
import { type NotificationPayload, NotifiedEventType } from "../common/schemas/notifications.js";
import { toIsoTime, toVersionView } from "../services/requests/views.js";
import { type Notification, readNotifiedEvent } from "../store/outbox.js";
import { readRequest } from "../store/requests.js";
import {
  type Channel,
  type ChannelDefinition,
  type ChannelDependencies,
  createRequestDeletedError,
} from "./channel.js";
import { guardEndpoint } from "./endpoint-guard.js";
import { buildRequestUrl, needsReviewer } from "./notification-text.js";
import type { Notifier, Send } from "./options.js";

const STATUS_AFTER_EVENT: Partial<Record<string, Status>> = {
  approved: "approved",
  unknown: "approved",
  finished: "approved",
  late: "approved",
  denied: "denied",
  expired: "expired",
  cancelled: "cancelled",
};

async function loadPayload(
  notification: Notification,
  dependencies: ChannelDependencies,
): Promise<NotificationPayload> {
  const { db, publicUrl, loadRedactor } = dependencies;
  const [stored, notified] = [await readRequest(db, notification.requestId), await readNotifiedEvent(db, notification)];
  if (!stored || !notified) throw createRequestDeletedError();
  const { id, threadId, tenant, action, requester, attempts } = stored.request;
  const { type, at, seq, actor, facts, digest } = notified.event;
  const redactor = await loadRedactor(stored.request);
  const { version, tier, ruling, display, expiresAt } = toVersionView(redactor, notified.version, digest);
  // After the claim, only a request whose outcome is unknown can be reassigned.
  const isUnknown = type === "unknown" || (type === "reassigned" && at > (attempts[0]?.startedAt ?? Infinity));
  return {
    type: `request.${type as NotifiedEventType}`,
    timestamp: toIsoTime(at),
    data: {
      id,
      seq,
      threadId: toPublicThreadId(threadId),
      tenant: tenant || undefined,
      action,
      tier,
      requester,
      version,
      digest,
      ruling: ruling.kind,
      title: typeof display?.title === "string" ? display.title.slice(0, 300) : undefined,
      status: STATUS_AFTER_EVENT[isUnknown ? "unknown" : type] ?? (facts.status as Status | undefined) ?? "pending",
      outcome: isUnknown ? "unknown" : ((facts.outcome as Outcome | undefined) ?? null),
      actor,
      changesRequested: facts.changesRequested as true | undefined,
      mentions: facts.mentions as string[] | undefined,
      expiresAt,
      url: publicUrl && buildRequestUrl(publicUrl, id, version),
    },
  };
}

/** Creates a channel that calls `send` once for each notification. */
export const createEventChannel = (send: Send, dependencies: ChannelDependencies): Channel => ({
  async deliver(notifications, attemptDelivery) {
    for (const notification of notifications) {
      const { id, resends } = notification;
      await attemptDelivery([notification], async (signal) =>
        send(await loadPayload(notification, dependencies), { id, signal, resent: resends > 0 }),
      );
    }
  },
});

export function defineNotifierChannel(notifier: Notifier & { webhookUrl?: URL }): ChannelDefinition {
  const { name, send, events = NotifiedEventType.options, tenant, forReviewers, webhookUrl } = notifier;
  return {
    name,
    acceptsEvent(request, event) {
      if (tenant !== undefined && tenant !== request.tenant) return false;
      if (!events.some((type) => type === event.type)) return false;
      if (forReviewers) return needsReviewer(request, event);
      // Reads and drafts that the policy allowed are not notified.
      return !isReadOrDraftTier(request.current.tier) || request.current.ruling.kind !== "allow";
    },
    open: (dependencies) => createEventChannel(guardEndpoint(dependencies.db, name, send, webhookUrl), dependencies),
  };
}
