// The transitions of a request's `status`.

import { Problem } from "../common/errors.js";
import { assignGroups, mergeDeciders, syncDeciders } from "./groups.js";
import {
  appendVote,
  findOrderConflict,
  findVoteConflict,
  hasVoted,
  isQuorumMet,
  isSamePerson,
  listDisplacedVotes,
  ORDER_CONFLICTS,
  omitVotes,
  resolveVotes,
  toPerson,
  VOID_REASONS,
} from "./quorum.js";
import {
  type ApprovalRequest,
  computeVersionDigest,
  getReminderTimes,
  isUnclaimed,
  type UserAction,
  type Version,
  type VoidVote,
} from "./request.js";
import type { Deciders, Ruling } from "./schemas.js";
import { listOpenSteps, listRulingGroups, listStepEscalations } from "./steps.js";
import { toPublicThreadId } from "./thread-id.js";
import { addConditions, applyEvent, chainTransitions, type Transition, toTransition } from "./transition.js";

export const getDeciders = (ruling: Ruling): Deciders =>
  ruling.kind === "review" ? { roles: ruling.roles, users: ruling.users } : { roles: [], users: [] };

const serializeDeciders = (ruling: Ruling) =>
  JSON.stringify([getDeciders(ruling), ruling.kind === "review" && ruling.each]);
export const hasSameDeciders = (a: Ruling, b: Ruling) => serializeDeciders(a) === serializeDeciders(b);

const UNDECIDED: Partial<ApprovalRequest> = {
  status: "pending",
  votes: [],
  decided: undefined,
  executeBy: undefined,
  checkAt: undefined,
};

/** Makes `version` the current one, with no votes, and applies its ruling. */
export function addVersion(request: ApprovalRequest, version: Version, { note }: { note?: string } = {}): Transition {
  const { ruling, cause, createdAt: at } = version;
  // A reassignment or an escalation persists across an edit, unless the policy names other approvers.
  const keepDeciders = cause !== "proposal" && hasSameDeciders(ruling, request.current.ruling);
  const change: Partial<ApprovalRequest> = {
    ...UNDECIDED,
    current: version,
    digest: computeVersionDigest(request.id, request.content.salt, version),
    content: { salt: request.content.salt },
    deciders: keepDeciders || ruling.kind === "deny" ? request.deciders : getDeciders(ruling),
    assignments: keepDeciders ? request.assignments : undefined,
    voidVotes: undefined,
    reviewed: request.reviewed || ruling.kind === "review",
    edited: request.edited || cause === "edit",
    drifts: cause === "drift" ? (request.drifts ?? 0) + 1 : undefined,
    escalated: keepDeciders && request.escalated,
    escalatedGroups: keepDeciders ? request.escalatedGroups : undefined,
    remindedAt: undefined,
    checks: undefined,
  };
  const facts = { cause, action: version.action, tier: version.tier, ruling: ruling.kind };
  const next =
    cause === "proposal"
      ? applyEvent(request, change, {
          type: "proposed",
          at,
          actor: request.requester,
          facts: {
            ...facts,
            threadId: toPublicThreadId(request.threadId),
            toolCallId: request.callSite.toolCallId,
            revises: request.revises?.requestId,
          },
        })
      : applyEvent(request, change, { type: "revised", at, actor: version.editedBy, facts, content: { note } });
  if (ruling.kind === "deny")
    return chainTransitions(next, terminateRequest(next.request, "denied", ruling.reason, at));
  if (ruling.kind === "review") return next;
  const approval = { status: "approved", executeBy: version.expiresAt } as const;
  return chainTransitions(
    next,
    applyEvent(next.request, approval, { type: "approved", at, facts: { channel: "policy" } }),
  );
}

/** Ends a request that has not been claimed. */
export function terminateRequest(
  request: ApprovalRequest,
  status: "denied" | "expired" | "cancelled",
  reason: string | undefined,
  by: UserAction | number,
  { note, changesRequested }: { note?: string; changesRequested?: true } = {},
): Transition {
  const [action, at] = typeof by === "number" ? [undefined, by] : [by, by.at];
  return applyEvent(
    request,
    { status, changesRequested, decided: action, checkAt: undefined, content: { ...request.content, reason } },
    {
      type: status,
      at,
      actor: action?.user.id,
      facts: { channel: action?.channel, changesRequested },
      content: { reason, note },
    },
  );
}

