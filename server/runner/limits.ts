// The limits at which a thread fails, because retrying it would never end.

import { getErrorMessage, Problem } from "../../nodes/common/errors.js";
import { MB } from "../../nodes/common/json.js";
import type { Db } from "../store/db.js";
import { probeWrites } from "../store/health.js";
import { isStatementRejected, isUnavailable } from "../store/postgres.js";
import type { ThreadState } from "../store/types.js";

/** Crashes in quarantine. Two or three others occur before a thread is quarantined. */
export const MAX_CRASHES = 2;
const MAX_REJECTED_WRITES = 5;
/** With the backoff between runs this is about two minutes, as a busy database also times statements out. */
const MAX_TIMED_OUT_WRITES = 10;

/** How many times a turn may repeat calls that a person denied. */
export const MAX_REPEATS = 20;

export const createRepeatedDenialError = (action: string) =>
  new Problem("repeated_denial", {
    detail: `The thread repeated a denied call of ${action} more than ${MAX_REPEATS} times.`,
    remedy: "Nothing was executed. Send the thread new input.",
  });

export const createCrashError = () =>
  new Problem("process_crashed", {
    detail: "The process crashed repeatedly while running this thread, also when the thread ran in isolation.",
    remedy:
      "Check its next node for memory exhaustion, an infinite loop or an uncaught exception, then retry the thread.",
  });

export const createNodeTimeoutError = (timeoutMs: number) =>
  new Problem("node_timeout", {
    detail: `No node of the thread returned within nodeTimeout (${timeoutMs} ms).`,
    remedy: "Fix the node or raise nodeTimeout, then retry the thread.",
  });

export const createStateSizeError = (byteCount: number, maxBytes: number) =>
  new Problem("state_too_large", {
    detail: `One step has ${(byteCount / MB).toFixed(1)} MB of state, which exceeds maxStateBytes (${maxBytes / MB} MB).`,
    remedy: "Keep large content outside the state and store its id, or raise maxStateBytes. Then retry the thread.",
  });

/** Counts a failed write against its thread, unless the database accepts no writes at all. */
export async function countWriteFailure(db: Db, state: ThreadState, error: unknown): Promise<ThreadState> {
  if (isUnavailable(error) && !isStatementRejected(error)) return state;
  try {
    await probeWrites(db);
  } catch {
    return state;
  }
  const count = (state.writeFailures?.count ?? 0) + 1;
  const isFinal = count >= (isUnavailable(error) ? MAX_TIMED_OUT_WRITES : MAX_REJECTED_WRITES);
  const finalError = isFinal ? getErrorMessage(isUnavailable(error) ? error.cause : error) : undefined;
  return { ...state, writeFailures: { count, finalError } };
}

export function findWriteError({ writeFailures }: ThreadState): Problem | undefined {
  if (writeFailures?.finalError === undefined) return undefined;
  return new Problem("write_failed", {
    detail: `The thread's write failed ${writeFailures.count} times in a row: ${writeFailures.finalError}.`,
    remedy: "Fix the cause, then retry the thread.",
  });
}
