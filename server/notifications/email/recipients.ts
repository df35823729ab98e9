// Selects the recipients of an email notification.
import { isNamed } from "../../../nodes/domain/policy.js";
import { findOrderConflict, hasVoted, mayDecide } from "../../../nodes/domain/quorum.js";
import type { ApprovalRequest } from "../../../nodes/domain/request.js";
import { User } from "../../../nodes/domain/schemas.js";
import { type Identity, parseUser } from "../../auth/identity.js";
import type { Notification } from "../../store/outbox.js";
import { DeliveryError } from "../channel.js";

export async function findUser(identity: Identity, id: string, tenant: string): Promise<User | undefined> {
  const entry = await identity.find(id, tenant || null);
  return entry ? parseUser(entry, "The result of identity.find") : undefined;
}

const isFirstOfVersion = ({ event }: Notification) => event === "proposed" || event === "revised";

/** A step that the request never reached is not notified, also after the decision. */
function isOutOfTurn(user: User, request: ApprovalRequest): boolean {
  const conflict = findOrderConflict(user, request);
  return request.status === "pending" ? conflict !== undefined : conflict === "waiting";
}

/** Returns why a notification is obsolete. A version's first notification is sent even after the decision, and reports it. */
export function findSkipReason(
  notification: Notification,
  request: ApprovalRequest,
  user: User | undefined,
): string | undefined {
  if (!user || !mayDecide(user, request))
    return `${notification.recipient} may no longer decide request ${request.id}.`;
  if (["ignored", "late", "commented"].includes(notification.event)) return undefined;
  if (notification.version < request.current.number)
    return `Version ${request.current.number} has replaced version ${notification.version}.`;
  if (isOutOfTurn(user, request)) return `The current step does not include ${user.id}.`;
  const needsAction = request.outcome === "unknown" || (request.status === "pending" && !hasVoted(request, user));
  return needsAction || isFirstOfVersion(notification)
    ? undefined
    : `The request needs no further action from ${user.id}.`;
}

/** Returns the users to notify, and the key that prevents notifying one of them twice. */
export async function selectRecipients(identity: Identity, notification: Notification, request: ApprovalRequest) {
  const { ruling } = request.current;
  const approvers =
    (notification.event === "escalated" && ruling.kind === "review" && ruling.escalate) || request.deciders;
  const entries = await Promise.all([
    ...approvers.roles.map((role) => identity.members?.(role, request.tenant || undefined) ?? []),
    ...approvers.users.map(async (id) => (await identity.find(id, request.tenant || null)) ?? []),
  ]);
  // One malformed directory entry must not block the other recipients.
  const eligibleUsers = entries
    .flat()
    .flatMap((user) => User.safeParse(user).data ?? [])
    .filter((user) => isNamed(user, approvers) && mayDecide(user, request) && !isOutOfTurn(user, request));
  if (!eligibleUsers.length) {
    for (const user of entries.flat()) parseUser(user, "The result of identity.members or identity.find");
    const hint = approvers.roles.length && !identity.members ? ": `identity.members` is not set" : "";
    const names = [...approvers.roles.map((role) => `the role ${role}`), ...approvers.users].join(", ");
    throw new DeliveryError(`No eligible approver was found for ${names}${hint}.`, { status: "failed" });
  }
  const isFirst =
    isFirstOfVersion(notification) || (notification.event === "reassigned" && request.status === "pending");
  return {
    people: eligibleUsers.filter((user) => isFirst || request.status !== "pending" || !hasVoted(request, user)),
    occasion: isFirst ? `version ${notification.version}` : `event ${notification.seq}`,
  };
}
