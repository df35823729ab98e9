// Permission checks. The permission to decide is `mayDecide` in nodes/domain, since the recheck uses it too.

import { PROPOSAL_GRAPH } from "../../graphs/proposal.js";
import { Problem } from "../../nodes/common/errors.js";
import { isNamed } from "../../nodes/domain/policy.js";
import { actsForRequester, findOrderConflict, findVoteConflict, mayDecide } from "../../nodes/domain/quorum.js";
import { type ApprovalRequest, getTenant, isAwaitingRetry, isUnclaimed } from "../../nodes/domain/request.js";
import type { User } from "../../nodes/domain/schemas.js";
import type { RequestView } from "../common/schemas/requests.js";
import type { ThreadView } from "../common/schemas/threads.js";
import { encodeAudience } from "../store/codecs/request.js";
import type { VisibilityScope } from "../store/requests.js";
import type { Thread } from "../store/types.js";

export const hasRole = (user: User, ...roles: string[]) => roles.some((role) => user.roles.includes(role));

export const mayStart = (user: User) => hasRole(user, "agent", "requester");

/** An agent is never an admin: by choosing its approvers it would control the decision. */
export const isAdmin = (user: User) => hasRole(user, "admin") && !hasRole(user, "agent");

export const getVisibilityScope = (user: User): VisibilityScope => ({
  tenant: getTenant(user),
  user: user.id,
  audience: encodeAudience({ roles: user.roles, users: [user.id] }),
  all: hasRole(user, "auditor", "admin"),
});

export const maySee = (user: User, request: ApprovalRequest) =>
  getTenant(user) === request.tenant &&
  (user.id === request.requester ||
    hasRole(user, "auditor", "admin") ||
    isNamed(user, request.deciders) ||
    mayDecide(user, request));

/** The requester's side never reads the approvers' discussion, whatever other roles it has. */
export const mayReadComments = (user: User, request: ApprovalRequest) =>
  mayDecide(user, request) ||
  (hasRole(user, "auditor", "admin") && !hasRole(user, "agent") && !actsForRequester(user, request));

export const isStarter = (user: User, thread: Thread) =>
  getTenant(user) === thread.tenant && user.id === thread.state.starter.id;

/** The permissions of `user` on `request`, regardless of its status. */
export function getRequestPermissions(user: User, request: ApprovalRequest): RequestView["can"] {
  const isApprover = mayDecide(user, request);
  const admin = isAdmin(user);
  return {
    decide: isApprover,
    edit: isApprover,
    settle: isApprover,
    cancel: admin || user.id === request.requester,
    reassign: admin,
  };
}

/** The permissions that the current status of `request` allows `user` to use. */
export function getRequestCapabilities(user: User, request: ApprovalRequest): RequestView["can"] {
  const permissions = getRequestPermissions(user, request);
  const isOpen = isUnclaimed(request);
  return {
    decide:
      permissions.decide &&
      request.status === "pending" &&
      !findVoteConflict(user, request) &&
      !findOrderConflict(user, request),
    edit: permissions.edit && isOpen && request.current.editable?.length !== 0,
    settle: permissions.settle && request.outcome === "unknown",
    cancel: permissions.cancel && (isOpen || isAwaitingRetry(request)),
    reassign: permissions.reassign && (request.status === "pending" || request.outcome === "unknown"),
  };
}

/** The permissions of `user` on `thread`, regardless of its status. `mayInspect` is that hook's result. */
export function getThreadPermissions(user: User, thread: Thread, mayInspect: boolean): ThreadView["can"] {
  const starter = isStarter(user, thread);
  const mayRun = starter && mayStart(user);
  const admin = isAdmin(user);
  return {
    inspect: starter || mayInspect,
    input: mayRun,
    resume: mayRun || (mayInspect && (admin || hasRole(user, "reviewer"))),
    cancel: starter || admin,
    retry: mayRun || admin,
    // A fork of a proposal would create a proposal that bypasses its caller's rate limits.
    fork: (mayRun && thread.graph !== PROPOSAL_GRAPH) || admin,
  };
}

export const createNotFoundError = (resource: string) =>
  new Problem("not_found", {
    status: 404,
    detail: `There is no such ${resource}, or you have no permission to view it.`,
    remedy: "Check the id and the authenticated user.",
  });

export const createForbiddenError = (detail: string, remedy = "Ask a user who has that permission.") =>
  new Problem("forbidden", { status: 403, detail, remedy });
