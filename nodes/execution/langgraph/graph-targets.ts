// LangGraph silently skips a trigger for a node or a join that the graph lacks, so a deploy is checked against them.
import type { Checkpoint } from "@langchain/langgraph";
import type { CompiledGraph } from "./graph-start.js";
import { SEND_CHANNEL } from "./shared-send-args.js";

/** A node that is triggered, or a join to which some of its sources have written. */
export interface Target {
  kind: "node" | "join";
  /** A node's name, or a join's `sources:node`, after the names of the enclosing subgraph nodes, joined by `|`. */
  name: string;
}

type ChannelValue = [channel: string, value: unknown];

function parseTriggerChannel(channel: string, prefix: string): Target[] {
  const [, type, name] = /^(branch:to|join):(.+)$/s.exec(channel) ?? [];
  return name ? [{ kind: type === "join" ? "join" : "node", name: prefix + name }] : [];
}

/** A checkpoint namespace without its task ids and call counters. */
const toPathPrefix = (namespace: string) =>
  namespace
    .split("|")
    .flatMap((part) => (/^\d*$/.test(part) ? [] : `${part.split(":", 1)[0]}|`))
    .join("");

/** The targets of the channel values of a checkpoint, or of the writes of a task, in the graph at `namespace`. */
export function listPendingTargets(namespace: string, values: ChannelValue[]): Target[] {
  const prefix = toPathPrefix(namespace);
  return values.flatMap(([channel, value]) => {
    if (channel === SEND_CHANNEL) {
      return ([value].flat(2) as { node: string }[]).map(({ node }): Target => ({ kind: "node", name: prefix + node }));
    }
    const isEmptyJoin = channel.startsWith("join:") && ![value].flat(2).some((source) => typeof source === "string");
    return isEmptyJoin ? [] : parseTriggerChannel(channel, prefix);
  });
}

/** The nodes and joins of `graph` itself, where it runs at `namespace`. */
export function listGraphTargets(graph: CompiledGraph, namespace = ""): Target[] {
  const prefix = toPathPrefix(namespace);
  const joins = Object.keys(graph.channels).filter((channel) => channel.startsWith("join:"));
  return [
    ...Object.keys(graph.nodes).map((node): Target => ({ kind: "node", name: prefix + node })),
    ...joins.flatMap((channel) => parseTriggerChannel(channel, prefix)),
  ];
}

/** The nodes and joins of `graph` and of every subgraph that is visible without running it. */
export function listAllTargets(graph: CompiledGraph): Target[] {
  const subgraphs = [...graph.getSubgraphs(undefined, true)].filter(([, { checkpointer }]) => checkpointer !== false);
  return [...listGraphTargets(graph), ...subgraphs.flatMap(([path, subgraph]) => listGraphTargets(subgraph, path))];
}

export const describeTarget = ({ kind, name }: Target) => `${kind} ${name}`;

/** A graph was about to continue from a checkpoint that triggers a target which it lacks. */
export class MissingTarget extends Error {
  override name = "MissingTarget";

  constructor(readonly target: Target) {
    super(`The graph has no ${describeTarget(target)}, which its checkpoint triggers.`);
  }
}

/** Deletes the triggers that `graph` lacks. LangGraph keeps their versions, so their values would load in every later turn. */
export function dropRemovedTriggers(graph: CompiledGraph, { channel_versions: versions }: Checkpoint): void {
  for (const channel of Object.keys(versions)) {
    if (!(channel in graph.channels) && parseTriggerChannel(channel, "").length) delete versions[channel];
  }
}

export function findMissingTarget(graph: CompiledGraph, namespace: string, pending: Target[]): Target | undefined {
  const available = new Set(listGraphTargets(graph, namespace).map(describeTarget));
  return pending.find((target) => !available.has(describeTarget(target)));
}
