// Reads how far a step had run from its checkpoint alone, as the graph that wrote it is not available.
import { type CheckpointTuple, INTERRUPT, type Interrupt, START } from "@langchain/langgraph";
import { listPendingTargets } from "./graph-targets.js";

const NULL_TASK_ID = "00000000-0000-0000-0000-000000000000";
const RESUME = "__resume__";

export interface Step {
  /** The nodes that the checkpoint triggers, once for each task. */
  nodes: string[];
  /** The interrupts of the tasks that have no result. */
  interrupts: (Interrupt & { taskId: string })[];
  /** The number of tasks that failed, crashed or never started. */
  unfinishedCount: number;
  /** The ids of the tasks and interrupts that received a resume value. */
  resumedIds: string[];
  /** Whether a resume value without an interrupt id was sent, which applies to every task. */
  hasGlobalResume: boolean;
}

export function listTriggeredNodes({ checkpoint }: CheckpointTuple): string[] {
  const values = checkpoint.channel_values;
  const nodes = listPendingTargets("", Object.entries(values)).flatMap(({ kind, name }) => {
    if (kind === "node") return name;
    const [sources = "", node = ""] = name.split(":");
    const written = [values[`join:${name}`]].flat(2);
    return sources.split("+").every((source) => written.includes(source)) ? node : [];
  });
  return START in values ? [START, ...nodes] : nodes;
}

export function parseStep(tuple: CheckpointTuple): Step {
  const writes = tuple.pendingWrites ?? [];
  const resultWrites = writes.filter(
    ([taskId, channel]) => taskId !== NULL_TASK_ID && ![INTERRUPT, RESUME, "__error__"].includes(channel),
  );
  const finishedIds = new Set(resultWrites.map(([taskId]) => taskId));
  // An error does not replace an earlier interrupt of its task.
  const failedIds = new Set(writes.flatMap(([taskId, channel]) => (channel === "__error__" ? taskId : [])));
  const interrupts = writes
    .filter(([taskId, channel]) => channel === INTERRUPT && !finishedIds.has(taskId) && !failedIds.has(taskId))
    .flatMap(([taskId, , value]) => ([value].flat() as Interrupt[]).map((interrupt) => ({ ...interrupt, taskId })));
  const nodes = listTriggeredNodes(tuple);
  // The functional API's `task`s are not triggered by the checkpoint.
  const callCount = resultWrites.filter(([, channel]) => channel === "__return__").length;
  const endedCount = finishedIds.size - callCount + new Set(interrupts.map(({ taskId }) => taskId)).size;
  const resumedIds = writes.flatMap(([taskId, channel]) => (channel === RESUME ? taskId : []));
  const unfinishedCount = Math.max(0, nodes.length - endedCount);
  return { nodes, interrupts, unfinishedCount, resumedIds, hasGlobalResume: resumedIds.includes(NULL_TASK_ID) };
}

/** The nodes that have run in this checkpoint's history. */
export const listSeenNodes = ({ checkpoint }: CheckpointTuple) =>
  Object.keys(checkpoint.versions_seen).filter((name) => !name.startsWith("__"));

/** The tools that an interrupt of `humanInTheLoopMiddleware` asks about. Undefined for any other interrupt. */
export function parseApprovalInterrupt({ value }: Interrupt) {
  const { type, name, actionRequests } = Object(value);
  if (type === "tool_approval") return { isBatched: false, toolNames: [String(name)] };
  if (!Array.isArray(actionRequests)) return undefined;
  return { isBatched: true, toolNames: actionRequests.map((request) => String(request?.name)) };
}
