// Reads, validates and updates a graph's state outside a run.
import type { RunnableConfig } from "@langchain/core/runnables";
import type { BaseCheckpointSaver, StateSnapshot } from "@langchain/langgraph";
import type { Untyped } from "../../common/types.js";
import type { CompiledGraph } from "./graph-start.js";
import { getPregel } from "./structure.js";

/** Unlike `createCheckpointerConfig`, this lets LangGraph delegate a `checkpoint_ns` to its subgraph. */
export const bindCheckpointer = (graph: object, checkpointer: BaseCheckpointSaver): CompiledGraph =>
  Object.assign(Object.create(getPregel(graph)), { checkpointer });

/** Throws the error that a run would throw if `input` fails the graph's input schema. */
export const validateGraphInput = (graph: object, input: unknown): Promise<unknown> =>
  (getPregel(graph) as Untyped)._validateInput(input);

/** Keeps the keys that identify a checkpoint. The others may hold credentials. */
export function toCheckpointConfig({ configurable = {} }: RunnableConfig): RunnableConfig {
  const keys = ["thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map"].filter((key) => key in configurable);
  return { configurable: Object.fromEntries(keys.map((key) => [key, configurable[key]])) };
}

/** Returns `snapshot` with `mapValue` applied to all that the graph wrote, in its subgraphs too. */
export function mapSnapshotValues(snapshot: StateSnapshot, mapValue: (value: unknown) => Untyped): StateSnapshot {
  const tasks = snapshot.tasks.map(({ state, ...task }) => ({
    ...task,
    ...("result" in task && { result: mapValue(task.result) }),
    ...("error" in task && { error: mapValue(task.error) }),
    interrupts: task.interrupts.map((interrupt) => ({ ...interrupt, ...mapValue({ value: interrupt.value }) })),
    ...(state && { state: "tasks" in state ? mapSnapshotValues(state, mapValue) : state }),
  }));
  return { ...snapshot, values: mapValue(snapshot.values), tasks, config: toCheckpointConfig(snapshot.config) };
}
