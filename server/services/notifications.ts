// The delivery log: notifications, their delivery status, and resends.
import type { z } from "zod";
import { Problem } from "../../nodes/common/errors.js";
import { mayDecide } from "../../nodes/domain/quorum.js";
import { type ApprovalRequest, getTenant } from "../../nodes/domain/request.js";
import type { User } from "../../nodes/domain/schemas.js";
import type { Actor } from "../auth/identity.js";
import { createForbiddenError, createNotFoundError, hasRole, isAdmin } from "../auth/permissions.js";
import type { NotificationQuery, NotificationView } from "../common/schemas/notifications.js";
import { ACCOUNT_CHANNEL } from "../store/access.js";
import type { Db } from "../store/db.js";
import {
  listNotifications,
  listRequestNotifications,
  type Notification,
  readNotification,
  requeueNotification,
} from "../store/outbox.js";
import { readRequest } from "../store/requests.js";
import { toIsoTime } from "./requests/views.js";

const MAX_RESENDS = 20;

const mayReadDeliveryLog = (user: User) => hasRole(user, "admin", "auditor") && !hasRole(user, "agent");

/** A request's approvers manage only its email notifications. Endpoints and their responses are for operators. */
const isApproverOfEmail = (user: User, notification: Notification, request?: ApprovalRequest) =>
  notification.channel === "email" && request !== undefined && mayDecide(user, request);

const maySeeNotification = (user: User, notification: Notification, request?: ApprovalRequest) =>
  getTenant(user) === notification.tenant &&
  (mayReadDeliveryLog(user) || isApproverOfEmail(user, notification, request));

const mayResend = (user: User, notification: Notification, request?: ApprovalRequest) =>
  isAdmin(user) || isApproverOfEmail(user, notification, request);

function toNotificationView(user: User, notification: Notification, request?: ApprovalRequest): NotificationView {
  const { id, requestId, version, event, channel, status, attempts, sentAt, dueAt, lease } = notification;
  return {
    id,
    requestId,
    version,
    event,
    channel,
    status,
    attempts,
    recipient: notification.recipient ?? undefined,
    address: notification.address ?? undefined,
    cause: notification.cause ?? undefined,
    createdAt: toIsoTime(notification.createdAt),
    sentAt: sentAt === null ? undefined : toIsoTime(sentAt),
    nextAttemptAt: dueAt === null || lease ? undefined : toIsoTime(dueAt),
    can: { resend: mayResend(user, notification, request) && notification.resends < MAX_RESENDS },
  };
}

interface Dependencies {
  db: Db;
  /** Throws `not_found` unless the user may see the request. */
  findRequest(user: User, id: string): Promise<{ request: ApprovalRequest }>;
}

export class NotificationService {
  constructor(private readonly dependencies: Dependencies) {}

  async listByRequest({ user }: Actor, requestId: string) {
    const { request } = await this.dependencies.findRequest(user, requestId);
    const notifications = await listRequestNotifications(this.dependencies.db, request.id);
    const visible = notifications.filter((notification) => maySeeNotification(user, notification, request));
    return { items: visible.map((notification) => toNotificationView(user, notification, request)) };
  }

  async list({ user }: Actor, query: z.output<typeof NotificationQuery>) {
    if (!mayReadDeliveryLog(user)) throw createForbiddenError("Only an admin or an auditor may read the delivery log.");
    const { items, cursor } = await listNotifications(this.dependencies.db, getTenant(user), query);
    return { items: items.map((notification) => toNotificationView(user, notification)), cursor };
  }

  async resend({ user }: Actor, id: string) {
    const { db } = this.dependencies;
    const notification = await readNotification(db, id);
    const { request } = (notification && (await readRequest(db, notification.requestId))) ?? {};
    const hasTarget = request !== undefined || notification?.channel === ACCOUNT_CHANNEL;
    if (!notification || !hasTarget || !maySeeNotification(user, notification, request))
      throw createNotFoundError("notification");
    if (!mayResend(user, notification, request))
      throw createForbiddenError("Only an admin or a reviewer may resend a notification.");
    if (notification.resends >= MAX_RESENDS) {
      const detail = `Notification ${id} has been resent ${MAX_RESENDS} times.`;
      throw new Problem("too_many_resends", { status: 429, detail, remedy: "Share the request's URL directly." });
    }
    return toNotificationView(user, (await requeueNotification(db, id)) ?? notification, request);
  }
}
