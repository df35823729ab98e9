// Builds the redacted API representations of a request. All request data that leaves the service passes through here.

import { isNamed } from "../../../nodes/domain/policy.js";
import {
  actsForRequester,
  countVotes,
  findOrderConflict,
  findVoteConflict,
  mayDecide,
  ORDER_CONFLICTS,
  VOID_REASONS,
} from "../../../nodes/domain/quorum.js";
import {
  type ApprovalRequest,
  getIdempotencyKey,
  type RequestEvent,
  type UserAction,
  type Version,
} from "../../../nodes/domain/request.js";
import type { User } from "../../../nodes/domain/schemas.js";
import { RequestRedactor, type Secret } from "../../../nodes/domain/secrets.js";
import { toPublicThreadId } from "../../../nodes/domain/thread-id.js";
import { getRequestCapabilities, mayReadComments } from "../../auth/permissions.js";
import { InboxRow } from "../../common/schemas/inspector.js";
import type { EventView, RequestView, VersionView } from "../../common/schemas/requests.js";
import { truncateToLine } from "../../common/truncate.js";
import { loadSecrets, type SecretsDependencies } from "../../runner/secrets.js";

export const toIsoTime = (time: number) => new Date(time).toISOString();

export function toVersionView(redactor: RequestRedactor, version: Version, digest: string): VersionView {
  const { cause, editedBy, actionVersion, tier, editable } = version;
  return {
    version: version.number,
    digest,
    cause,
    editedBy,
    actionVersion,
    tier,
    ...redactor.redactVersion(version),
    editable: editable && [...editable],
    expiresAt: toIsoTime(version.expiresAt),
  };
}

const toUserActionView = ({ user, at, channel }: UserAction) => ({
  by: user.id,
  name: user.name ?? undefined,
  at: toIsoTime(at),
  channel,
});

function listGroupViews(request: ApprovalRequest): RequestView["groups"] {
  if (request.current.ruling.kind !== "review") return [];
  return countVotes(request).map(({ index, rule, members: { roles, users }, quorum, votes, met, order, waiting }) => ({
    index,
    rule,
    roles,
    users,
    quorum,
    met,
    ...(order && { step: order.step, waiting }),
    votes: votes.map(({ user }) => user.id),
  }));
}

function getApprovalRejectionReason(user: User | undefined, request: ApprovalRequest): string | undefined {
  if (!user || request.status !== "pending" || !isNamed(user, request.deciders)) return undefined;
  const reason = mayDecide(user, request)
    ? findVoteConflict(user, request)
    : actsForRequester(user, request) && "requester";
  if (reason) return VOID_REASONS[reason];
  const orderConflict = findOrderConflict(user, request);
  return orderConflict && ORDER_CONFLICTS[orderConflict];
}

const NO_CAPABILITIES = { decide: false, edit: false, settle: false, cancel: false, reassign: false };

/** `secrets` are those of the request's thread. */
export function toRequestView(user: User | undefined, request: ApprovalRequest, secrets: Secret[]): RequestView {
  const { id, threadId, subject, action, requester, status, outcome, deciders, current, decided, executeBy } = request;
  const { result, error, providerId, erased } = request.content;
  const redactor = new RequestRedactor(user, request, secrets);
  const version = toVersionView(redactor, current, request.digest);
  const reason = redactor.redactReason(version.hidden);
  return {
    id,
    threadId: toPublicThreadId(threadId),
    toolCallId: request.callSite.toolCallId,
    subject,
    action,
    requester,
    ...version,
    status,
    outcome,
    reason,
    deciders,
    erased,
    earlierDenial: current.earlierDenial,
    changesRequested: request.changesRequested,
    revises: request.revises,
    ...(!version.hidden.length && { result, error, providerId }),
    context: redactor.redactContext(),
    createdAt: toIsoTime(request.createdAt),
    votes: request.votes.map(toUserActionView),
    groups: listGroupViews(request),
    voidVotes: (request.voidVotes ?? []).map(({ reason, ...vote }) => ({
      ...toUserActionView(vote),
      reason,
      detail: VOID_REASONS[reason],
    })),
    cannotApprove: getApprovalRejectionReason(user, request),
    decided: decided && toUserActionView(decided),
    executeBy: executeBy === undefined ? undefined : toIsoTime(executeBy),
    idempotencyKey: outcome ? getIdempotencyKey(request) : undefined,
    attempts: request.attempts.map(({ startedAt, timesOutAt, ending }, index) => ({
      number: index + 1,
      startedAt: toIsoTime(startedAt),
      timesOutAt: toIsoTime(timesOutAt),
      ending,
    })),
    can: user ? getRequestCapabilities(user, request) : NO_CAPABILITIES,
  };
}

export function toInboxRow(request: RequestView): InboxRow {
  const { display, args, ruling } = request;
  const title = typeof display?.title === "string" ? display.title.trim() : "";
  const fields = Object.entries(args).map(([name, value]) => {
    const joined = Array.isArray(value) && value.every((item) => typeof item === "string") ? value.join(", ") : value;
    return `${name}: ${truncateToLine(typeof joined === "string" ? joined : JSON.stringify(joined), 60)}`;
  });
  return InboxRow.parse({
    ...request,
    title: title ? truncateToLine(title, 200) : undefined,
    gist: truncateToLine(fields.join(" · "), 200),
    quorum: ruling.kind === "review" ? (ruling.each ? null : ruling.quorum) : 0,
  });
}

export const loadRequestView = async (
  dependencies: SecretsDependencies,
  user: User | undefined,
  request: ApprovalRequest,
) => toRequestView(user, request, await loadSecrets(dependencies, request.threadId));

export const loadRedactor = async (
  dependencies: SecretsDependencies,
  user: User | undefined,
  request: ApprovalRequest,
) => new RequestRedactor(user, request, await loadSecrets(dependencies, request.threadId));

export function toEventView(
  user: User,
  request: ApprovalRequest,
  event: RequestEvent,
  redactor: RequestRedactor,
): EventView {
  const { seq, type, version, digest, actor, facts, hash } = event;
  const isRequester = user.id === request.requester && !mayDecide(user, request);
  // Notes are for the audit log, and are hidden from the requester.
  const content = isRequester ? { ...event.content, note: undefined } : event.content;
  const isReadable = type !== "commented" || mayReadComments(user, request);
  const visibleContent = event.content && isReadable && redactor.mayShowEventContent(event) ? content : undefined;
  return { seq, at: toIsoTime(event.at), type, version, digest, actor, facts, content: visibleContent, hash };
}
