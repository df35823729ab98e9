// A graph factory is called once at start-up, for the checks and for reading state, and again for each run.
import type { LangGraphRunnableConfig } from "@langchain/langgraph";
import { getErrorMessage, Problem } from "../../nodes/common/errors.js";
import type { Untyped } from "../../nodes/common/types.js";
import { callHook } from "../../nodes/execution/hooks.js";
import { getPregel, isGraph } from "../../nodes/execution/langgraph/structure.js";

/** A compiled graph, or an agent from `createAgent`. */
export interface Graph {
  stream(input: Untyped, config?: Untyped): Promise<AsyncIterable<Untyped>>;
}

/** Builds the graph for one run, from the turn's `configurable`, `context`, `metadata` and `tags`. */
export type GraphFactory = (config: LangGraphRunnableConfig) => Graph | Promise<Graph>;

export interface LoadedGraph {
  graph: Graph;
  factory?: GraphFactory;
  /** The factory read its config, so the actions that it defines may differ between runs. */
  readsConfig?: boolean;
}

async function buildGraph(factory: GraphFactory, config: LangGraphRunnableConfig): Promise<Graph> {
  const graph = await callHook("graph factory", () => factory(config));
  if (isGraph(graph)) return graph;
  throw new TypeError("The graph factory did not return a compiled graph or an agent.");
}

export async function loadGraph(name: string, source: Graph | GraphFactory): Promise<LoadedGraph> {
  if (typeof source !== "function") return { graph: source };
  let readsConfig = false;
  const emptyConfig = new Proxy(
    { configurable: {}, context: {}, metadata: {}, tags: [] },
    {
      get(target, key) {
        readsConfig = true;
        return Reflect.get(target, key);
      },
    },
  );
  const graph = await buildGraph(source, emptyConfig).catch((cause) => {
    throw new Problem("invalid_option", {
      detail: `createService: the factory of the graph ${name} failed: ${getErrorMessage(cause)}`,
      remedy: "Start-up calls it with an empty config, to check the graph. Give its settings defaults.",
      cause,
    });
  });
  return { graph, factory: source, readsConfig };
}

/** Returns a graph with the structure of `prototype`, each run of which streams a newly built and checked graph. */
export function createFactoryGraph(prototype: Graph, factory: GraphFactory, checkGraph: (graph: Graph) => void) {
  return {
    graph: getPregel(prototype),
    async stream(input: unknown, config: LangGraphRunnableConfig) {
      const { context = {}, metadata = {}, tags = [] } = config;
      const entries = Object.entries(config.configurable ?? {}).filter(([key]) => !key.startsWith("__"));
      const graph = await buildGraph(factory, { configurable: Object.fromEntries(entries), context, metadata, tags });
      checkGraph(graph);
      return graph.stream(input, config);
    },
  };
}