/** Cancels a request that its thread no longer makes. Only the lease holder can detect that, so the write is fenced. */
export function abandonRequest(request: ApprovalRequest, reason: string, now: number): Transition {
  if (!isUnclaimed(request)) return toTransition(request);
  return addConditions(terminateRequest({ ...request, abandoned: true }, "cancelled", reason, now), { fenced: true });
}

/** Expires the request if its deadline has passed. */
export function expireIfDue(request: ApprovalRequest, now: number): Transition {
  if (request.status === "pending" && now >= request.current.expiresAt) {
    return terminateRequest(request, "expired", "Nobody decided before the deadline.", now);
  }
  if (request.status === "approved" && isUnclaimed(request) && now >= (request.executeBy ?? 0)) {
    return terminateRequest(request, "expired", "The approval ran out before the call could be made.", now);
  }
  return toTransition(request);
}

/** Creates the error for a change to a request that is no longer pending. */
export function createAlreadyDecidedError({ id, status, outcome, decided }: ApprovalRequest): Problem {
  const by = decided?.user.id;
  return new Problem(status === "expired" ? "expired" : "already_decided", {
    status: 409,
    detail: `Request ${id} ${status === "expired" ? "has" : "was already"} ${status}${by ? ` by ${by}` : ""}.`,
    remedy: "Nothing was changed. Read the request for its current status.",
    extra: { requestStatus: status, outcome, decidedBy: by },
  });
}

export function assertCurrentVersion(request: ApprovalRequest, expected: { version: number; digest?: string }) {
  const { number, editedBy } = request.current;
  if (expected.version === number && (expected.digest ?? request.digest) === request.digest) return;
  throw new Problem("stale_version", {
    status: 409,
    detail:
      expected.version === number
        ? `The digest does not match version ${number} of request ${request.id}.`
        : `The input is for version ${expected.version}, but request ${request.id} is at version ${number}${editedBy ? `, edited by ${editedBy}` : ""}.`,
    remedy: "Read the request again, then decide.",
    extra: { version: number, editedBy },
  });
}

export interface Decision {
  decision: "approve" | "deny" | "request_changes";
  version: number;
  digest: string;
  reason?: string;
  note?: string;
}

/** Applies one user's decision. The caller has checked the user's permission. */
export function applyDecision(
  request: ApprovalRequest,
  { decision, reason, note, ...expected }: Decision,
  action: UserAction,
): Transition {
  const { ruling, expiresAt, number } = request.current;
  const actor = action.user.id;
  const changesRequested = decision === "request_changes" || undefined;
  const isDuplicate =
    decision === "approve"
      ? ["pending", "approved"].includes(request.status) && hasVoted(request, action.user)
      : request.status === "denied" &&
        request.changesRequested === changesRequested &&
        request.decided &&
        isSamePerson(request.decided.user, action.user);
  if (isDuplicate && expected.version === number && expected.digest === request.digest) return toTransition(request);
  if (request.status !== "pending" || ruling.kind !== "review") throw createAlreadyDecidedError(request);
  assertCurrentVersion(request, expected);
  const conditions = { until: expiresAt };
  const orderConflict = hasVoted(request, action.user) ? undefined : findOrderConflict(action.user, request);
  if (orderConflict && (decision === "approve" || orderConflict === "waiting")) {
    const detail = `User ${actor} cannot ${decision === "approve" ? "approve" : "decide"} request ${request.id}. ${ORDER_CONFLICTS[orderConflict]}`;
    throw new Problem("forbidden", { status: 403, detail, remedy: "Read `groups` for the step that decides next." });
  }
  if (decision !== "approve")
    return addConditions(
      terminateRequest(request, "denied", reason?.trim() || undefined, action, { note, changesRequested }),
      conditions,
    );

  const conflict = findVoteConflict(action.user, request);
  if (conflict) {
    const detail = `An approval by ${actor} would not count. ${VOID_REASONS[conflict]}`;
    throw new Problem("forbidden", { status: 403, detail, remedy: "Ask another approver." });
  }
  const displaced = listDisplacedVotes(action.user, request);
  const voiding = displaced.length ? voidVotes(request, displaced, action.at) : toTransition(request);
  const base = voiding.request;
  const votes = appendVote(base, action);
  const groups = listRulingGroups(request);
  const openBefore = listOpenSteps(groups, base.votes);
  const facts = {
    opensStep: listOpenSteps(groups, votes).some((group) => !openBefore.includes(group)) || undefined,
    channel: action.channel,
    person: action.user.person === actor ? undefined : action.user.person,
    groups: ruling.each && votes.at(-1)?.groups.map(({ index }) => index),
  };
  const event = { at: action.at, actor, facts, content: { reason, note } };
  const content = { salt: request.content.salt, remark: reason?.trim() || undefined };
  const approval = { status: "approved", decided: action, executeBy: action.at + ruling.executeWithin } as const;
  const voting = isQuorumMet({ ...base, votes })
    ? applyEvent(base, { ...approval, votes, content }, { ...event, type: "approved" }, conditions)
    : applyEvent(base, { votes, ...syncDeciders(base) }, { ...event, type: "voted" }, conditions);
  return chainTransitions(voiding, voting);
}

