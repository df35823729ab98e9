// Computes the write for each command on an existing thread. `ThreadService` checks permissions and stores it.

import type { z } from "zod";
import { PROPOSAL_GRAPH } from "../../../graphs/proposal.js";
import type { ErrorCode } from "../../../nodes/common/error-codes.js";
import { Problem } from "../../../nodes/common/errors.js";
import { terminateRequest } from "../../../nodes/domain/approval.js";
import { cancelRetry } from "../../../nodes/domain/outcome.js";
import { isAwaitingRetry, isUnclaimed, isUnsettled, type UserAction } from "../../../nodes/domain/request.js";
import { toPublicThreadId } from "../../../nodes/domain/thread-id.js";
import { addUserTextDigests } from "../../../nodes/execution/user-text.js";
import type { Actor } from "../../auth/identity.js";
import type { InputBody, ResumeBody, RetryBody } from "../../common/schemas/threads.js";
import { requirement } from "../../runner/registry.js";
import { BREAKPOINT, encodeCommand } from "../../runner/thread-command.js";
import { markFailed, pickEndedState, pickPersistentState } from "../../runner/thread-transitions.js";
import { parseTurnConfig } from "../../runner/turn-config.js";
import { getThreadTarget, type OperationInput } from "../../store/operations.js";
import type { Thread, ThreadSnapshot, ThreadWrite } from "../../store/types.js";

/** Undefined if there is nothing to write. */
export type PlannedWrite =
  Pick<ThreadWrite, "set" | "stream" | "requests" | "checkpoints" | "blobs" | "writes" | "operations"> | undefined;

/** `predicate` completes the sentence "Thread <id> …". */
export function createConflictError(code: ErrorCode, thread: Thread, predicate: string, remedy: string) {
  return new Problem(code, { status: 409, detail: `Thread ${toPublicThreadId(thread.id)} ${predicate}.`, remedy });
}

export function createOperation(
  { user, channel }: Actor,
  thread: Thread,
  type: OperationInput["type"],
  { reason, ...facts }: { reason?: string } & Record<string, unknown>,
): OperationInput {
  const content = { reason: reason?.trim() || undefined };
  return { ...getThreadTarget(thread), type, actor: user.id, channel, facts, content };
}

export const cancelOpenRequests = ({ requests }: ThreadSnapshot, reason: string, userAction: UserAction) => [
  ...requests.filter(isUnclaimed).map((request) => terminateRequest(request, "cancelled", reason, userAction)),
  ...requests.filter(isAwaitingRetry).map((request) => cancelRetry(request, reason, userAction)),
];

function assertNotRunning(thread: Thread) {
  if (thread.status !== "running") return;
  throw createConflictError("thread_running", thread, "is running", "Wait until it pauses or ends.");
}

export const isAtBreakpoint = ({ status, state }: Thread) =>
  status === "waiting" && state.interrupts?.[0]?.id === BREAKPOINT;

/** Throws unless new input or a state update may replace what the thread would do next. */
export function assertReplaceable(
  { thread, requests }: ThreadSnapshot,
  onPending: z.output<typeof InputBody>["onPending"],
  expectedGraph = thread.graph,
) {
  const { status, state, graph } = thread;
  const remedy = "Start a new thread.";
  if (graph === PROPOSAL_GRAPH || graph !== expectedGraph) {
    throw createConflictError("other_graph", thread, `belongs to the graph ${graph}`, remedy);
  }
  assertNotRunning(thread);
  if (status === "cancelled") throw createConflictError("thread_cancelled", thread, "was cancelled", remedy);
  // The thread has lost its subject, so a later erasure would miss the new turn.
  if (state.subjectErased) throw createConflictError("thread_erased", thread, "was erased", remedy);
  const unsettled = requests.find((request) => isUnsettled(request) && !isAwaitingRetry(request));
  if (unsettled) {
    throw new Problem("outcome_unsettled", {
      status: 409,
      detail: `The outcome of request ${unsettled.id} is ${unsettled.outcome}, so it cannot be cancelled.`,
      remedy: "Wait until the outcome is settled.",
      extra: { requestId: unsettled.id },
    });
  }
  if (status === "waiting" && onPending !== "cancel") {
    const predicate = "is waiting for a decision or a resume value";
    throw createConflictError("request_pending", thread, predicate, 'Wait, or send onPending: "cancel".');
  }
}

