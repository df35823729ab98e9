// Derives the path that a thread took from its checkpoints.
import type { StepView, Topology } from "../../../common/schemas/inspector.js";

const TERMINAL_LABELS = new Map([
  ["__start__", "Start"],
  ["__end__", "End"],
]);
export const isTerminal = (node: string) => TERMINAL_LABELS.has(node);
export const getNodeLabel = (node: string) => TERMINAL_LABELS.get(node) ?? node;
export const formatNodePath = (path: string[]) => path.map(getNodeLabel).join(" › ");
export const formatNodePaths = (tasks: { path: string[] }[]) =>
  [...new Set(tasks.map(({ path }) => formatNodePath(path)))].join(", ");

/** The newest of `steps` and its ancestors, oldest first. Other branches are omitted. */
export function listLineage(steps: StepView[]): StepView[] {
  const stepsById = new Map(steps.map((step) => [step.id, step]));
  const lineage: StepView[] = [];
  for (let step = steps[0]; step; step = stepsById.get(step.parentId ?? "")) lineage.push(step);
  return lineage.reverse();
}

/** The nodes that each step of `lineage` reached. A step that an update or a branch replaced ran nothing. */
export function listStages(lineage: StepView[]): string[][] {
  return lineage
    .filter(({ tasks }, index) => !tasks.length || (lineage[index + 1]?.source ?? "loop") === "loop")
    .map(({ tasks }) => (tasks.length ? [...new Set(tasks.map(({ name }) => name))] : ["__end__"]));
}

export function isEdgeTaken({ from, to, conditional }: Topology["edges"][number], stages: string[][]) {
  if (conditional) return stages.some((nodes, index) => nodes.includes(to) && stages[index - 1]?.includes(from));
  // A join, or the end, can follow its source by several steps.
  const sourceIndex = stages.findIndex((nodes) => nodes.includes(from));
  return sourceIndex >= 0 && stages.findLastIndex((nodes) => nodes.includes(to)) > sourceIndex;
}

/** Collapses a repeated stage, as in "tally ×15". */
export function formatStages(stages: string[][]) {
  const groups: { label: string; count: number }[] = [];
  for (const nodes of stages) {
    const label = nodes.map(getNodeLabel).join(" + ");
    const last = groups.at(-1);
    if (last?.label === label) last.count++;
    else groups.push({ label, count: 1 });
  }
  return groups.map(({ label, count }) => (count > 1 ? `${label} ×${count}` : label)).join(" → ");
}
