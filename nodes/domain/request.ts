// The ledger's record of one call. Times are milliseconds on the database's clock.

import { computeBackoffMs } from "../common/backoff.js";
import { computeDigest, type Json, type JsonObject } from "../common/json.js";
import type { Display } from "./display.js";
import type {
  CallContext,
  Deciders,
  EventType,
  Outcome,
  Ruling,
  Status,
  Tier,
  User,
  VersionCause,
  VoidReason,
} from "./schemas.js";
import { listStepEscalations } from "./steps.js";

/** One immutable form of a request. Its digest covers all of it. */
export interface Version {
  number: number;
  cause: VersionCause;
  editedBy?: string;
  action: string;
  actionVersion: string;
  tier: Tier;
  args: JsonObject;
  /** The arguments before the schema and `resolve`, where they differ. */
  input?: JsonObject;
  preview?: Json;
  display?: Display;
  ruling: Ruling;
  editable?: readonly string[];
  /** The sensitive fields that this version holds. */
  sensitive: string[];
  context?: CallContext;
  earlierDenial?: { requestId: string; action: string; by?: string };
  createdAt: number;
  expiresAt: number;
}

/** An action by a user, and the channel that it arrived on. */
export interface UserAction {
  user: User;
  channel: string;
  at: number;
}

/** The fields of a user that identify the person. */
export type Person = Pick<User, "id" | "person" | "email">;

/** The members of one group, and the admin who last reassigned it. */
export type Assignment = Deciders & { by?: Person };

/** A group in which a vote counts. `roles` are those that qualified the voter; absent for a voter named by id. */
export interface Membership {
  index: number;
  roles?: string[];
}

/** `groups` is fixed when the vote is cast, so a reassignment neither drops nor moves it. Absent in format 1. */
export type Vote = UserAction & { groups?: Membership[] };
export type VoidVote = Vote & { reason: VoidReason };

export interface Attempt {
  /** Identifies the claim, so that a worker recognizes its own after a lost response. */
  token: string;
  startedAt: number;
  /** The deadline for starting and awaiting the attempt. */
  timesOutAt: number;
  /** The idempotency window that the action declared when this attempt was made. */
  windowMs?: number;
  /** The outcome that the worker reported. Absent while it runs, or if the worker died. */
  ending?: Outcome;
  /** The attempt failed with a transient error, so its remainder may be retried. */
  retryable?: boolean;
}

/** The provider's report on an attempt. "Not found" alone proves nothing: return `unknown`. */
export interface ProviderOutcome {
  /** `executing`: the provider has accepted the call and has not finished it. */
  outcome: Outcome;
  result?: unknown;
  providerId?: string;
  error?: string;
  /** With `succeeded`: for how long the provider can still fail the call. `reconcile` is polled until then. */
  monitorMs?: number;
  /** From `execute`, with `failed` or `partial`: the minimum delay before a retry. Absent if the failure is final. */
  retryAfterMs?: number;
}

/** The definition of a tool that a replica cannot look up outside its thread. */
export interface StoredTool {
  schema: JsonObject;
  description?: string;
  sensitive?: readonly string[];
  /** The tool has `resolve` or `onEdit`, without which an edit cannot be applied. */
  adjustsEdits?: boolean;
}

/** Identifies an agent's tool, whose name alone does not. */
export interface ToolReference {
  /** The agent under which start-up found the tool or its settings. */
  scope?: string;
  stored?: StoredTool;
}

/** Where in its thread a call was made, so that a replay finds its request again. */
export interface CallSite {
  /** The root checkpoint. The call can be replayed only while that is the thread's latest. */
  checkpointId: string;
  task: string;
  /** Digest of the action's name and the arguments as they were sent. */
  key: string;
  toolCallId?: string;
  /** Absent if the action is registered by its name. */
  tool?: ToolReference;
  /** The call is a gated node's only one, so a replay matches it regardless of its arguments. */
  wholeTask?: boolean;
  /** Ids of the enclosing tasks, tools and subgraphs whose failure the graph can recover from. */
  recoveryScopes?: string[];
  turn: number;
}

export interface RequestEvent {
  seq: number;
  at: number;
  type: EventType;
  version: number;
  digest: string;
  actor?: string;
  facts: Record<string, unknown>;
  /** Replaces `content` in the hash, so that the chain still verifies after `content` is erased. */
  contentDigest?: string;
  content?: Record<string, unknown>;
  hash: string;
}

/** The fields of a request that an erasure removes. */
export interface ErasableContent {
  /** Prevents guessing the erased content from its digest. */
  salt: string;
  reason?: string;
  /** The approver's message to the agent. */
  remark?: string;
  result?: Json;
  error?: string;
  providerId?: string;
  /** The result of earlier attempts, while the remainder is retried. */
  partial?: { result?: Json };
  erased?: boolean;
}

export interface ApprovalRequest {
  id: string;
  tenant: string;
  threadId: string;
  subject?: string;
  action: string;
  requester: string;
  /** Identifies the requester across credentials. Erased with the content. */
  requesterPerson?: Person;
  /** The user who created the thread, if it is a fork. */
  forkCreator?: Person;
  /** Whether its proposal has a callback URL. Copied from the thread, which saves the write path a query. */
  hasCallback?: boolean;
  createdAt: number;
  callSite: CallSite;
  current: Version;
  digest: string;
  content: ErasableContent;

