// Computes the writes that add a checkpoint outside a run: a state update, and a branch from an earlier checkpoint.
// Tasks of a new checkpoint have new ids, so no earlier request or approval applies to their calls.

import type { RunnableConfig } from "@langchain/core/runnables";
import type { z } from "zod";
import { getErrorMessage, Problem } from "../../../nodes/common/errors.js";
import { isPlainObject } from "../../../nodes/common/json.js";
import type { UserAction } from "../../../nodes/domain/request.js";
import { toPublicThreadId } from "../../../nodes/domain/thread-id.js";
import { callHook } from "../../../nodes/execution/hooks.js";
import { runDetached } from "../../../nodes/execution/langgraph/config.js";
import { bindCheckpointer, toCheckpointConfig } from "../../../nodes/execution/langgraph/state.js";
import { addUserTextDigests } from "../../../nodes/execution/user-text.js";
import type { InputBody, StateUpdateBody } from "../../common/schemas/threads.js";
import { createStateSizeError } from "../../runner/limits.js";
import { addMissingToolResults } from "../../runner/missing-tool-results.js";
import { type Registry, requirement } from "../../runner/registry.js";
import type { Runner } from "../../runner/runner.js";
import { BREAKPOINT, encodeCommand } from "../../runner/thread-command.js";
import { markDone, markPaused } from "../../runner/thread-transitions.js";
import { toRunnableConfig } from "../../runner/turn-config.js";
import { hasCallSince } from "../../store/checkpoint-history.js";
import { UpdateSaver } from "../../store/checkpointer/update-saver.js";
import type { Db } from "../../store/db.js";
import { isStatementRejected } from "../../store/postgres.js";
import type { ThreadSnapshot, ThreadState } from "../../store/types.js";
import {
  assertReplaceable,
  cancelOpenRequests,
  createOperation,
  isAtBreakpoint,
  type PlannedWrite,
  planInput,
} from "./commands.js";
import { createUnknownCheckpointError, requireGraph } from "./graphs.js";

export interface StateUpdateDependencies {
  db: Db;
  registry: Registry;
  runner: Runner;
  maxStateBytes: number;
}

type Update = Partial<z.output<typeof StateUpdateBody>>;

const createUpdateError = (detail: string) =>
  new Problem("invalid_request", { status: 400, detail, remedy: "Correct the update, and send it again." });

/** Runs LangGraph's `updateState` on a buffer. It calls the graph's reducers and conditional edges, but no node. */
export async function bufferUpdate(
  dependencies: StateUpdateDependencies,
  snapshot: ThreadSnapshot,
  { values = null, asNode, checkpointId, checkpointNs = "" }: Update,
  source?: "fork",
) {
  const { db, registry, runner, maxStateBytes } = dependencies;
  const { thread } = snapshot;
  const acceptStateSize = (byteCount: number) => {
    if (byteCount <= maxStateBytes) return true;
    const { code, detail, remedy } = createStateSizeError(byteCount, maxStateBytes);
    throw new Problem(code, { status: 413, detail, remedy });
  };
  const saver = new UpdateSaver(db, snapshot, acceptStateSize, source);
  const graph = bindCheckpointer(requireGraph(registry, thread), saver);
  const location = { thread_id: toPublicThreadId(thread.id), checkpoint_ns: checkpointNs, checkpoint_id: checkpointId };
  const base = await saver.getTuple({ configurable: location });
  if (!base && (checkpointId || checkpointNs)) throw createUnknownCheckpointError(thread, checkpointId, checkpointNs);
  if (checkpointNs.includes(":") && base?.metadata?.parents[""] !== thread.head) {
    throw createUpdateError(`The subgraph run ${checkpointNs} is not part of the thread's current step.`);
  }

  const turnConfig = toRunnableConfig(thread.state);
  const context = (await runner.createLedger(thread).loadContext()) as Record<string, unknown> | undefined;
  const config = { context, configurable: { ...turnConfig.configurable, ...location } };
  const updateState = () => runDetached(() => graph.updateState(config, values, asNode));
  const updated = await callHook("updateState", updateState).catch((error) => {
    if (error instanceof Problem || isStatementRejected(error)) throw error;
    throw createUpdateError(`The graph rejected the update: ${getErrorMessage(error).slice(0, 1000)}.`);
  });
  const { next } = await runDetached(() =>
    graph.getState(checkpointNs ? { configurable: { thread_id: location.thread_id } } : updated),
  );
  const baseId = checkpointNs ? thread.head : base?.checkpoint.id;
  const targets = registry.listTargetRequirements(thread.graph, saver.pendingTargets);
  return {
    config: toCheckpointConfig(updated),
    rows: await saver.take(),
    head: saver.latestId,
    next: [...new Set(next)],
    requirements: [
      ...new Set([requirement.graph(thread.graph), ...targets, ...(checkpointNs ? thread.requirements : [])]),
    ],
    mayRepeatCalls: (baseId !== undefined && (await hasCallSince(db, thread.id, baseId))) || undefined,
  };
}

