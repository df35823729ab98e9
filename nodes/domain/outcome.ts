// The transitions of a request's `outcome`.

import { computeBackoffMs } from "../common/backoff.js";
import { Problem } from "../common/errors.js";
import { type Json, LIMITS, MB } from "../common/json.js";
import { getDeciders } from "./approval.js";
import { DEFAULT_REVIEW } from "./policy.js";
import type { ProviderOutcome } from "./request.js";
import {
  type ApprovalRequest,
  type Attempt,
  computeSaltedDigest,
  getIdempotencyKey,
  getLastAttemptDeadline,
  isAwaitingRetry,
  isUnsettled,
  scheduleNextCheck,
  type UserAction,
} from "./request.js";
import type { Budget } from "./schemas.js";
import { applyEvent, chainTransitions, type EventInput, type Transition, toTransition } from "./transition.js";

/** Claims the request for its first attempt. The write requires the thread's lease, and must precede `executeBy`. */
export function claimRequest(request: ApprovalRequest, attempt: Attempt, spend?: Budget[]): Transition {
  return applyEvent(
    request,
    {
      outcome: "executing",
      attempts: [attempt],
      checks: undefined,
      content: { ...request.content, reason: undefined },
    },
    {
      type: "claimed",
      at: attempt.startedAt,
      facts: { attempt: 1, idempotencyKey: getIdempotencyKey(request) },
    },
    { until: request.executeBy, fenced: true, spend },
  );
}

/** Starts another attempt under the same key. The outcome stays `unknown` or `executing` during it. */
export function addRepeatAttempt(request: ApprovalRequest, attempt: Attempt): Transition {
  const attempts = [...request.attempts, attempt];
  return applyEvent(
    request,
    { attempts, checkAt: attempt.timesOutAt, content: { ...request.content, reason: undefined } },
    { type: "repeated", at: attempt.startedAt, facts: { attempt: attempts.length } },
    { until: Math.min(attempt.timesOutAt, request.executeBy ?? 0) },
  );
}

/** Serializes `result`. If that fails the outcome stays `succeeded`, and `error` gives the cause. */
function serializeResult(result: unknown): { result?: Json; error?: string } {
  try {
    const text = JSON.stringify(result, (_, value) => (typeof value === "bigint" ? String(value) : value));
    if (text === undefined) return {};
    if (Buffer.byteLength(text) <= LIMITS.result) return { result: JSON.parse(text) };
    return { error: `The result was not stored: it is larger than ${LIMITS.result / MB} MB.` };
  } catch {
    return { error: "The result was not stored: it is not JSON-serializable." };
  }
}

type EventSource = Pick<EventInput, "at" | "actor" | "facts" | "content">;

/** Returns who is notified of an outcome, and may settle it, also where no person approved the call. */
function getOutcomeDeciders({ current: { ruling }, deciders }: ApprovalRequest) {
  if (deciders.roles.length + deciders.users.length > 0) return deciders;
  return getDeciders((ruling.kind === "allow" && ruling.otherwise) || DEFAULT_REVIEW);
}

const FIRST_MONITOR_DELAY_MS = 60_000;
const MAX_MONITOR_DELAY_MS = 12 * 3_600_000;

/** Schedules the next check of a success that can still fail. */
function scheduleMonitoring(request: ApprovalRequest, now: number): ApprovalRequest {
  const checks = request.checks ?? 0;
  const delay = computeBackoffMs(checks, FIRST_MONITOR_DELAY_MS, MAX_MONITOR_DELAY_MS);
  return { ...request, checks: checks + 1, checkAt: now + delay };
}

export function finishRequest(
  request: ApprovalRequest,
  reported: ProviderOutcome,
  source: EventSource,
  type: "finished" | "late" = "finished",
): Transition {
  const { salt, remark, partial } = request.content;
  // The failure of a retry does not undo what an earlier attempt did.
  const report: ProviderOutcome =
    partial && reported.outcome === "failed" ? { ...reported, outcome: "partial", result: partial.result } : reported;
  // The request was only quarantined after a restore. It is known not to have run, so its approval is valid again.
  if (report.outcome === "failed" && !request.attempts.length && !request.accepted) {
    const runnable = { outcome: null, checkAt: undefined, checks: undefined, content: { salt, remark } };
    return applyEvent(request, runnable, { ...source, type: "cleared" });
  }
  const serialized = request.content.erased ? {} : serializeResult(report.result);
  const { outcome, error = serialized.error, providerId = request.content.providerId } = report;
  const resultDigest = serialized.result === undefined ? undefined : computeSaltedDigest(salt, serialized.result);
  const monitorUntil = outcome === "succeeded" && report.monitorMs ? source.at + report.monitorMs : undefined;
  const ended = { ...request, checkAt: undefined, monitorUntil };
  return applyEvent(
    monitorUntil ? scheduleMonitoring({ ...ended, checks: 0 }, source.at) : ended,
    {
      outcome,
      content: {
        ...request.content,
        reason: undefined,
        partial: undefined,
        result: serialized.result,
        error,
        providerId,
      },
    },
    {
      ...source,
      type,
      facts: { ...source.facts, outcome, resultDigest },
      content: { ...source.content, error, providerId },
    },
  );
}

