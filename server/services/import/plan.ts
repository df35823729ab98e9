// Decides how a source thread continues. Throws, with the reason as the message, if it cannot be imported.
import { type CheckpointTuple, START } from "@langchain/langgraph";
import { isListedTool, type ToolPatterns } from "../../../nodes/execution/guard.js";
import { bindCheckpointer } from "../../../nodes/execution/langgraph/state.js";
import {
  listSeenNodes,
  listTriggeredNodes,
  parseApprovalInterrupt,
  parseStep,
  type Step,
} from "../../../nodes/execution/langgraph/stock-step.js";
import { getPregel } from "../../../nodes/execution/langgraph/structure.js";
import { addUserTextDigests } from "../../../nodes/execution/user-text.js";
import { markDone, markFailed, markPaused, type ThreadUpdate } from "../../runner/thread-transitions.js";
import type { SourceSaver } from "../../store/import-source.js";
import type { ThreadState } from "../../store/types.js";

export interface SourceThread {
  saver: SourceSaver;
  head: CheckpointTuple;
  /** The namespaces of its subgraphs. */
  namespaces: string[];
  graph: object;
}

export interface PlanOptions {
  ungatedTools: ToolPatterns;
  /** Imports a thread that stopped inside a step as a failed thread, instead of skipping it. */
  includeUnfinished?: boolean;
}

type LoadedStep = Step & { tuple: CheckpointTuple };

/** Returns the latest step of the root graph, and of each subgraph under an interrupted task, outermost first. */
async function loadOpenSteps({ saver, head, namespaces }: SourceThread): Promise<LoadedStep[]> {
  const steps = [{ ...parseStep(head), tuple: head }];
  const hasInterruptedTask = (taskId: string) =>
    steps.some(({ interrupts }) => interrupts.some((interrupt) => interrupt.taskId === taskId));
  for (const checkpoint_ns of steps[0]?.interrupts.length ? namespaces.toSorted() : []) {
    // A subgraph that is compiled with `checkpointer: true` has no task id in its namespace.
    const taskIds = checkpoint_ns.match(/(?<=:)[^|:]+(?=\||$)/g) ?? [];
    const tuple = taskIds.every(hasInterruptedTask) && (await saver.getTuple({ configurable: { checkpoint_ns } }));
    if (tuple) steps.push({ ...parseStep(tuple), tuple });
  }
  return steps;
}

/** Lists the pauses of `humanInTheLoopMiddleware`, each with the step that raised it. */
function listApprovals(steps: LoadedStep[]) {
  const innermost = new Map(
    steps.flatMap((step) => step.interrupts.map((interrupt) => [interrupt.id, { step, interrupt }] as const)),
  );
  return [...innermost.values()].flatMap(({ step, interrupt }) => {
    const approval = parseApprovalInterrupt(interrupt);
    const wasAnswered =
      step.hasGlobalResume ||
      step.resumedIds.includes(interrupt.taskId) ||
      steps.some(({ resumedIds }) => resumedIds.includes(interrupt.id ?? ""));
    return approval ? { ...approval, step, wasAnswered } : [];
  });
}

/** Adds a checkpoint that follows the new graph's edges from the node before the middleware's. It runs no node. */
async function bypassMiddlewareNode({ saver, graph }: SourceThread, { tuple, nodes }: LoadedStep) {
  const [node] = nodes;
  if (!node?.endsWith(".after_model"))
    throw new Error("Its approval interrupt has no checkpoint of the agent that raised it.");
  const parent = tuple.parentConfig && (await saver.getTuple(tuple.parentConfig));
  // With `durability: "exit"` the previous step has no checkpoint, and LangGraph infers its node.
  const isPreviousStep = parent && (parent.metadata?.step ?? 0) + 1 === tuple.metadata?.step;
  const previousNode = isPreviousStep ? listTriggeredNodes(parent)[0] : undefined;
  saver.droppedChannels.add(`branch:to:${node}`);
  const { thread_id, checkpoint_ns } = tuple.config.configurable ?? {};
  await bindCheckpointer(graph, saver)
    .updateState({ configurable: { thread_id, checkpoint_ns } }, {}, previousNode)
    .catch((cause) => {
      throw new Error(`Its pause cannot be moved to the new graph: ${cause.message.split("\n")[0]}`, { cause });
    });
}

function assertGraphHasNodes(graph: object, nodes: string[]) {
  const missingNode = nodes.find((node) => !Object.hasOwn(getPregel(graph).nodes, node));
  if (missingNode) throw new Error(`It is at the node ${missingNode}, which the graph does not have.`);
}

/** Returns the thread's status and state. Adds a checkpoint to `source.saver` where the graph needs one. */
export async function planThread(
  source: SourceThread,
  initialState: ThreadState,
  { ungatedTools, includeUnfinished }: PlanOptions,
): Promise<ThreadUpdate> {
  const { saver, head, graph } = source;
  const seenNodes = listSeenNodes(head);
  if (seenNodes.length && !seenNodes.some((node) => Object.hasOwn(getPregel(graph).nodes, node))) {
    throw new Error(`Another graph wrote it: this one has none of the nodes ${seenNodes.join(", ")}.`);
  }
  const steps = await loadOpenSteps(source);
  const [root] = steps as [LoadedStep];
  if (!root.nodes.length && !root.interrupts.length) return markDone(initialState);

  const approvals = listApprovals(steps);
  const unfinished =
    steps.findLast(({ unfinishedCount }) => unfinishedCount > 0) ??
    approvals.find(({ wasAnswered }) => wasAnswered)?.step ??
    (root.interrupts.length ? undefined : root);
  if (unfinished) {
    const reason = `It stopped at ${[...new Set(unfinished.nodes)].join(", ")} with no open interrupt, so that step may have had effects.`;
    if (includeUnfinished) return markFailed(initialState, new Error(reason));
    throw new Error(`${reason} Finish it in the old deployment, or pass --include-unfinished.`);
  }

  const lastInput = (await saver.findLastInput())?.checkpoint.channel_values[START];
  const state = { ...initialState, userTextDigests: addUserTextDigests(undefined, lastInput) };
  const isBatchedAtRoot = approvals.some(({ step, isBatched }) => isBatched && step === root);
  if (!isBatchedAtRoot) assertGraphHasNodes(graph, root.nodes);
  if (!approvals.length) return markPaused(state, [], undefined, root.interrupts);

  const ungatedName = approvals.flatMap(({ toolNames }) => toolNames).find((name) => isListedTool(ungatedTools, name));
  if (ungatedName)
    throw new Error(`It awaits approval of ${ungatedName}, which is in ungatedTools and would run without one.`);
  for (const { step, isBatched } of approvals) if (isBatched) await bypassMiddlewareNode(source, step);
  // Its next run reaches the gate, which creates the requests.
  return { status: "running", state };
}
