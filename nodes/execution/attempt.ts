import { randomUUID } from "node:crypto";
import type { RunnableConfig } from "@langchain/core/runnables";
import { type GraphInterrupt, isGraphBubbleUp } from "@langchain/langgraph";
import { computeBackoffMs } from "../common/backoff.js";
import { getErrorMessage, NotExecuted } from "../common/errors.js";
import { cloneJson } from "../common/json.js";
import { inspectThrown } from "../common/thrown.js";
import { TimeoutError, withAbortTimeout } from "../common/timeout.js";
import { recordAttemptOutcome } from "../domain/outcome.js";
import { isReadOrDraftTier } from "../domain/policy.js";
import type { ProviderOutcome } from "../domain/request.js";
import { type ApprovalRequest, type Attempt, getIdempotencyKey } from "../domain/request.js";
import { recoverResult } from "../domain/restore.js";
import { type Action, type ActionOptions, type CallInfo, ExecutionReport, toRetryAfterMs } from "./action.js";
import { findErrorText } from "./error-result.js";
import { runInsideAction } from "./langgraph/config.js";
import type { Call, Ledger } from "./ports.js";

/** How long storing a claim may take before it shortens the action's timeout. */
const CLAIM_GRACE_MS = 2000;
const MAX_ERROR_LENGTH = 4000;
const FIRST_RETRY_MS = 1000;
const MIN_RETRY_CEILING_MS = 240_000;

export const getMaxAttemptMs = (action: Action) => action.timeoutMs + CLAIM_GRACE_MS;

export function createAttempt(action: Action, now: number, notAfter = Infinity): Attempt {
  const timesOutAt = Math.min(now + getMaxAttemptMs(action), notAfter);
  return { token: randomUUID(), startedAt: now, timesOutAt, windowMs: action.windowMs };
}

export function classifyResult(result: unknown): ProviderOutcome {
  if (result instanceof ExecutionReport) return result.providerOutcome;
  const errorText = findErrorText(result);
  if (errorText !== undefined) return { outcome: "unknown", error: errorText.slice(0, MAX_ERROR_LENGTH) };
  const id = (result as { id?: unknown } | null | undefined)?.id;
  const providerId =
    typeof id === "string" || typeof id === "number" ? String(id).slice(0, MAX_ERROR_LENGTH) : undefined;
  return { outcome: "succeeded", result, providerId };
}

export const isInterrupt = (error: unknown) => inspectThrown(() => isGraphBubbleUp(error), false);

/** Returns the value that `error` interrupted with, as text. */
export const formatQuestion = (error: unknown) =>
  inspectThrown(() => JSON.stringify((error as GraphInterrupt).interrupts[0]?.value), undefined) ?? "no value";

export function classifyError({ notExecuted }: Pick<ActionOptions, "notExecuted">, error: unknown): ProviderOutcome {
  // If `notExecuted` throws, the outcome stays unknown.
  const isNotExecuted = inspectThrown(() => error instanceof NotExecuted || notExecuted?.(error) === true, false);
  const retryAfterMs = isNotExecuted && error instanceof NotExecuted ? toRetryAfterMs(error.retry) : undefined;
  const text = isInterrupt(error)
    ? `execute called interrupt() with ${formatQuestion(error)}. Interrupt before the gated call.`
    : getErrorMessage(error);
  return { outcome: isNotExecuted ? "failed" : "unknown", error: text.slice(0, MAX_ERROR_LENGTH), retryAfterMs };
}

/** Returns the delay before the retry that the provider outcome requests, if the request may be retried. */
function computeRetryDelay({ attempts, current }: ApprovalRequest, { retryAfterMs }: ProviderOutcome, now: number) {
  // An allowed read has no approval to preserve, so its error is returned to the caller immediately.
  if (retryAfterMs === undefined || (isReadOrDraftTier(current.tier) && current.ruling.kind === "allow"))
    return undefined;
  // The ceiling grows with the elapsed time, so the number of attempts is logarithmic in the approval's lifetime.
  const ceiling = Math.max(MIN_RETRY_CEILING_MS, (now - (attempts[0]?.startedAt ?? now)) / 10);
  const backoff = computeBackoffMs(attempts.length - 1, FIRST_RETRY_MS, ceiling);
  // Jitter separates calls that were refused together.
  return Math.ceil(Math.max(retryAfterMs, backoff / 2) + (Math.random() * backoff) / 2);
}

export interface AttemptContext extends Pick<Call, "prepareExecution"> {
  info: Omit<CallInfo, "signal">;
  config: RunnableConfig;
  /** The request is not stored yet, so an `interrupt()` in `execute` can pause the call and restart it. */
  mayPause?: boolean;
}

/** Runs a claimed attempt with the arguments from the ledger, and records its outcome. */
export async function runAttempt(ledger: Ledger, action: Action, request: ApprovalRequest, context: AttemptContext) {
  const { args, preview, tier } = request.current;
  const claimed = request.attempts.at(-1) as Attempt;
  const startedAt = ledger.now();
  const attempt = { ...claimed, timesOutAt: Math.min(claimed.timesOutAt, startedAt + action.timeoutMs) };
  const recordOutcome = (reported: ProviderOutcome) => {
    // A read or a draft has no side effect, so its outcome is never unknown.
    const effective =
      reported.outcome === "unknown" && isReadOrDraftTier(tier)
        ? { ...reported, outcome: "failed" as const }
        : reported;
    const scheduled = { ...effective, retryAfterMs: computeRetryDelay(request, reported, ledger.now()) };
    const transition = (latest: ApprovalRequest) =>
      latest.attempts.length
        ? recordAttemptOutcome(latest, attempt, scheduled, ledger.now())
        : recoverResult(latest, request, scheduled, ledger.getRestoredAt(), ledger.now());
    return ledger.update(request, transition, { retryOnOutage: true });
  };
  // After `timesOutAt` another worker may have recorded that the attempt did not run, so it must not start.
  if (startedAt >= attempt.timesOutAt)
    return recordOutcome({ outcome: "failed", error: "The attempt timed out before it started.", retryAfterMs: 0 });

  let execution: Promise<ProviderOutcome> | undefined;
  const callAction = async (signal: AbortSignal) => {
    const attemptInfo = {
      idempotencyKey: getIdempotencyKey(request),
      preview: cloneJson(preview),
      attempt: request.attempts.length,
    };
    const partialResult = request.content.partial && cloneJson(request.content.partial.result);
    try {
      const callerConfig = (await context.prepareExecution?.(context.mayPause === true)) ?? context.config;
      return classifyResult(
        await runInsideAction(callerConfig, signal, (config) =>
          action.definition.execute(cloneJson(args), {
            ...context.info,
            ...attemptInfo,
            input: cloneJson(request.current.input ?? args),
            partialResult,
            signal,
            config,
          }),
        ),
      );
    } catch (error) {
      if (context.mayPause && isInterrupt(error)) throw error;
      return classifyError(action.definition, error);
    }
  };
  const reported = await withAbortTimeout(attempt.timesOutAt - startedAt, (signal) => {
    execution = callAction(signal);
    return execution;
  }).catch((error) => {
    if (error instanceof TimeoutError) return undefined;
    throw error;
  });
  if (reported) return recordOutcome(reported);

  const timedOut = await recordOutcome({
    outcome: "unknown",
    error: `execute timed out after ${action.timeoutMs} ms.`,
  });
  if (execution && !isReadOrDraftTier(tier)) ledger.runInBackground(execution.then(recordOutcome));
  return timedOut;
}