/** Sets the outcome to `unknown`, with approvers who can settle it even if the policy allowed the call. */
export function markOutcomeUnknown(
  request: ApprovalRequest,
  error: string | undefined,
  source: EventSource,
): Transition {
  const deciders = getOutcomeDeciders(request);
  const change = { outcome: "unknown", deciders, content: { ...request.content, error } } as const;
  return applyEvent(scheduleNextCheck(request, source.at), change, { ...source, type: "unknown", content: { error } });
}

/** Sets the outcome to `unknown` because the worker that claimed the request has died. */
export function markAttemptOrphaned(request: ApprovalRequest, at: number): Transition {
  if (request.outcome !== "executing" || request.accepted || isAwaitingRetry(request)) return toTransition(request);
  const facts = { attempt: request.attempts.length };
  return markOutcomeUnknown(request, "The worker stopped before it could record the outcome.", { at, facts });
}

/** Keeps the outcome `executing` until the retry, which is due no later than the approval's expiry. */
function scheduleRetry(request: ApprovalRequest, report: ProviderOutcome, source: EventSource): Transition {
  const { error, providerId = request.content.providerId, retryAfterMs = 0 } = report;
  const partial =
    report.outcome === "partial" ? { result: serializeResult(report.result).result } : request.content.partial;
  const checkAt = Math.min(source.at + retryAfterMs, request.executeBy ?? 0);
  const reason = `Attempt ${request.attempts.length} was refused temporarily. It is retried while the approval is valid.`;
  return applyEvent(
    request,
    {
      outcome: "executing",
      checkAt,
      checks: undefined,
      content: { ...request.content, reason, error, providerId, partial },
    },
    { ...source, type: "deferred", facts: { ...source.facts, retryAt: checkAt }, content: { error, providerId } },
  );
}

/** Ends a request that awaits a retry, as `failed`, or as `partial` if an earlier attempt had an effect. */
export function abandonRetry(request: ApprovalRequest, reason: string, source: EventSource): Transition {
  const error = `${reason} Last error: ${request.content.error ?? "none"}`;
  return finishRequest(request, { outcome: "failed", error }, source);
}

/** Stops the retries of a request on behalf of a user. */
export const cancelRetry = (request: ApprovalRequest, reason: string, { at, user, channel }: UserAction) =>
  abandonRetry(request, reason, { at, actor: user.id, facts: { channel } });

/** After a restore, the last stored attempt also represents the retries that the backup lacks. */
export function markRetryUnknown(request: ApprovalRequest, timesOutAt: number, at: number): Transition {
  const { startedAt, token, windowMs } = request.attempts.at(-1) as Attempt;
  const attempts = request.attempts.with(-1, { startedAt, token, windowMs, timesOutAt, ending: "unknown" });
  const error = "The database was restored, and a retry may have run after the backup was made.";
  return markOutcomeUnknown({ ...request, attempts, content: { ...request.content, reason: undefined } }, error, {
    at,
  });
}

function markAccepted(
  request: ApprovalRequest,
  { providerId = request.content.providerId }: ProviderOutcome,
  source: EventSource,
): Transition {
  const change = {
    accepted: true,
    content: {
      ...request.content,
      providerId,
      error: request.outcome === "unknown" ? request.content.error : undefined,
    },
  };
  return applyEvent(scheduleNextCheck(request, source.at), change, {
    ...source,
    type: "accepted",
    content: { providerId },
  });
}

