// Retries an attempt that provably had no effect, for as long as its approval is valid.

import { InvalidArguments } from "../common/errors.js";
import { abandonRetry, addRepeatAttempt, markRetryUnknown } from "../domain/outcome.js";
import { type ApprovalRequest, type Attempt, scheduleNextCheck } from "../domain/request.js";
import { type Transition, toTransition } from "../domain/transition.js";
import type { Action } from "./action.js";
import { createAttempt, getMaxAttemptMs, runAttempt } from "./attempt.js";
import { loadCallInfo } from "./evaluation.js";
import type { Ledger } from "./ports.js";
import { type RecheckResult, recheckApproval } from "./recheck.js";

const EXPIRED = "The approval expired before a retry succeeded.";
const RECHECK_FAILED = "It was not retried: its approvers, policy, action version or preview changed.";

/** Rechecks and retries a request whose retry is due. `action` is undefined if this replica has not registered it. */
export async function retryAttempt(
  ledger: Ledger,
  action: Action | undefined,
  request: ApprovalRequest,
): Promise<unknown> {
  const updateIfUnchanged = (transition: (latest: ApprovalRequest, now: number) => Transition) =>
    ledger.update(request, (latest) =>
      latest.seq === request.seq ? transition(latest, ledger.now()) : toTransition(latest),
    );
  const abandonWith = (reason: string) => updateIfUnchanged((latest, now) => abandonRetry(latest, reason, { at: now }));
  const { executeBy = 0 } = request;
  // Reschedules in case the recheck throws. The write also refreshes `restoredAt`, which a new replica lacks.
  await updateIfUnchanged((latest, now) => toTransition(scheduleNextCheck(latest, now)));
  if ((request.attempts.at(-1) as Attempt).startedAt < ledger.getRestoredAt()) {
    return updateIfUnchanged((latest, now) =>
      markRetryUnknown(latest, now + (action ? getMaxAttemptMs(action) : 0), now),
    );
  }
  if (ledger.now() >= executeBy) return abandonWith(EXPIRED);
  if (!action) return;

  let recheck: RecheckResult;
  try {
    // A partial effect may itself have changed the preview.
    recheck = await recheckApproval(ledger, action, request, { drift: !request.content.partial });
  } catch (error) {
    if (error instanceof InvalidArguments) return abandonWith(RECHECK_FAILED);
    throw error;
  }
  if (recheck.instead) return abandonWith(RECHECK_FAILED);

  const info = await loadCallInfo(ledger, request.id);
  const attempt = createAttempt(action, ledger.now());
  const claimed = await updateIfUnchanged((latest, now) => {
    if (now >= executeBy) return abandonRetry(latest, EXPIRED, { at: now });
    return now < attempt.timesOutAt ? addRepeatAttempt(latest, attempt) : toTransition(scheduleNextCheck(latest, now));
  });
  if (claimed.attempts.at(-1)?.token !== attempt.token) return;
  return runAttempt(ledger, action, claimed, { info, config: { context: info.context } as object });
}