/** An update that appends messages after an unanswered tool call first gives that call a result, as new input does. */
async function completeValues(dependencies: StateUpdateDependencies, snapshot: ThreadSnapshot, update: Update) {
  const { values, checkpointId = snapshot.thread.head, checkpointNs } = update;
  const isAtHead = !checkpointNs && checkpointId === snapshot.thread.head;
  if (!isAtHead || !isPlainObject(values) || snapshot.thread.status === "done") return values;
  return addMissingToolResults(dependencies, snapshot, values, { isUpdate: true });
}

/** The thread then waits at a breakpoint if it has nodes left to run. */
export async function planStateUpdate(
  dependencies: StateUpdateDependencies,
  snapshot: ThreadSnapshot,
  userAction: UserAction,
  body: z.output<typeof StateUpdateBody>,
): Promise<PlannedWrite & { config: RunnableConfig }> {
  const { thread } = snapshot;
  const { asNode, checkpointNs, reason } = body;
  assertReplaceable(snapshot, isAtBreakpoint(thread) ? "cancel" : body.onPending);
  requireGraph(dependencies.registry, thread);
  // Applies the limits of input.
  await encodeCommand({ input: body.values });
  const values = await completeValues(dependencies, snapshot, body);
  const { config, rows, head, next, requirements, ...update } = await bufferUpdate(dependencies, snapshot, {
    ...body,
    values,
  });
  const { status, state } = next.length
    ? markPaused(thread.state, [], undefined, [{ id: BREAKPOINT }])
    : markDone(thread.state);
  const facts = {
    asNode,
    checkpointNs,
    baseCheckpointId: body.checkpointId ?? thread.head,
    checkpointId: config.configurable?.checkpoint_id,
  };
  return {
    config,
    ...rows,
    operations: [createOperation(userAction, thread, "thread.state_updated", { reason, ...facts })],
    requests: cancelOpenRequests(snapshot, "The thread's state was updated before it ran.", userAction),
    set: {
      status,
      head,
      requirements,
      input: null,
      state: {
        ...(state as ThreadState),
        next,
        isUpdated: true,
        mayRepeatCalls: update.mayRepeatCalls ?? thread.state.mayRepeatCalls,
        userTextDigests: addUserTextDigests(thread.state.userTextDigests, body.values),
      },
    },
  };
}

/** Plans the next turn. With an earlier `checkpointId`, the turn starts from a copy of that checkpoint. */
export async function planTurn(
  dependencies: StateUpdateDependencies,
  snapshot: ThreadSnapshot,
  userAction: UserAction,
  body: z.output<typeof InputBody>,
  expectedGraph?: string,
): Promise<PlannedWrite> {
  const { thread } = snapshot;
  const { checkpointId, reason, input } = body;
  const continuesHead = checkpointId === thread.head && (input != null || isAtBreakpoint(thread));
  const isBranch = checkpointId !== undefined && !continuesHead;
  const write = await planInput(snapshot, userAction, body, expectedGraph, isBranch);
  if (!isBranch) return write;
  const { rows, head, requirements, mayRepeatCalls } = await bufferUpdate(
    dependencies,
    snapshot,
    { checkpointId },
    "fork",
  );
  const facts = { reason, baseCheckpointId: checkpointId, checkpointId: head, turn: write.set.turn };
  const state = { ...write.set.state, mayRepeatCalls: mayRepeatCalls ?? write.set.state.mayRepeatCalls };
  return {
    ...write,
    ...rows,
    operations: [...write.operations, createOperation(userAction, thread, "thread.branched", facts)],
    set: { ...write.set, head, requirements, state },
  };
}