/** Removes `voided` from the votes and returns the request to `pending`. The other votes remain valid. */
export function voidVotes(request: ApprovalRequest, voided: VoidVote[], at: number): Transition {
  const reason = voided.length
    ? `The vote of ${voided.map(({ user }) => user.id).join(", ")} is void, so it needs another.`
    : "A group has not reached its quorum.";
  const change = {
    ...UNDECIDED,
    ...syncDeciders(request),
    votes: omitVotes(resolveVotes(request), voided),
    voidVotes: [...omitVotes(request.voidVotes ?? [], voided), ...voided],
    content: { ...request.content, reason },
  };
  const facts = { users: voided.map(({ user }) => user.id), reasons: voided.map((vote) => vote.reason) };
  return applyEvent(request, change, { type: "voided", at, facts });
}

/** Replaces the members of the group at index `group`, or of every group. Votes stay in their groups. */
export function applyReassignment(
  request: ApprovalRequest,
  { roles, users }: Deciders,
  action: UserAction,
  { group, note }: { group?: number; note?: string } = {},
): Transition {
  const assignment = { roles, users, by: toPerson(action.user) };
  const change = assignGroups(request, ({ index, members }) => (index === (group ?? index) ? assignment : members));
  return applyEvent(
    request,
    { ...change, votes: resolveVotes(request) },
    { type: "reassigned", at: action.at, actor: action.user.id, facts: { roles, users, group }, content: { note } },
  );
}

/** Escalates or reminds, if either is due. Neither approves anything. */
export function remindOrEscalate(request: ApprovalRequest, at: number): Transition {
  const { ruling } = request.current;
  if (request.status !== "pending" || ruling.kind !== "review") return toTransition(request);
  const step = listStepEscalations(request).find(({ dueAt }) => at >= dueAt);
  if (step) {
    const { index: group, roles, users } = step;
    const change = assignGroups(request, ({ index, members }) =>
      index === group ? { ...members, ...mergeDeciders(members, step) } : members,
    );
    const escalatedGroups = [...(request.escalatedGroups ?? []), group];
    return applyEvent(
      request,
      { ...change, escalatedGroups },
      { type: "escalated", at, facts: { roles, users, group } },
    );
  }
  const { remindAt, escalateAt } = getReminderTimes(request);
  if (ruling.escalate && at >= escalateAt) {
    const { roles, users } = ruling.escalate;
    const change = assignGroups(request, ({ members }) => ({
      ...members,
      ...mergeDeciders(members, { roles, users }),
    }));
    const votes = resolveVotes(request);
    return applyEvent(
      request,
      { ...change, votes, escalated: true },
      { type: "escalated", at, facts: { roles, users } },
    );
  }
  return at >= remindAt ? applyEvent(request, { remindedAt: at }, { type: "reminded", at }) : toTransition(request);
}