/** Records the outcome that an attempt's worker reports, however late. Idempotent. */
export function recordAttemptOutcome(
  stored: ApprovalRequest,
  attempt: Attempt,
  report: ProviderOutcome,
  at: number,
): Transition {
  const index = stored.attempts.findIndex(({ token }) => token === attempt.token);
  // A restore has lost the claim. See `recoverResult`.
  if (index < 0) return toTransition(stored);
  const { outcome } = report;
  const previousOutcome = stored.attempts[index]?.ending;
  if (previousOutcome !== undefined && (previousOutcome !== "unknown" || outcome === "unknown"))
    return toTransition(stored);
  const retryable = report.retryAfterMs !== undefined || undefined;
  const request = { ...stored, attempts: stored.attempts.with(index, { ...attempt, ending: outcome, retryable }) };
  const source = { at, facts: { attempt: index + 1, ending: outcome } };
  const recordNote = (change = {}) =>
    applyEvent(request, change, { ...source, type: "noted", content: { error: report.error } });

  if (!isUnsettled(request)) {
    // The provider's response to the worker overrides an outcome that was recorded before it arrived.
    if (outcome === "failed" || outcome === "unknown" || outcome === request.outcome) return recordNote();
    if (outcome !== "executing") return finishRequest(request, report, source, "late");
    if (request.outcome !== "failed") return recordNote();
    const reopened = markOutcomeUnknown(
      request,
      "The provider accepted the call after its outcome was recorded as failed.",
      source,
    );
    return chainTransitions(reopened, markAccepted(reopened.request, report, source));
  }
  if (outcome === "executing") return markAccepted(request, report, source);
  // The failure of one attempt proves nothing about the others.
  const isEveryOutcomeKnown = request.attempts.every(({ ending }) => ending === "failed" || ending === "partial");
  const canRetry = isEveryOutcomeKnown && !request.accepted && request.attempts.at(-1)?.retryable;
  if (retryable && canRetry) return scheduleRetry(request, report, source);
  if (outcome === "succeeded" || outcome === "partial" || isEveryOutcomeKnown)
    return finishRequest(request, report, source);
  if (request.outcome === "executing") return markOutcomeUnknown(request, report.error, source);
  const { checks, checkAt = 0 } = scheduleNextCheck(request, at);
  const retryAt = Math.min(at + (report.retryAfterMs ?? 0), request.executeBy ?? 0);
  return recordNote({ checks, checkAt: Math.max(checkAt, retryAt) });
}

/** Records the result of `reconcile`. A `failed` is ignored if an attempt could still be running at `askedAt`. */
export function recordReconciliation(
  request: ApprovalRequest,
  report: ProviderOutcome,
  queriedAt: number,
  at: number,
): Transition {
  if (!isUnsettled(request) || isAwaitingRetry(request)) return toTransition(request);
  const source = { at, facts: { channel: "reconcile" } };
  const { outcome } = report;
  const rescheduled = scheduleNextCheck(request, at);
  if (outcome === "executing")
    return request.accepted ? toTransition(rescheduled) : markAccepted(request, report, source);
  if (outcome === "unknown") {
    return request.outcome === "executing"
      ? markOutcomeUnknown(request, report.error, source)
      : toTransition(rescheduled);
  }
  const deadline = getLastAttemptDeadline(request);
  const isPremature = outcome === "failed" && request.outcome === "unknown" && queriedAt < deadline;
  if (!isPremature) return finishRequest(request, report, source);
  return toTransition({ ...rescheduled, checkAt: Math.min(rescheduled.checkAt ?? Infinity, deadline) });
}

/** How long past `monitorUntil` a provider that gives no conclusive answer is still polled. */
const MONITOR_GRACE_MS = 30 * 24 * 3_600_000;

export const stopMonitoring = (request: ApprovalRequest) =>
  toTransition({ ...request, monitorUntil: undefined, checkAt: undefined });

/** Records a check of a monitored success. A failure corrects the outcome with a `late` event, which is notified. */
export function recordMonitorResult(request: ApprovalRequest, report: ProviderOutcome, at: number): Transition {
  const { monitorUntil } = request;
  if (monitorUntil === undefined) return toTransition(request);
  if (report.outcome === "failed" || report.outcome === "partial") {
    const source = { at, facts: { channel: "reconcile", previousOutcome: request.outcome } };
    return finishRequest({ ...request, deciders: getOutcomeDeciders(request) }, report, source, "late");
  }
  const deadline = monitorUntil + (report.outcome === "succeeded" ? 0 : MONITOR_GRACE_MS);
  return at >= deadline ? stopMonitoring(request) : toTransition(scheduleMonitoring(request, at));
}

/** Settles an unknown outcome with the result of a user's check. */
export function applySettlement(
  request: ApprovalRequest,
  report: ProviderOutcome & { note: string },
  action: UserAction,
): Transition {
  if (request.outcome !== "unknown") {
    throw new Problem("not_unknown", {
      status: 409,
      detail: `Only an unknown outcome can be settled, and the outcome of request ${request.id} is ${request.outcome ?? "not executed"}.`,
      remedy: "Read the request for its current outcome.",
    });
  }
  if (report.outcome === "failed" && action.at < getLastAttemptDeadline(request)) {
    throw new Problem("too_early", {
      status: 409,
      detail: `The last attempt could still take effect until ${new Date(getLastAttemptDeadline(request)).toISOString()}.`,
      remedy: "Check the provider again after that time, then settle the request.",
    });
  }
  const { at, user, channel } = action;
  // The caller needs the original error to correct its call.
  const cause = request.content.error ? ` The error was: ${request.content.error}` : "";
  const error =
    report.outcome === "succeeded" ? undefined : `A person checked, and recorded it as ${report.outcome}.${cause}`;
  return finishRequest(
    request,
    { ...report, error },
    { at, actor: user.id, facts: { channel }, content: { note: report.note } },
  );
}
