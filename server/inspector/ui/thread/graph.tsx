import { useMemo, useState } from "react";
import type { GraphView, StepsView, StepView } from "../../../common/schemas/inspector.js";
import type { ThreadView } from "../../../common/schemas/threads.js";
import { STATUS_STYLES } from "../parts/badges.js";
import { Text } from "../parts/text.js";
import { computeLayout, getPathKey, type Layout, NODE_HEIGHT, type PositionedNode } from "./layout.js";
import {
  formatNodePaths,
  formatStages,
  getNodeLabel,
  isEdgeTaken,
  isTerminal,
  listLineage,
  listStages,
} from "./path.js";
import { useSteps } from "./queries.js";

/** The caption lists only the last stages of a longer path. */
const MAX_CAPTION_STAGES = 20;
/** A wider graph scrolls, as smaller text would be illegible. */
const MIN_SCALE = 0.75;

interface DrawingContext {
  threadId: string;
  tone: string;
  isActive: (path: string[]) => boolean;
  toggle: (node: PositionedNode) => void;
}

type LevelProps = { layout: Layout; context: DrawingContext };

/** Draws the path of the subgraph's latest run. */
function SubgraphRun({ checkpointNs, ...props }: LevelProps & { checkpointNs: string }) {
  const steps = useSteps(props.context.threadId, checkpointNs).data?.steps ?? [];
  return <Level {...props} lineage={listLineage(steps)} />;
}

function NodeLabel({ node, context }: { node: PositionedNode; context: DrawingContext }) {
  const { name, width, isSubgraph, inner } = node;
  const height = Math.min(node.height, NODE_HEIGHT);
  const text = (
    <text x={width / 2} y={height / 2}>
      {`${isSubgraph ? (inner ? "− " : "+ ") : ""}${getNodeLabel(name)}`}
    </text>
  );
  if (!isSubgraph) return text;
  return (
    // biome-ignore lint/a11y/useSemanticElements: SVG has no button element
    <g
      role="button"
      tabIndex={0}
      aria-expanded={inner !== undefined}
      aria-label={`Subgraph ${name}`}
      onClick={() => context.toggle(node)}
      onKeyDown={(event) => {
        if (event.key !== "Enter" && event.key !== " ") return;
        event.preventDefault();
        context.toggle(node);
      }}
    >
      <rect className="target" {...{ width, height }} rx={8} />
      {text}
    </g>
  );
}

function Level({ layout, lineage, context }: LevelProps & { lineage: StepView[] }) {
  const stages = listStages(lineage);
  const visitedNodes = new Set(stages.flat());
  const tasks = lineage.flatMap((step) => step.tasks);
  return (
    <>
      {layout.edges.map((edge, index) => {
        const kind = isEdgeTaken(edge, stages) ? "taken" : "untaken";
        const className = `edge ${kind} ${edge.conditional ? "conditional" : ""}`;
        return <path key={index} d={edge.curve} className={className} markerEnd={`url(#${kind}-tip)`} />;
      })}
      {layout.nodes.map((node) => {
        const { name, path, x, y, width, height, inner } = node;
        const state = context.isActive(path) ? `here ${context.tone}` : visitedNodes.has(name) ? "visited" : "";
        const checkpointNs = tasks.findLast((task) => task.name === name)?.checkpointNs;
        return (
          <g key={name} className={`node ${state} ${inner ? "expanded" : ""}`} transform={`translate(${x} ${y})`}>
            <rect {...{ width, height }} rx={isTerminal(name) ? 13 : 8} />
            <NodeLabel node={node} context={context} />
            {inner && (
              <g transform={`translate(${(width - inner.width) / 2} ${NODE_HEIGHT})`}>
                {checkpointNs ? (
                  <SubgraphRun layout={inner} context={context} checkpointNs={checkpointNs} />
                ) : (
                  <Level layout={inner} context={context} lineage={[]} />
                )}
              </g>
            )}
          </g>
        );
      })}
    </>
  );
}

const containsPath = (tasks: StepsView["openTasks"], path: string[]) =>
  tasks.some((task) => path.every((name, index) => task.path[index] === name));

export function GraphDiagram(props: {
  graph: GraphView;
  thread: ThreadView;
  steps: StepView[];
  activeTasks: StepsView["openTasks"];
}) {
  const { graph, thread, steps, activeTasks } = props;
  // Until the user toggles it, a subgraph is expanded while the thread is inside it.
  const [toggled, setToggled] = useState(new Map<string, boolean>());
  const layout = useMemo(
    () => computeLayout(graph, (path) => toggled.get(getPathKey(path)) ?? containsPath(activeTasks, path)),
    [graph, toggled, activeTasks],
  );
  const [statusLabel, tone] = STATUS_STYLES[thread.status];
  const context: DrawingContext = {
    threadId: thread.id,
    tone,
    isActive: (path) => (thread.status === "done" ? getPathKey(path) === "__end__" : containsPath(activeTasks, path)),
    toggle: ({ path, inner }) => setToggled(new Map(toggled).set(getPathKey(path), !inner)),
  };
  const lineage = listLineage(steps);
  const stages = listStages(lineage);
  const isPartial = stages.length > MAX_CAPTION_STAGES || lineage[0]?.parentId !== undefined;
  const { width, height } = layout;
  const links = graph.edges.map(({ from, to }) => `${getNodeLabel(from)} to ${getNodeLabel(to)}`).join("; ");
  return (
    <figure>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a box that scrolls must be reachable by keyboard */}
      <div className="drawing" tabIndex={0}>
        {/* biome-ignore lint/a11y/useSemanticElements: a fieldset cannot draw */}
        <svg
          role="group"
          aria-label={`The graph: ${links}`}
          viewBox={`0 0 ${width} ${height}`}
          style={{ width: `clamp(${width * MIN_SCALE}px, 100%, ${width}px)` }}
        >
          {["taken-tip", "untaken-tip"].map((id) => (
            <marker key={id} id={id} viewBox="0 0 8 8" refX="8" refY="4" markerWidth="5" markerHeight="5" orient="auto">
              <path d="M0 0L8 4L0 8z" />
            </marker>
          ))}
          <Level layout={layout} lineage={lineage} context={context} />
        </svg>
      </div>
      <figcaption>
        <Text>{activeTasks.length ? `${statusLabel} at ${formatNodePaths(activeTasks)}` : statusLabel}</Text>
        {stages.length > 0 && (
          <small>
            <Text>{`Path: ${isPartial ? "… → " : ""}${formatStages(stages.slice(-MAX_CAPTION_STAGES))}`}</Text>
          </small>
        )}
        {graph.edges.some((edge) => edge.conditional) && <small>A dashed edge is conditional.</small>}
      </figcaption>
    </figure>
  );
}
