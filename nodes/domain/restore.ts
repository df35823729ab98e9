// A restored database lacks the writes made after its backup, so any request that is open in it may have run.

import type { CallResult } from "./call-result.js";
import { finishRequest, markOutcomeUnknown } from "./outcome.js";
import { isReadOrDraftTier } from "./policy.js";
import type { ApprovalRequest, ProviderOutcome } from "./request.js";
import { chainTransitions, toTransition } from "./transition.js";

/** How many lost edits are assumed. Each version has its own idempotency key. */
const MAX_LOST_VERSIONS = 3;

const QUARANTINE_REASON =
  "The database was restored, and this call may have run after the backup was made. " +
  "If it did, settle it as succeeded. If it did not, settle it as failed, and it will then run.";

export const mayHaveRun = ({ heldFor, createdAt, current }: ApprovalRequest, restoredAt: number) =>
  (heldFor ?? createdAt) < restoredAt && !isReadOrDraftTier(current.tier);

/** Sets the outcome to `unknown` with no attempt, so that it is reconciled or settled before the call runs. */
export const quarantineAfterRestore = (request: ApprovalRequest, restoredAt: number, at: number) =>
  markOutcomeUnknown({ ...request, heldFor: restoredAt }, QUARANTINE_REASON, { at, facts: { restoredAt } });

/** Stores the success of a worker whose claim a restore has lost, if that version is approved and has not run since. */
export function recoverResult(
  latest: ApprovalRequest,
  claimed: ApprovalRequest,
  reported: ProviderOutcome,
  restoredAt: number,
  at: number,
) {
  const isAwaitingOutcome = latest.status === "approved" && (latest.outcome ?? "unknown") === "unknown";
  const isSameCall = latest.digest === claimed.digest && !latest.attempts.length;
  if (reported.outcome !== "succeeded" || !isAwaitingOutcome || !isSameCall) return toTransition(latest);
  const quarantined = latest.outcome === null ? quarantineAfterRestore(latest, restoredAt, at) : toTransition(latest);
  return chainTransitions(quarantined, finishRequest(quarantined.request, reported, { at, facts: { restoredAt } }));
}

/** A request that ends unclaimed is never reconciled, so its result warns that the call may have run. */
export function addRestoreWarning(result: CallResult, request: ApprovalRequest, restoredAt: number): CallResult {
  if (request.outcome !== null || !mayHaveRun(request, restoredAt)) return result;
  const warning =
    "The database was restored while this call was open, so it may have run before that. Have it checked.";
  return { ...result, reason: result.reason ? `${result.reason} ${warning}` : warning };
}

/**
 * Reconciles a quarantined request. It is `failed` only if every version is. Any attempt that began before
 * `settledBefore` has ended.
 */
export async function reconcileAllVersions(
  request: ApprovalRequest,
  queryProvider: (request: ApprovalRequest) => Promise<ProviderOutcome>,
  settledBefore: number,
) {
  const { current, heldFor = 0, accepted } = request;
  const unknown: ProviderOutcome = { outcome: "unknown" };
  const reported = await queryProvider(request);
  if (accepted) return reported;
  // A version created after the restore may share its key with a lost one that had other arguments.
  if (reported.outcome !== "failed") return current.createdAt < heldFor ? reported : unknown;
  // After a failover, a lost attempt can still be in flight.
  if (heldFor > settledBefore) return unknown;
  for (let number = 1; number <= current.number + MAX_LOST_VERSIONS; number++) {
    if (number === current.number) continue;
    if ((await queryProvider({ ...request, current: { ...current, number } })).outcome !== "failed") return unknown;
  }
  return reported;
}
