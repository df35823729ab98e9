// LangGraph has no hook that identifies a nested graph, and one called from a plain function is unreachable at start-up.
import type { RunnableConfig } from "@langchain/core/runnables";
import type { Pregel } from "@langchain/langgraph/pregel";
import type { Untyped } from "../../common/types.js";
import type { Invocation } from "./intercept.js";

export type CompiledGraph = Pregel<Untyped, Untyped>;

const STARTING_GRAPH = "__countersign_starting_graph";

/** Intercepts `Pregel._defaults`, which a graph calls once, to add the graph to the config that loads its checkpoint. */
export function recordStartingGraph({ context, receiver, args, proceed }: Invocation) {
  const [config] = args;
  const graphs = [receiver];
  // A nested graph inherits its parent's store, in a batching wrapper. Its own store replaces only the default one.
  const hasDefaultStore = !config.store || config.store.store === context.defaultStore;
  const store = (hasDefaultStore ? receiver.store : undefined) ?? config.store ?? context.defaultStore;
  args[0] = { ...config, store, configurable: { ...config.configurable, [STARTING_GRAPH]: () => graphs.pop() } };
  return proceed();
}

/** The graph that loads its checkpoint with `config`. Returns it once, because its nodes inherit the config. */
export const takeStartingGraph = ({ configurable }: RunnableConfig): CompiledGraph | undefined =>
  configurable?.[STARTING_GRAPH]?.();

/** Whether a nested graph continues from its checkpoint, and does not start again with new input. */
export const isNestedGraphResuming = ({ configurable }: RunnableConfig) => configurable?.__pregel_resuming === true;
