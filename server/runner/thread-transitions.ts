// The thread update for each way in which a run can end.

import type { Interrupt } from "@langchain/langgraph";
import { computeBackoffMs } from "../../nodes/common/backoff.js";
import { getErrorMessage, Problem } from "../../nodes/common/errors.js";
import { type ApprovalRequest, hasEnded, isRunnable } from "../../nodes/domain/request.js";
import type { Target } from "../../nodes/execution/langgraph/graph-targets.js";
import type { Thread, ThreadState, ThreadWrite } from "../store/types.js";
import { requirement } from "./registry.js";
import { toPlainValues } from "./values.js";

export type ThreadUpdate = NonNullable<ThreadWrite["set"]>;

/** Each resume resets LangGraph's recursion limit, so a loop of allowed calls needs a limit of its own. */
const MAX_CONSECUTIVE_RUNS = 1000;
const MAX_ERROR_LENGTH = 4000;

/** Returns the state that a thread keeps between runs. */
export function pickPersistentState(state: ThreadState): ThreadState {
  const { starter, channel, origin, forked, forkedFrom, metadata, turnAt, userTextDigests, rejectedAnswer } = state;
  const { isLimited, hasCallback, ancestorIds, forkCreator, config, mayRepeatCalls } = state;
  return {
    config,
    mayRepeatCalls,
    isLimited,
    hasCallback,
    forkCreator,
    ancestorIds,
    starter,
    channel,
    origin,
    forked,
    forkedFrom,
    metadata,
    turnAt,
    userTextDigests,
    rejectedAnswer,
  };
}

/** Returns the state that a thread keeps after its turn has ended. */
export const pickEndedState = (state: ThreadState): ThreadState => ({
  ...pickPersistentState(state),
  config: undefined,
});

export const markInProgress = (state: ThreadState): ThreadUpdate => ({
  input: null,
  state: { autoResumeCount: state.autoResumeCount, ...pickPersistentState(state) },
});

const STRANDED_RETRY_MS = 10_000;

/** The thread is `stranded`, and is retried in case a deploy has restored `target`. */
export const markStranded = ({ graph, requirements }: Thread, target: Target): ThreadUpdate => ({
  status: "running",
  delay: STRANDED_RETRY_MS,
  requirements: [...new Set([...requirements, requirement.missingTarget(graph, target)])],
});

export const markDone = (state: ThreadState): ThreadUpdate => ({
  status: "done",
  state: { ...pickEndedState(state), mayRepeatCalls: undefined },
});

export function markFailed(state: ThreadState, error: unknown): ThreadUpdate {
  const code = error instanceof Problem ? error.code : "graph_error";
  return {
    status: "failed",
    state: {
      ...pickEndedState(state),
      // A retry continues the turn, so it keeps the turn's config, except for credentials.
      config: state.config && { ...state.config, configurable: undefined, context: undefined, localId: undefined },
      needsConfig: Object.keys({ ...state.config?.configurable, ...state.config?.context }).length > 0 || undefined,
      error: { code, message: getErrorMessage(error).slice(0, MAX_ERROR_LENGTH) },
    },
  };
}

function toStoredInterrupt({ id = "", value, response_schema, hasSchema }: Interrupt & { hasSchema?: boolean }) {
  return { id, value: toPlainValues(value), hasSchema: hasSchema ?? response_schema !== undefined };
}

/** The thread waits, unless the policy has already allowed or denied one of its calls. */
export function markPaused(
  state: ThreadState,
  pausedCalls: { request: ApprovalRequest; node: string }[],
  gateInterruptId: string | undefined,
  userInterrupts: (Interrupt & { hasSchema?: boolean })[],
): ThreadUpdate {
  const isRunnableAgain = pausedCalls.some(({ request }) => isRunnable(request) || hasEnded(request));
  const autoResumeCount = isRunnableAgain ? (state.autoResumeCount ?? 0) + 1 : undefined;
  if (autoResumeCount && autoResumeCount > MAX_CONSECUTIVE_RUNS) {
    const detail = `The thread made ${MAX_CONSECUTIVE_RUNS} allowed calls in a row, which is the limit.`;
    return markFailed(state, new Problem("runaway", { detail, remedy: "Retry the thread if it should continue." }));
  }
  const next = [...new Set(pausedCalls.map(({ node }) => node))];
  const actions = new Set(
    pausedCalls.flatMap(({ request }) => (request.callSite.tool ? [] : requirement.action(request.action))),
  );
  const interrupts = userInterrupts.length ? userInterrupts.map(toStoredInterrupt) : undefined;
  return {
    status: isRunnableAgain ? "running" : "waiting",
    requirements: [...actions],
    state: { next, gateInterruptId, interrupts, autoResumeCount, ...pickPersistentState(state) },
  };
}

/** Reschedules the thread: immediately after its first failure, then with exponential backoff. */
export function scheduleRetry({ failureCount = 0, ...state }: ThreadState): ThreadUpdate {
  const willFail = state.writeFailures?.finalError !== undefined;
  const delay = willFail ? 0 : failureCount && computeBackoffMs(failureCount, 250, 30_000);
  return { status: "running", delay, state: { ...state, failureCount: failureCount + 1 } };
}
