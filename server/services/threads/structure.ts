// Describes a thread's graph and the tasks that ran in it, without its state.

import type { StateSnapshot } from "@langchain/langgraph";
import { gateGraph } from "../../../graphs/gate-graph.js";
import type { CompiledGraph } from "../../../nodes/execution/langgraph/graph-start.js";
import type { GraphView, StepsView, StepView } from "../../common/schemas/inspector.js";

type Task = StateSnapshot["tasks"][number];

/** The gate is part of its node, and has no checkpoints of its own. */
const listSubgraphs = (graph: CompiledGraph) =>
  new Map([...graph.getSubgraphs()].filter(([, subgraph]) => subgraph !== gateGraph)) as Map<string, CompiledGraph>;

async function describeTopology(graph: CompiledGraph) {
  const { nodes, edges } = await graph.getGraphAsync({});
  return {
    nodes: Object.keys(nodes),
    edges: edges.map(({ source, target, conditional = false }) => ({ from: source, to: target, conditional })),
  };
}

function* walkSubgraphs(
  graph: CompiledGraph,
  parentPath: string[] = [],
  ancestors = [graph],
): Generator<{ path: string[]; subgraph: CompiledGraph }> {
  for (const [node, subgraph] of listSubgraphs(graph)) {
    if (ancestors.includes(subgraph)) continue;
    const path = [...parentPath, node];
    yield { path, subgraph };
    yield* walkSubgraphs(subgraph, path, [...ancestors, subgraph]);
  }
}

export async function describeGraph(graph: CompiledGraph): Promise<GraphView> {
  const subgraphs = await Array.fromAsync(walkSubgraphs(graph), async ({ path, subgraph }) => ({
    path,
    ...(await describeTopology(subgraph)),
  }));
  return { ...(await describeTopology(graph)), subgraphs };
}

/** Joins the node names of a namespace such as `outer:<task id>|inner:<task id>`. */
const toNodePath = (checkpointNs: string) => checkpointNs.replace(/:[^|]*/g, "");

export const listSubgraphPaths = (graph: CompiledGraph) =>
  new Set(
    walkSubgraphs(graph).flatMap(({ path, subgraph }) => (subgraph.checkpointer === false ? [] : [path.join("|")])),
  );

/** LangGraph omits the namespace of a task that failed, so it is derived here. */
function getTaskNamespace(subgraphPaths: Set<string>, parentNs: string, { id, name }: Task) {
  const checkpointNs = `${parentNs && `${parentNs}|`}${name}:${id}`;
  return subgraphPaths.has(toNodePath(checkpointNs)) ? checkpointNs : undefined;
}

const getNamespace = ({ config }: StateSnapshot): string => config.configurable?.checkpoint_ns ?? "";

export function toStepView(snapshot: StateSnapshot, subgraphPaths: Set<string>): StepView {
  const { config, parentConfig, metadata, createdAt = "", tasks } = snapshot;
  return {
    id: config.configurable?.checkpoint_id,
    parentId: parentConfig?.configurable?.checkpoint_id,
    step: metadata?.step ?? 0,
    source: metadata?.source ?? "loop",
    createdAt,
    tasks: tasks.map((task) => ({
      id: task.id,
      name: task.name,
      checkpointNs: getTaskNamespace(subgraphPaths, getNamespace(snapshot), task),
    })),
  };
}

export function listMessageIds({ values }: StateSnapshot): string[] {
  const messages: unknown = values?.messages;
  return Array.isArray(messages)
    ? messages.flatMap((message) => (typeof message?.id === "string" ? message.id : []))
    : [];
}

/** The unfinished tasks of `snapshot`, each replaced by those of its subgraph if that has any. */
export async function listOpenTasks(
  snapshot: StateSnapshot,
  subgraphPaths: Set<string>,
  readLatest: (checkpointNs: string) => Promise<StateSnapshot>,
): Promise<StepsView["openTasks"]> {
  const openTasks: StepsView["openTasks"] = [];
  for (const task of snapshot.tasks) {
    if (task.result !== undefined || !snapshot.next.includes(task.name)) continue;
    const checkpointNs = getTaskNamespace(subgraphPaths, getNamespace(snapshot), task);
    const nested = checkpointNs ? await listOpenTasks(await readLatest(checkpointNs), subgraphPaths, readLatest) : [];
    const hasFailed = task.error !== undefined;
    if (!nested.length) openTasks.push({ path: [task.name], hasFailed });
    for (const inner of nested) openTasks.push({ ...inner, path: [task.name, ...inner.path] });
  }
  return openTasks;
}
