import type { RunnableConfig } from "@langchain/core/runnables";
import { Command, END } from "@langchain/langgraph";
import { InvalidArguments, Problem } from "./common/errors.js";
import { expireIfDue, terminateRequest } from "./domain/approval.js";
import { claimRequest, markAttemptOrphaned } from "./domain/outcome.js";
import { type ApprovalRequest, hasEnded, isRunnable, scheduleNextCheck } from "./domain/request.js";
import { mayHaveRun, quarantineAfterRestore } from "./domain/restore.js";
import { applyEvent, type Transition, toTransition } from "./domain/transition.js";
import { createAttempt, runAttempt } from "./execution/attempt.js";
import { loadCallInfo, reviseRequest } from "./execution/evaluation.js";
import { type GateContext, getGateContext } from "./execution/gate-context.js";
import { BudgetExceededError } from "./execution/ports.js";
import { recheckApproval } from "./execution/recheck.js";

/**
 * Node 3 of 3, and the only one with a side effect. Rechecks the approval, claims the request with one conditional
 * write, calls the action and records the outcome.
 */
export async function execute(_: unknown, config: RunnableConfig) {
  const context = getGateContext(config);
  context.request = await claimAndExecute(context);
  return new Command({ goto: hasEnded(context.request) ? END : "gate" });
}

async function claimAndExecute({ run, call, request }: GateContext): Promise<ApprovalRequest> {
  const { action, config, prepareExecution } = call;
  const isStored = run.isStored(request);
  // Only an allowed read or draft is executed before its request is stored.
  const ledger = isStored ? run.ledger : run.bufferedLedger;
  if (request.outcome === "executing")
    return ledger.update(request, (latest) => markAttemptOrphaned(latest, ledger.now()));
  const info = await loadCallInfo(ledger, request.id);
  const tokens = new Set<string>();

  /** Applies `step` if the request is still runnable. If `step` throws, the recheck is deferred. */
  const applyIfRunnable =
    (step: (request: ApprovalRequest) => Promise<Transition>) => async (latest: ApprovalRequest) => {
      const expiry = expireIfDue(latest, ledger.now());
      if (!isRunnable(expiry.request)) return expiry;
      try {
        return await step(latest);
      } catch (error) {
        if (!(error instanceof InvalidArguments)) return deferRecheck(latest, error, ledger.now());
        // The reason is visible to every viewer of the request, and the error can quote a sensitive value.
        const reason = latest.current.sensitive.length ? "Its arguments are no longer valid." : error.detail;
        return terminateRequest(latest, "cancelled", reason, ledger.now());
      }
    };
  const recheckAndClaim = applyIfRunnable(async (latest) => {
    if (mayHaveRun(latest, ledger.getRestoredAt()))
      return quarantineAfterRestore(latest, ledger.getRestoredAt(), ledger.now());
    // An unstored request was evaluated in this run, so it needs no recheck.
    const recheck = isStored ? await recheckApproval(ledger, action, latest) : {};
    if (recheck.instead) return recheck.instead();
    const attempt = createAttempt(action, ledger.now());
    tokens.add(attempt.token);
    return claimRequest(latest, attempt, recheck.budgets);
  });
  const requireReview = applyIfRunnable((latest) =>
    reviseRequest(ledger, action, latest, {
      cause: "policy",
      forceReviewReason: "This call would take a budget past its limit.",
    }),
  );

  const claimed = await ledger.update(request, recheckAndClaim, { retryOnOutage: true }).catch((error) => {
    if (error instanceof BudgetExceededError) return ledger.update(request, requireReview);
    throw error;
  });
  // The token shows whether this worker's claim was the one stored.
  if (claimed.outcome !== "executing" || !tokens.has(claimed.attempts[0]?.token ?? "")) return claimed;
  return ledger.runWithoutSlot(
    runAttempt(ledger, action, claimed, { info, config, prepareExecution, mayPause: !isStored }),
  );
}

/** Schedules another recheck. Only the first of a series of failures is recorded as an event. */
function deferRecheck(request: ApprovalRequest, error: unknown, now: number): Transition {
  const cause = error instanceof Problem ? error.detail : "Failed to read an approver's permissions.";
  const reason = `Execution is deferred until the recheck passes. ${cause}`;
  const rescheduled = scheduleNextCheck(request, now);
  if (request.content.reason === reason || request.checks) return toTransition(rescheduled);
  const change = { content: { ...request.content, reason } };
  return applyEvent(rescheduled, change, { type: "deferred", at: now, content: { reason } });
}
