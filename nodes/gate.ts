import type { RunnableConfig } from "@langchain/core/runnables";
import { Command, END, interrupt } from "@langchain/langgraph";
import { isReadOrDraftTier } from "./domain/policy.js";
import { hasEnded, isRunnable } from "./domain/request.js";
import { type GateContext, getGateContext } from "./execution/gate-context.js";
import { getTaskLocation } from "./execution/langgraph/config.js";

/** The interrupt value with which a gate pauses its thread. */
export interface Pause {
  countersign: { requestId: string; action: string };
}

export const isPause = (value: unknown): value is Pause =>
  typeof (value as Partial<Pause> | undefined)?.countersign?.requestId === "string";

/** Whether `execute` has work to do: claiming the request, or recording that its worker has died. */
function isReadyToExecute({ run, request }: GateContext): boolean {
  // This run has not claimed the request, so the worker that did has died. Retries run outside the thread.
  if (request.outcome === "executing") return !request.accepted && !request.attempts[0]?.retryable;
  if (!isRunnable(request)) return false;
  // A call with a side effect runs only after its request is stored, also where the policy allows it.
  const { tier, ruling } = request.current;
  return run.isStored(request) || (isReadOrDraftTier(tier) && ruling.kind === "allow" && !ruling.budgets?.length);
}

/**
 * Node 2 of 3. Routes the request by its state in the ledger: to the end, to `execute`, or into an interrupt. The
 * resume value is ignored, so resuming a thread cannot approve a call.
 */
export function gate(_: unknown, config: RunnableConfig) {
  const context = getGateContext(config);
  const { run, call, request } = context;
  if (hasEnded(request)) return new Command({ goto: END });
  if (isReadyToExecute(context)) return new Command({ goto: "execute" });
  run.registerInterrupt(request, getTaskLocation(call.config));
  interrupt({ countersign: { requestId: request.id, action: request.action } } satisfies Pause);
  return new Command({ goto: "gate" });
}
