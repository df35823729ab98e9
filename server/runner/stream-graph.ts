import { INTERRUPT, isInterrupted } from "@langchain/langgraph";
import type { Untyped } from "../../nodes/common/types.js";
import { streamChunks } from "../../nodes/execution/langgraph/config.js";
import { toCheckpointConfig } from "../../nodes/execution/langgraph/state.js";
import { getPregel } from "../../nodes/execution/langgraph/structure.js";
import type { StreamMode } from "../common/schemas/streams.js";
import type { Continuation } from "./continuation.js";
import type { Graph } from "./registry.js";
import type { StreamRecorder } from "./stream-recorder.js";

export interface GraphResult {
  values?: unknown;
  /** The graph stopped without an interrupt, at `interruptBefore` or `interruptAfter`. */
  isAtBreakpoint?: boolean;
  error?: unknown;
}

/** A checkpoint's chunk includes the run's config, which holds the checkpointer and the caller's credentials. */
function omitRunConfig(mode: StreamMode, payload: Untyped): unknown {
  if (mode === "debug" && payload.type === "checkpoint") {
    return { ...payload, payload: omitRunConfig("checkpoints", payload.payload) };
  }
  if (mode !== "checkpoints" || !payload.config) return payload;
  const { config, parentConfig } = payload;
  return {
    ...payload,
    config: toCheckpointConfig(config),
    parentConfig: parentConfig && toCheckpointConfig(parentConfig),
  };
}

/** Runs a graph until it pauses, ends or throws. */
export async function streamGraph(
  graph: Graph,
  input: unknown,
  config: object,
  continuation: Continuation,
  recorder?: StreamRecorder,
): Promise<GraphResult> {
  const { modes = [], subgraphs = false } = recorder?.run ?? {};
  const result: GraphResult = {};
  try {
    const options = { streamMode: [...new Set(["values", ...modes])], subgraphs, durability: "sync", ...config };
    const pregel = getPregel(graph);
    // An agent's own `stream` first sets up its middleware.
    for await (const chunk of graph === pregel
      ? streamChunks(pregel, input, options)
      : await graph.stream(input, options)) {
      const [namespace, mode, payload] = subgraphs ? chunk : [[], ...chunk];
      const isPause = isInterrupted(payload);
      if (isPause && !payload[INTERRUPT].length) result.isAtBreakpoint = true;
      if (!isPause && mode === "values" && !namespace.length) result.values = payload;
      if (isPause) continuation.recordPause(namespace);
      else if (modes.length && continuation.isRepeatedChunk(namespace, mode, payload)) continue;
      if (!modes.includes(mode)) continue;
      recorder?.record({ type: "chunk", mode, namespace, data: omitRunConfig(mode, payload) }, isPause);
    }
  } catch (error) {
    result.error = error ?? new Error("A node threw null or undefined.");
  }
  return result;
}
