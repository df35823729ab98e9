// An agent's `graph`, which is how it becomes a node or a member of a swarm, has no reference to the agent's middleware.
import type { Untyped } from "../../common/types.js";

/** Keyed by a graph's `nodes`, which its copies from `withConfig` share. */
const optionsByNodes = new WeakMap<object, object>();
const trackedPrototypes = new WeakSet<object>();

/** Makes the `graph` getter of every agent with this prototype record the agent's options. Idempotent. */
export function trackAgentGraphs(prototype: object): void {
  if (trackedPrototypes.has(prototype)) return;
  trackedPrototypes.add(prototype);
  const getGraph = Object.getOwnPropertyDescriptor(prototype, "graph")?.get;
  if (!getGraph) return;
  Object.defineProperty(prototype, "graph", {
    get() {
      const graph = getGraph.call(this);
      optionsByNodes.set(graph.nodes, this.options);
      return graph;
    },
  });
}

/** Returns `createAgent`'s options, if `value` is the graph of an agent. */
export const findAgentOptions = (value: Untyped) => (value.lg_is_pregel ? optionsByNodes.get(value.nodes) : undefined);