  status: Status;
  /** The members of all groups together. */
  deciders: Deciders;
  /** The members of each group, by index. Absent until a reassignment or an escalation. */
  assignments?: Assignment[];
  votes: Vote[];
  /** The latest void vote of each user on the current version. */
  voidVotes?: VoidVote[];
  /** Absent if the policy decided the request, or if it expired. */
  decided?: UserAction;
  executeBy?: number;
  /** A version has required a review, so every later version does. */
  reviewed?: boolean;
  edited?: boolean;
  /** Denied immediately, as a repeat of a call that a person denied. */
  repeat?: boolean;
  /** Denied with a request to propose the call again, changed. */
  changesRequested?: boolean;
  /** The request whose change request this one responds to, and the user who made it. */
  revises?: { requestId: string; by?: string };
  /** Cancelled because its thread no longer makes the call. A later replay must not match it. */
  abandoned?: boolean;
  drifts?: number;
  remindedAt?: number;
  escalated?: boolean;
  /** The indexes of the groups whose own escalation has been triggered. */
  escalatedGroups?: number[];

  outcome: Outcome | null;
  attempts: Attempt[];
  /** The time of the database restore after which it was quarantined. */
  heldFor?: number;
  /** The provider has accepted the call, so it is polled and never repeated. */
  accepted?: boolean;
  /** The time of the next recheck, poll or reconciliation, and the number made so far. */
  checkAt?: number;
  checks?: number;
  /** The call has succeeded but can still fail at the provider, so it is polled until this time. */
  monitorUntil?: number;

  /** The sequence number and hash of the last event. */
  seq: number;
  head: string;
}

// The hashed keys are listed, as stored digests depend on their spelling. An unlisted field is a compile error.
export function computeVersionDigest(requestId: string, salt: string, version: Version): string {
  const { number, cause, editedBy, action, actionVersion, tier, sensitive, createdAt, expiresAt, ...content } = version;
  const { args, input, preview, display, ruling, editable, context, earlierDenial, ...unlisted } = content;
  unlisted satisfies Record<string, never>;
  const metadata = { requestId, salt, number, cause, editedBy, action, actionVersion, tier, createdAt, expiresAt };
  return computeDigest({
    ...metadata,
    sensitive,
    args,
    input,
    preview,
    display,
    ruling,
    editable,
    context,
    earlierDenial,
  });
}

export const computeSaltedDigest = (salt: string, value: unknown) => computeDigest({ salt, value });

export function computeEventHash(
  requestId: string,
  previous: string,
  event: Omit<RequestEvent, "hash" | "type" | "content"> & { type: string },
): string {
  const { seq, at, type, version, digest, actor, facts, contentDigest, ...unlisted } = event;
  unlisted satisfies Record<string, never>;
  return computeDigest({ requestId, previous, seq, at, type, version, digest, actor, facts, contentDigest });
}

/** Whether no attempt has started, so that the request can still be edited or cancelled. */
export const isUnclaimed = ({ status, outcome }: ApprovalRequest) =>
  status === "pending" || (status === "approved" && outcome === null);

export const isUnsettled = ({ outcome }: ApprovalRequest) => outcome === "executing" || outcome === "unknown";

/** No attempt is in flight, and the next is due at `checkAt`. */
export const isAwaitingRetry = ({ outcome, accepted, attempts }: ApprovalRequest) =>
  outcome === "executing" && !accepted && attempts.at(-1)?.retryable === true;

export const hasEnded = (request: ApprovalRequest) => !isUnclaimed(request) && !isUnsettled(request);

export const isRunnable = ({ status, outcome, checkAt }: ApprovalRequest) =>
  status === "approved" && outcome === null && checkAt === undefined;

export const getIdempotencyKey = (request: ApprovalRequest) => `${request.id}-v${request.current.number}`;

/** Returns the time until which an attempt may still be running, and the outcome cannot be set to `failed`. */
export const getLastAttemptDeadline = ({ attempts }: ApprovalRequest) =>
  Math.max(...attempts.map((attempt) => (attempt.ending === "failed" || attempt.retryable ? 0 : attempt.timesOutAt)));

export const getTenant = (user: User) => user.tenant ?? "";

/** Returns the times of a pending request's next reminder and of its escalation. */
export function getReminderTimes({ current, remindedAt, escalated }: ApprovalRequest) {
  const { ruling, createdAt } = current;
  const { remindEvery, escalate } = ruling.kind === "review" ? ruling : {};
  return {
    remindAt: remindEvery ? (remindedAt ?? createdAt) + remindEvery : Infinity,
    escalateAt: escalate && !escalated ? createdAt + escalate.after : Infinity,
  };
}

/** A live worker records its own timeout. One that has not done so after this delay is assumed to have crashed. */
const REPORT_GRACE_MS = 2000;

/** Returns when the request next needs background processing, if ever. */
export function getDueTime(request: ApprovalRequest): number | undefined {
  if (hasEnded(request)) return request.monitorUntil === undefined ? undefined : request.checkAt;
  if (isAwaitingRetry(request)) return request.checkAt;
  if (request.status === "pending")
    return Math.min(
      request.current.expiresAt,
      ...Object.values(getReminderTimes(request)),
      ...listStepEscalations(request).map(({ dueAt }) => dueAt),
    );
  if (request.outcome === null) return Math.min(request.checkAt ?? Infinity, request.executeBy ?? Infinity);
  if (request.outcome === "executing" && !request.accepted) return getLastAttemptDeadline(request) + REPORT_GRACE_MS;
  return request.checkAt;
}

/** Schedules the next check with exponential backoff. */
export function scheduleNextCheck(request: ApprovalRequest, now: number): ApprovalRequest {
  const checks = request.checks ?? 0;
  return { ...request, checks: checks + 1, checkAt: now + computeBackoffMs(checks, 500, 300_000) };
}
