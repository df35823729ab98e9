import { getErrorMessage, Problem } from "../../../nodes/common/errors.js";
import { describeIssues } from "../../../nodes/common/options.js";
import { toPublicThreadId } from "../../../nodes/domain/thread-id.js";
import { validateGraphInput } from "../../../nodes/execution/langgraph/state.js";
import type { Graph, Registry } from "../../runner/registry.js";
import type { Thread } from "../../store/types.js";
import { createConflictError } from "./commands.js";

export function requireGraph(registry: Registry, thread: Thread): Graph {
  const graph = registry.graphs.get(thread.graph);
  if (graph) return graph;
  const predicate = `belongs to the graph ${thread.graph}, which is not registered`;
  throw createConflictError("unknown_graph", thread, predicate, "Deploy a version that registers the graph.");
}

/** Throws `invalid_request` if `input` fails the graph's input schema. */
export async function assertValidInput(registry: Registry, graphName: string, input: unknown) {
  const graph = registry.graphs.get(graphName);
  try {
    if (graph) await validateGraphInput(graph, input);
  } catch (error) {
    const { issues } = Object(error);
    const cause = Array.isArray(issues) ? describeIssues(issues) : getErrorMessage(error).slice(0, 1000);
    const detail = `The input fails the schema of the graph ${graphName}: ${cause}.`;
    throw new Problem("invalid_request", { status: 400, detail, remedy: "Correct the input, and send it again." });
  }
}

export function createUnknownCheckpointError(thread: Thread, checkpointId = "yet", checkpointNs = "") {
  const namespace = checkpointNs && ` in the namespace ${checkpointNs}`;
  const detail = `Thread ${toPublicThreadId(thread.id)} has no checkpoint ${checkpointId}${namespace}.`;
  return new Problem("unknown_checkpoint", {
    status: 400,
    detail,
    remedy: "Use a checkpoint id from the thread's history.",
  });
}
