// Reads the private structure of compiled graphs, agents and runnables.

import type { BaseMessage } from "@langchain/core/messages";
import { isPlainObject } from "../../common/json.js";
import type { Untyped } from "../../common/types.js";
import { Action } from "../action.js";
import { GATES_ALL_TOOLS, type UnsupportedOption } from "../guard.js";
import { findAgentOptions } from "./agent-graphs.js";
import type { CompiledGraph } from "./graph-start.js";

export interface GraphPart {
  value: Untyped;
  /** The names of the enclosing nodes, outermost first. */
  path: string[];
  /** The innermost enclosing option that must not enclose a gated call. */
  unsupportedOption?: UnsupportedOption;
  /** Whether a middleware gates every tool of the enclosing agent. */
  hasGatingMiddleware?: boolean;
}

/** The properties that hold the children of graphs, agents, runnables and tool nodes. */
const CHILD_KEYS = ["graph", "bound", "subgraphs", "steps", "runnable", "fallbacks", "branches", "default", "tools"];

/** The compiled graph of an agent from `createAgent`, or `graph` itself. */
export const getPregel = (graph: object): CompiledGraph => (graph as Untyped).graph ?? graph;

export const isGraph = (value: Untyped) =>
  typeof value?.stream === "function" && getPregel(value).lg_is_pregel === true;

/** Whether a write to `channel` replaces its value, with no reducer. */
export const isLastValueChannel = (graph: CompiledGraph, channel: string) =>
  graph.channels[channel]?.lc_graph_name === "LastValue";

/** Makes LangGraph draw `subgraph` inside the node that runs `runnable`. */
export const attachSubgraph = <T extends object>(runnable: T, subgraph: object): T =>
  Object.assign(runnable, { steps: [subgraph] });

/** Limits the channels that `graph` exposes as its values. */
export const setStreamChannels = <T extends object>(graph: T, streamChannels: string[]): T =>
  Object.assign(graph, { streamChannels });

/** Whether LangChain wrote this message itself, as it does a summary. */
export const isGeneratedMessage = (message: BaseMessage) => Boolean(message.additional_kwargs?.lc_source);

export const describeNode = (path: string[]) => `node ${path.join(" > ")}`;

function findUnsupportedOption(value: Untyped): UnsupportedOption["name"] | undefined {
  if (value.lg_is_pregel && value.stepTimeout) return "stepTimeout";
  if (value.lc_graph_name === "PregelNode" && value.timeout) return "timeout";
  if (value.lc_graph_name === "PregelNode" && value.cachePolicy) return "cachePolicy";
  if (value.config?.timeout) return "timeout";
  if (value.bound && "maxAttemptNumber" in value) return "withRetry";
  return value.runnable && value.fallbacks ? "withFallbacks" : undefined;
}

function listChildren(value: Untyped): Set<unknown> {
  // The `steps` of a RunnableParallel are a plain object.
  const isCollection = Array.isArray(value) || isPlainObject(value);
  if (!isCollection) return new Set(CHILD_KEYS.flatMap((key) => value[key]));
  const items: Untyped[] = Object.values(value).flat();
  return new Set(items.filter((item) => item instanceof Action || typeof item?.invoke === "function"));
}

/** Yields `value` and everything that it is composed of. A part that two nodes share is yielded for each. */
export function* walkGraph(value: Untyped, parent?: GraphPart, ancestors: unknown[] = []): Generator<GraphPart> {
  if (typeof value !== "object" || value === null || ancestors.includes(value)) return;
  const options = parent?.value.graph === value ? undefined : findAgentOptions(value);
  if (options) return yield* walkGraph({ graph: value, options }, parent, ancestors);
  const path = parent?.path ?? [];
  const name = findUnsupportedOption(value);
  const owner = path.length ? describeNode(path) : "the graph";
  const { middleware } = getAgentParts(value);
  const part: GraphPart = {
    value,
    path,
    unsupportedOption: name ? { name, owner } : parent?.unsupportedOption,
    hasGatingMiddleware: parent?.hasGatingMiddleware || middleware.some((entry) => GATES_ALL_TOOLS in entry),
  };
  yield part;
  const visited = [...ancestors, value];
  for (const [key, node] of Object.entries(value.lg_is_pregel ? value.nodes : {})) {
    yield* walkGraph(node, { ...part, path: [...path, key] }, visited);
  }
  for (const child of listChildren(value)) yield* walkGraph(child, part, visited);
}

/** A provider's tool is only a declaration, which the node cannot run. */
export const isLocalTool = (tool: Untyped) => typeof tool?.invoke === "function";

/** The tools of a `ToolNode`, LangGraph's or `createAgent`'s. The latter has its middleware's tools too. */
export const getNodeTools = (value: Untyped): { name: string }[] =>
  typeof value.runTool === "function" && Array.isArray(value.tools) ? value.tools.filter(isLocalTool) : [];

/** The name, middleware and tools of an agent from `createAgent`. The lists are empty for any other value. */
export function getAgentParts(value: Untyped) {
  const { name, middleware = [] }: { name?: string; middleware?: { name: string; wrapToolCall?: unknown }[] } =
    (value.graph && value.options) || {};
  return { name, middleware, tools: getNodeTools(value.graph?.nodes?.tools?.bound ?? {}) };
}

/** Whether this is a node of `humanInTheLoopMiddleware`, which is recognized by its schema if it was renamed. */
export const isHumanInTheLoopNode = ({ bound }: Untyped): boolean =>
  bound?.middleware?.name === "HumanInTheLoopMiddleware" ||
  bound?.middleware?.contextSchema?.shape?.interruptOn !== undefined;
