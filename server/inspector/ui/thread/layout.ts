// Positions a graph's nodes. An expanded subgraph is laid out first, and becomes one large node of its parent.
import { Graph, layout } from "@dagrejs/dagre";
import type { GraphView, Topology } from "../../../common/schemas/inspector.js";
import { getNodeLabel, isTerminal } from "./path.js";

export const NODE_HEIGHT = 34;
const CHARACTER_WIDTH = 7.4;

type Point = { x: number; y: number };
type Size = { width: number; height: number };

/** `x` and `y` are its top left corner. */
export interface PositionedNode extends Point, Size {
  name: string;
  path: string[];
  isSubgraph: boolean;
  inner?: Layout;
}

export interface Layout extends Size {
  nodes: PositionedNode[];
  edges: (Topology["edges"][number] & { curve: string })[];
}

export const getPathKey = (path: string[]) => path.join("|");

/** An SVG path through `points`, with rounded corners. */
function createCurvePath(points: Point[]): string {
  const segments = points.map(({ x, y }, index) => {
    const next = points[index + 1];
    if (!index) return `M${x} ${y}`;
    return next ? `Q${x} ${y} ${(x + next.x) / 2} ${(y + next.y) / 2}` : `L${x} ${y}`;
  });
  return segments.join("");
}

export function computeLayout(
  root: GraphView,
  isExpanded: (path: string[]) => boolean,
  topology: Topology = root,
  parentPath: string[] = [],
): Layout {
  const graph = new Graph().setGraph({ ranksep: 28, nodesep: 20, marginx: 12, marginy: 10 });
  const nodes = topology.nodes.map((name) => {
    const path = [...parentPath, name];
    const subgraph = root.subgraphs.find((candidate) => getPathKey(candidate.path) === getPathKey(path));
    const inner = subgraph && isExpanded(path) ? computeLayout(root, isExpanded, subgraph, path) : undefined;
    const width = Math.max(getNodeLabel(name).length * CHARACTER_WIDTH + (subgraph ? 48 : 32), inner?.width ?? 0);
    const height = isTerminal(name) ? 26 : NODE_HEIGHT + (inner?.height ?? 0);
    graph.setNode(name, { width, height });
    return { name, path, isSubgraph: subgraph !== undefined, inner, width, height };
  });
  for (const { from, to } of topology.edges) graph.setEdge(from, to, {});
  layout(graph);
  const { width = 0, height = 0 } = graph.graph();
  return {
    width,
    height,
    nodes: nodes.map((node) => {
      const { x, y } = graph.node(node.name);
      return { ...node, x: x - node.width / 2, y: y - node.height / 2 };
    }),
    edges: topology.edges.map((edge) => ({ ...edge, curve: createCurvePath(graph.edge(edge.from, edge.to).points) })),
  };
}
