// Background processing of a request: expiry, reminders, retries and reconciliation.

import { z } from "zod";
import { cloneJson } from "../common/json.js";
import { expireIfDue, remindOrEscalate } from "../domain/approval.js";
import {
  abandonRetry,
  addRepeatAttempt,
  markAttemptOrphaned,
  recordMonitorResult,
  recordReconciliation,
  stopMonitoring,
} from "../domain/outcome.js";
import type { ProviderOutcome } from "../domain/request.js";
import {
  type ApprovalRequest,
  getDueTime,
  getIdempotencyKey,
  isAwaitingRetry,
  isUnclaimed,
  isUnsettled,
  scheduleNextCheck,
} from "../domain/request.js";
import { reconcileAllVersions } from "../domain/restore.js";
import { Outcome } from "../domain/schemas.js";
import { chainTransitions, toTransition } from "../domain/transition.js";
import type { Action } from "./action.js";
import { createAttempt, getMaxAttemptMs, runAttempt } from "./attempt.js";
import { ActionEvaluator, loadCallInfo } from "./evaluation.js";
import type { Ledger } from "./ports.js";
import { recheckApproval } from "./recheck.js";
import { retryAttempt } from "./retry.js";

const MAX_ATTEMPTS = 10;

const providerOutcomeSchema = z.object({
  outcome: Outcome,
  result: z.unknown().optional(),
  providerId: z.coerce.string().optional(),
  error: z.string().optional(),
  monitorMs: z.number().positive().optional(),
});

/** Performs the work that is due for a request. `action` is undefined if this replica has not registered it. */
export async function processDueRequest(
  ledger: Ledger,
  action: Action | undefined,
  dueRequest: ApprovalRequest,
  { isThreadCancelled = false } = {},
): Promise<void> {
  const isDue = (request: ApprovalRequest) => ledger.now() >= (getDueTime(request) ?? Infinity);
  const request = await ledger.update(dueRequest, (latest) => {
    if (!isDue(latest)) return toTransition(latest);
    const now = ledger.now();
    if (isThreadCancelled && isAwaitingRetry(latest))
      return abandonRetry(latest, "Its thread was cancelled.", { at: now });
    if (!isUnclaimed(latest)) return markAttemptOrphaned(latest, now);
    // Clearing `checkAt` makes a deferred request runnable, which wakes its thread.
    const expiry = expireIfDue(latest.checkAt === undefined ? latest : { ...latest, checkAt: undefined }, now);
    return chainTransitions(expiry, remindOrEscalate(expiry.request, now));
  });
  if (!isDue(request)) return;
  if (isAwaitingRetry(request)) await retryAttempt(ledger, action, request);
  else if (action && isUnsettled(request)) await reconcileOrRetry(ledger, action, request);
  else if (action && request.monitorUntil !== undefined) await monitorSuccess(ledger, action, request);
}

/** Polls the provider for a late failure of a call that succeeded. */
async function monitorSuccess(ledger: Ledger, action: Action, request: ApprovalRequest) {
  const canReconcile = action.definition.reconcile && !request.content.erased;
  const reported = canReconcile && (await queryProvider(ledger, action, request, ledger.now()));
  await ledger.update(request, (latest) =>
    reported ? recordMonitorResult(latest, reported, ledger.now()) : stopMonitoring(latest),
  );
}

/** Reconciles the request. If the result is inconclusive, repeats the call where that is idempotent. */
async function reconcileOrRetry(ledger: Ledger, action: Action, request: ApprovalRequest) {
  const queriedAt = ledger.now();
  const queryVersion = (queried: ApprovalRequest) => queryProvider(ledger, action, queried, queriedAt);
  const reported = await (request.attempts.length
    ? queryVersion(request)
    : reconcileAllVersions(request, queryVersion, queriedAt - getMaxAttemptMs(action)));
  if (reported.outcome === "unknown" && (await repeatIfSafe(ledger, action, request))) return;
  await ledger.update(request, (latest) => {
    const transition = recordReconciliation(latest, reported, queriedAt, ledger.now());
    const next = transition.request;
    const canReconcile = action.definition.reconcile && !next.content.erased;
    const isExhausted = !canReconcile && getIdempotencyDeadline(action, next) <= ledger.now();
    // A worker's late report may have scheduled a retry since the query, and that must stay due.
    return isExhausted && next.outcome === "unknown"
      ? { ...transition, request: { ...next, checkAt: undefined } }
      : transition;
  });
}

