// Guards every graph that a thread runs, including those called from plain functions, which start-up checks cannot reach.
import { isGraphBubbleUp, isGraphInterrupt, isParentCommand } from "@langchain/langgraph";
import type { Untyped } from "../../common/types.js";
import {
  addRecoveryScope,
  assertRecoverable,
  createHumanInTheLoopError,
  type GuardContext,
  guardStorage,
  type UnsupportedOption,
} from "../guard.js";
import { type Invocation, interceptMethod } from "./intercept.js";
import { describeNode, getNodeTools, isHumanInTheLoopNode } from "./structure.js";
import { guardToolInvocation } from "./tool-guard.js";
import { withUntrackedValues } from "./untracked-values.js";

const getAbortSignals = (loop: Untyped): Record<string, AbortSignal | undefined> =>
  loop.config.configurable.__pregel_abort_signals ?? {};

/** Runs a task's attempts in a context that records its options. They may come from its node, a `Send` or `task()`. */
function guardTask(task: Untyped, hasErrorHandler: boolean, graphRetryPolicy: unknown) {
  const optionName = task.timeout ? "timeout" : task.cache_key && "cachePolicy";
  const isRecoverable = hasErrorHandler || task.retry_policy || graphRetryPolicy;
  if (!optionName && !isRecoverable) return;
  const { proc, id } = task;
  const owner = describeNode([task.name]);
  let previousFailure: { error: unknown } | undefined;

  async function invoke(...args: unknown[]) {
    let context = guardStorage.getStore() as GuardContext;
    if (previousFailure) {
      // A retry starts its subgraphs and tasks over under new ids, so their calls would be new requests.
      const handler = `the retryPolicy of ${owner}`;
      assertRecoverable(context, { ...previousFailure, scopeId: id, handler, replayedTaskId: id });
    }
    if (isRecoverable) context = addRecoveryScope(context, id);
    if (optionName) context = { ...context, unsupportedOption: { name: optionName, owner } };
    try {
      return await guardStorage.run(context, () => proc.invoke(...args));
    } catch (error) {
      previousFailure = { error };
      throw error;
    }
  }
  task.proc = Object.create(proc, { invoke: { value: invoke } });
}

/**
 * LangGraph prefers an interrupt to a `Command.PARENT` from the same step only if the command comes first. A later one
 * would abandon the waiting call, so it is dropped: its task has no writes, and runs again when the step resumes.
 */
async function* deferParentCommands(settledTasks: AsyncIterable<{ error?: unknown }>) {
  let isInterrupted = false;
  for await (const settled of settledTasks) {
    isInterrupted ||= isGraphInterrupt(settled.error);
    if (!(isInterrupted && isParentCommand(settled.error))) yield settled;
  }
}

/** Hooks the three points at which one run of a graph starts a task: a step, `task()` and an `errorHandler`. */
function guardTasks(context: GuardContext, graph: Untyped, { loop, runner }: Untyped) {
  const { _executeTasksWithRetry: executeTasks } = runner;
  const { acceptPush, scheduleErrorHandler } = loop;
  runner._executeTasksWithRetry = (tasks: Untyped[], options: unknown) => {
    for (const task of tasks) guardTask(task, Boolean(loop.getErrorHandlerNode(task.name)), graph.retryPolicy);
    const settledTasks = executeTasks.call(runner, tasks, options);
    return loop.isNested ? deferParentCommands(settledTasks) : settledTasks;
  };
  loop.acceptPush = async (...args: unknown[]) => {
    const task = await acceptPush.apply(loop, args);
    if (task) guardTask(task, false, undefined);
    return task;
  };
  loop.scheduleErrorHandler = (task: Untyped, error: unknown) => {
    const handler = `the errorHandler of ${describeNode([task.name])}`;
    // An aborted step runs no handler, and its thread reports the error that aborted it.
    if (!getAbortSignals(loop).composedAbortSignal?.aborted)
      assertRecoverable(context, { scopeId: task.id, handler, error });
    return scheduleErrorHandler.call(loop, task, error);
  };
}

/** Intercepts `Pregel._runLoop`. */
export async function guardGraphRun({ context: parentContext, receiver: graph, args: [params], proceed }: Invocation) {
  const { loop, config } = params;
  const owner = `graph ${graph.getName()}`;
  for (const node of Object.values<Untyped>(graph.nodes)) {
    if (isHumanInTheLoopNode(node)) parentContext.run.fail(createHumanInTheLoopError(owner));
    // Covers a tool with an `invoke` of its own. An inherited one is already intercepted.
    for (const tool of getNodeTools(node.bound)) interceptMethod(tool, "invoke", guardToolInvocation);
  }
  guardTasks(parentContext, graph, params);
  const context: GuardContext = graph.stepTimeout
    ? { ...parentContext, unsupportedOption: { name: "stepTimeout", owner } }
    : parentContext;
  const runLoop = () => withUntrackedValues(context.untrackedValues, loop, proceed);
  if (!loop.isNested || !config.signal) return guardStorage.run(context, runLoop);

  const scopeId = `${config.configurable.__pregel_task_id}/graph`;
  try {
    return await guardStorage.run(addRecoveryScope(context, scopeId), runLoop);
  } catch (error) {
    // Unlike `config.signal`, this one is not aborted by a sibling's error.
    const isAborted = getAbortSignals(loop).externalAbortSignal?.aborted;
    const handler = `the caller that passed a signal or timeout to ${owner}`;
    if (isAborted && !isGraphBubbleUp(error)) assertRecoverable(context, { scopeId, handler, error });
    throw error;
  }
}

/** Intercepts a runnable that catches its inner runnable's errors. */
export const createWrapperGuard =
  (name: UnsupportedOption["name"]) =>
  ({ context, proceed }: Invocation) =>
    guardStorage.run({ ...context, unsupportedOption: { name, owner: "a runnable" } }, proceed);