/** `isBranch` is set if the turn does not start from the thread's head. */
export async function planInput(
  snapshot: ThreadSnapshot,
  userAction: UserAction,
  body: z.output<typeof InputBody>,
  expectedGraph?: string,
  isBranch = false,
) {
  const { thread } = snapshot;
  const { status, state, graph } = thread;
  const input = body.input ?? undefined;
  const isContinuation = input === undefined && !isBranch;
  if (isContinuation && !isAtBreakpoint(thread)) {
    const remedy = "Send input, or a checkpointId to continue from.";
    throw new Problem("invalid_request", { status: 400, detail: "input: is required.", remedy });
  }
  const discardsNothing = isContinuation || state.isUpdated;
  assertReplaceable(snapshot, discardsNothing ? "cancel" : body.onPending, expectedGraph);
  const isWaiting = status === "waiting";
  const turn = thread.turn + 1;
  const config = { ...(isContinuation && state.config), ...parseTurnConfig(body) };
  const mayRepeatCalls = discardsNothing ? state.mayRepeatCalls : undefined;
  const userTextDigests = addUserTextDigests(state.userTextDigests, body.input);
  const details = { reason: body.reason, turn };
  return {
    operations:
      isWaiting && !discardsNothing ? [createOperation(userAction, thread, "thread.superseded", details)] : [],
    requests: cancelOpenRequests(snapshot, "The user wrote again before it ran.", userAction),
    set: {
      status: "running",
      turn,
      input: await encodeCommand({ input, supersedes: input !== undefined && (status !== "done" || isBranch) }),
      requirements: isWaiting ? undefined : [requirement.graph(graph)],
      state: { ...pickPersistentState(state), userTextDigests, turnAt: userAction.at, config, mayRepeatCalls },
    },
  } satisfies PlannedWrite;
}

export async function planResume(
  { thread }: ThreadSnapshot,
  actor: Actor,
  { interruptId, value, reason }: z.output<typeof ResumeBody>,
  answerId: string,
): Promise<PlannedWrite> {
  const { status, state } = thread;
  assertNotRunning(thread);
  if (status !== "waiting" || !state.interrupts?.some(({ id }) => id === interruptId)) {
    const remedy = "Use an id from the thread's `interrupts`. To resume a gate, decide its request.";
    throw createConflictError("unknown_interrupt", thread, `has no pending interrupt ${interruptId}`, remedy);
  }
  return {
    operations: [createOperation(actor, thread, "thread.resumed", { reason, interruptId })],
    set: {
      status: "running",
      input: await encodeCommand({ resume: { id: interruptId, value, answerId } }),
      state: { ...state, userTextDigests: addUserTextDigests(state.userTextDigests, value) },
    },
  };
}

export function planCancel(snapshot: ThreadSnapshot, userAction: UserAction, reason?: string): PlannedWrite {
  const { thread } = snapshot;
  const { status, state } = thread;
  if (status === "cancelled") return undefined;
  if (status === "done") throw createConflictError("thread_done", thread, "has ended", "There is nothing to cancel.");
  const requestReason = reason?.trim() || `Its thread was cancelled by ${userAction.user.id}.`;
  return {
    operations: [createOperation(userAction, thread, "thread.cancelled", { reason, previousStatus: status })],
    requests: cancelOpenRequests(snapshot, requestReason, userAction),
    set: { status: "cancelled", input: null, state: pickEndedState(state) },
  };
}

/** Fails the thread rather than cancelling it, so that it accepts further input. */
export function planCancelRun(snapshot: ThreadSnapshot, userAction: UserAction, runId: string): PlannedWrite {
  const { thread } = snapshot;
  if (thread.openRun?.runId !== runId.toLowerCase()) return undefined;
  const error = new Problem("run_cancelled", { detail: `The run was cancelled by ${userAction.user.id}.`, remedy: "" });
  return {
    operations: [createOperation(userAction, thread, "thread.cancelled", { runId, previousStatus: thread.status })],
    requests: cancelOpenRequests(snapshot, error.message, userAction),
    set: { status: "failed", input: null, state: markFailed(thread.state, error).state },
    stream: { failure: { status: "cancelled" } },
  };
}

export function planRetry({ thread }: ThreadSnapshot, actor: Actor, body: z.output<typeof RetryBody>): PlannedWrite {
  const { status, state } = thread;
  const { reason } = body;
  if (status !== "failed") {
    throw createConflictError("not_failed", thread, `is ${status}; only a failed thread can be retried`, "Fork it.");
  }
  const config = parseTurnConfig(body);
  if (state.needsConfig && !config) {
    const predicate = "had `configurable` or `context`, which were deleted when it failed";
    throw createConflictError("config_required", thread, predicate, "Pass them again, or `configurable: {}` for none.");
  }
  return {
    operations: [createOperation(actor, thread, "thread.retried", { reason, errorCode: state.error?.code })],
    set: { status: "running", state: { ...pickPersistentState(state), config: { ...state.config, ...config } } },
  };
}
