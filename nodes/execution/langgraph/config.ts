// Reads and writes LangGraph's private config keys. This directory holds all use of LangGraph's and LangChain's
// private API, and test/nodes/langgraph/contracts.test.ts tests each part of it.
import type { RunnableConfig } from "@langchain/core/runnables";
import { AsyncLocalStorageProviderSingleton as configStorage } from "@langchain/core/singletons";
import type { BaseCheckpointSaver, Pregel } from "@langchain/langgraph";
import type { Untyped } from "../../common/types.js";
import { toPublicThreadId } from "../../domain/thread-id.js";
import type { Run } from "../ports.js";

const RUN_KEY = "__countersign_run";
const INSIDE_ACTION_KEY = "__countersign_inside";
const ACTION_TASK_KEY = "__countersign_action_task";
const SCRATCHPAD_KEY = "__pregel_scratchpad";

type Config = RunnableConfig & { executionInfo?: { nodeAttempt?: number } };

/** Passes `run` to gates at any depth. It is wrapped in a function, as `initChatModel` serializes its config to JSON. */
export const createRunConfig = (run: Run) => ({ [RUN_KEY]: () => run });

/** Overrides a graph's checkpointer with `saver` for one invocation. */
export const createCheckpointerConfig = (saver: BaseCheckpointSaver, threadId: string) => ({
  thread_id: toPublicThreadId(threadId),
  __pregel_checkpointer: saver,
});

/** The chunks of `graph.stream`, without its web stream wrappers, which cost a tenth of an approval cycle's time. */
export const streamChunks = (graph: Pregel<Untyped, Untyped>, input: unknown, config: object): AsyncIterable<Untyped> =>
  graph._streamIterator(input, config);

/** Merges `config` over the current node's config, because plain functions often pass none, or a partial one. */
export function mergeAmbientConfig(config: Config = {}): Config {
  const ambientConfig: Config | undefined = configStorage.getRunnableConfig();
  if (!ambientConfig) return config;
  return { ...ambientConfig, ...config, configurable: { ...ambientConfig.configurable, ...config.configurable } };
}

export const getRun = (config: Config): Run | undefined => config.configurable?.[RUN_KEY]?.();

export const isInsideAction = (config: Config): boolean => config.configurable?.[INSIDE_ACTION_KEY] === true;

/** Whether the caller is an action's own code, rather than a graph that the action runs. */
export const isActionCode = (config: Config): boolean =>
  isInsideAction(config) && config.configurable?.[ACTION_TASK_KEY] === config.configurable?.__pregel_task_id;

/** The input state of the calling node. */
export const getTaskInput = (config: Config): unknown => config.configurable?.[SCRATCHPAD_KEY]?.currentTaskInput;

/** Task ids derive from their checkpoint, so a replay has the same location and a loop iteration a new one. */
export function getTaskLocation({ configurable = {}, executionInfo }: Config) {
  const namespace: string = configurable.checkpoint_ns ?? "";
  const tasks = namespace
    .split("|")
    .flatMap((part) => (part.includes(":") ? [part.slice(part.lastIndexOf(":") + 1)] : []));
  return {
    checkpointId: configurable.checkpoint_map?.[""] as string,
    task: configurable.__pregel_task_id as string,
    /** The ids of that task and its enclosing tasks. */
    tasks,
    node: namespace.split(/[:|]/, 1)[0] as string,
    /** The node's attempt number under a retry policy. */
    attempt: executionInfo?.nodeAttempt ?? 1,
  };
}

/** Classifies how a task ended. A resume signal is written under its interrupt's id, which is no task's id. */
export function classifyTaskWrites(taskId: string, writes: [channel: string, value: unknown][]) {
  const hasChannel = (name: string) => writes.some(([channel]) => channel === name);
  if (hasChannel("__interrupt__")) return "interrupted";
  if (hasChannel("__error__")) return "threw";
  return /^[0-9a-f]{32}$/.test(taskId) ? "resumeSignal" : "returned";
}