async function queryProvider(
  ledger: Ledger,
  action: Action,
  request: ApprovalRequest,
  now: number,
): Promise<ProviderOutcome> {
  const { reconcile } = action.definition;
  if (request.content.erased) return { outcome: "unknown" };
  if (!reconcile)
    return { outcome: "unknown", error: "The provider accepted the call, but the action defines no reconcile." };
  const startedAt = (findFirstOpenAttempt(request) ?? request.attempts[0])?.startedAt ?? request.createdAt;
  const attemptInfo = {
    idempotencyKey: getIdempotencyKey(request),
    preview: cloneJson(request.current.preview),
    providerId: request.content.providerId,
    startedAt: new Date(startedAt),
    outcome: request.outcome as Outcome,
  };
  const reported: ProviderOutcome = await new ActionEvaluator(ledger, action, request.id)
    .runStep("reconcile", async (info) =>
      providerOutcomeSchema.parse(await reconcile(cloneJson(request.current.args), { ...info(), ...attemptInfo })),
    )
    .catch((error) => {
      ledger.runInBackground(Promise.reject(error));
      // A failed read leaves the outcome unchanged.
      return { outcome: request.accepted ? "executing" : "unknown" };
    });
  const deadline = startedAt + action.pendingTimeoutMs;
  if (reported.outcome !== "executing" || request.outcome !== "executing" || now < deadline) return reported;
  // Polling continues, and the `unknown` outcome notifies a person.
  return {
    outcome: "unknown",
    error: `The provider had not finished by ${new Date(deadline).toISOString()} (pendingTimeout).`,
  };
}

/** Returns the first attempt that may have had an effect. */
const findFirstOpenAttempt = ({ attempts }: ApprovalRequest) => attempts.find(({ ending }) => ending !== "failed");

/** Returns the time until which the provider deduplicates a repeat of the first open attempt, or 0. */
function getIdempotencyDeadline(action: Action, request: ApprovalRequest): number {
  const { attempts, accepted, executeBy = 0 } = request;
  const attemptCount = attempts.filter(({ retryable }) => !retryable).length;
  if (!action.windowMs || accepted || attemptCount >= MAX_ATTEMPTS) return 0;
  // An attempt by an action version that declared no window may not have sent the idempotency key.
  const { startedAt = 0, windowMs = 0 } = findFirstOpenAttempt(request) ?? {};
  return Math.min(startedAt + Math.min(windowMs, action.windowMs), executeBy);
}

async function repeatIfSafe(ledger: Ledger, action: Action, request: ApprovalRequest): Promise<boolean> {
  const deadline = getIdempotencyDeadline(action, request);
  if (ledger.now() >= deadline) return false;
  // The first attempt may itself have changed the preview, so that is not compared.
  const recheck = await recheckApproval(ledger, action, request, { drift: false }).catch(() => undefined);
  if (!recheck || recheck.instead) return false;

  const info = await loadCallInfo(ledger, request.id);
  const attempt = createAttempt(action, ledger.now(), deadline);
  const stored = await ledger.update(request, (latest) => {
    if (latest.seq !== request.seq) return toTransition(latest);
    return ledger.now() < attempt.timesOutAt
      ? addRepeatAttempt(latest, attempt)
      : toTransition(scheduleNextCheck(latest, ledger.now()));
  });
  if (stored.attempts.at(-1)?.token !== attempt.token) return true;
  await runAttempt(ledger, action, stored, { info, config: { context: info.context } as object });
  return true;
}
