import { withTimeout } from "../../../nodes/common/timeout.js";
import type { Runner } from "../../runner/runner.js";

/** Short, because a run can continue for long after the change that the caller waits for. */
const LOCAL_RUN_TIMEOUT_MS = 50;

/**
 * Returns the thread's request from the memory of this replica's run, if that run ends soon and has only one. This saves
 * a waiting caller a query after each of the run's writes.
 */
export async function waitForLocalRequest(runner: Pick<Runner, "waitForRun">, threadId: string) {
  const result = await withTimeout(LOCAL_RUN_TIMEOUT_MS, () => runner.waitForRun(threadId)).catch(() => undefined);
  // Another request could hold a secret that `result.thread`, which was read before the run, does not show.
  const request = result?.requests.length === 1 ? result.requests[0] : undefined;
  // Cloned because a new request shares its ruling object with the policy.
  return result && request && { thread: result.thread, request: structuredClone(request) };
}