/**
 * The config for the gate graph. It omits the node's scratchpad, so the node's subgraph counter is unchanged, and its
 * signal, because a sibling's error must not abort a call between its claim and its outcome.
 */
export function createGateConfig(config: Config, extraKeys: Record<string, unknown>): RunnableConfig {
  const { callbacks, tags, metadata, configurable = {} } = config;
  const { __pregel_read, __pregel_checkpointer, __pregel_stream, __pregel_task_id, checkpoint_ns, thread_id } =
    configurable;
  const inherited = {
    __pregel_read,
    __pregel_checkpointer,
    __pregel_stream,
    __pregel_task_id,
    checkpoint_ns,
    thread_id,
  };
  return {
    callbacks,
    tags,
    metadata,
    recursionLimit: 100,
    configurable: { [INSIDE_ACTION_KEY]: true, ...inherited, ...extraKeys },
  };
}

/** Whether a tracer, or a stream of subgraphs, observes a graph that runs with this config. */
export const hasObservers = ({ callbacks, configurable }: Config) =>
  Boolean(callbacks || configurable?.__pregel_stream);

/** Runs `callback` with an empty scratchpad, so that its interrupts neither consume nor shift its caller's resume values. */
export function runWithOwnInterrupts<T>({ configurable }: Config, callback: () => T): T {
  const isolated = {
    ...configurable,
    checkpoint_ns: `${configurable?.checkpoint_ns}|gate:${crypto.randomUUID()}`,
    [SCRATCHPAD_KEY]: { interruptCounter: -1, resume: [] },
  };
  return configStorage.runWithConfig({ configurable: isolated }, callback);
}

export const runWithConfig = <T>(config: RunnableConfig, callback: () => T): T =>
  configStorage.runWithConfig(config, callback);

/**
 * Returns a config in which `interrupt()` returns `answers` in order and then throws, and leaves the task's own resume
 * values alone. `hasAsked` tells such an interrupt from a subgraph's.
 */
export function withAnswers(config: Config, answers: readonly unknown[]) {
  const { [SCRATCHPAD_KEY]: taskScratchpad = {}, __pregel_send: sendWrites } = config.configurable ?? {};
  const interruptState = { interruptCounter: -1, resume: [...answers], nullResume: undefined };
  const getOwner = (key: string | symbol) => (key in interruptState ? interruptState : taskScratchpad);
  const configurable = {
    ...config.configurable,
    // The counters of subgraphs and tasks stay shared with the task's other calls.
    [SCRATCHPAD_KEY]: new Proxy(taskScratchpad, {
      get: (_, key) => Reflect.get(getOwner(key), key),
      set: (_, key, value) => Reflect.set(getOwner(key), key, value),
    }),
    __pregel_send: (writes: [string, unknown][]) =>
      sendWrites?.(writes.filter(([channel]) => channel !== "__resume__")),
  };
  return { config: { ...config, configurable }, hasAsked: () => interruptState.interruptCounter >= answers.length };
}

/** Runs `callback` with no ambient config, so that a graph which it starts is not treated as a subgraph. */
export const runDetached = <T>(callback: () => T): T => configStorage.getInstance().run(undefined, callback);

/** Runs an action in its caller's config, with its own signal, and marked so that a gate inside it fails closed. */
export function runInsideAction<T>(
  callerConfig: RunnableConfig,
  signal: AbortSignal,
  callback: (config: RunnableConfig) => T,
): T {
  const configurable = {
    ...callerConfig.configurable,
    __pregel_abort_signals: undefined,
    [INSIDE_ACTION_KEY]: true,
    [ACTION_TASK_KEY]: callerConfig.configurable?.__pregel_task_id,
  };
  const config = { ...callerConfig, signal, configurable };
  return configStorage.runWithConfig(config, () => callback(config));
}
