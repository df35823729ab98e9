// Timeouts of the application's hooks. Those of an action's own functions, and of the policy, are in its `timeout`.
import { Problem } from "../common/errors.js";
import { TimeoutError, withTimeout } from "../common/timeout.js";

const SECOND = 1000;

const HOOK_TIMEOUTS_MS = {
  "identity.authenticate": 10 * SECOND,
  "identity.find": 10 * SECOND,
  "identity.members": 10 * SECOND,
  mayInspect: 10 * SECOND,
  context: 30 * SECOND,
  "graph factory": 60 * SECOND,
  // These run as part of a node, and may call a model.
  "gated.args": 300 * SECOND,
  "gated.update": 300 * SECOND,
  // The reducers and conditional edges that a state update calls.
  updateState: 300 * SECOND,
};

type HookName = keyof typeof HOOK_TIMEOUTS_MS;

/** Calls a hook, and throws `hook_timeout` if it does not return in time. A synchronous hook costs no timer. */
export async function callHook<T>(name: HookName, hook: () => T | PromiseLike<T>): Promise<T> {
  const result = hook();
  if (typeof (result as PromiseLike<T> | undefined)?.then !== "function") return result;
  const timeoutMs = HOOK_TIMEOUTS_MS[name];
  const controller = new AbortController();
  return withTimeout(timeoutMs, async () => result, controller).catch((error) => {
    if (!(error instanceof TimeoutError && controller.signal.aborted)) throw error;
    throw new Problem("hook_timeout", {
      status: 503,
      detail: `The hook ${name} did not return within ${timeoutMs} ms.`,
      remedy: "Check the service that the hook calls, then try again.",
    });
  });
}

export const withHookTimeout =
  <Args extends unknown[], T>(name: HookName, hook: (...args: Args) => T | PromiseLike<T>) =>
  (...args: Args): Promise<T> =>
    callHook(name, () => hook(...args));
