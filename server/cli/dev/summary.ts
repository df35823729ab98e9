// What `dev` prints after each start.
import type { Action } from "../../../nodes/execution/action.js";
import { getNodeTools, walkGraph } from "../../../nodes/execution/langgraph/structure.js";
import type { Parts } from "../../composition.js";
import { listActions } from "../../runner/graph-checks.js";
import { formatTable } from "../terminal.js";

interface ToolRow {
  graph: string;
  name: string;
  gated: boolean;
  /** Absent if the tool has none. `dynamic` if a function computes it from the arguments. */
  tier?: string;
}

function toToolRow(graph: string, name: string, action?: Action): ToolRow {
  const tier = action?.definition.tier;
  return { graph, name, gated: action !== undefined, tier: typeof tier === "function" ? "dynamic" : tier };
}

/** Lists the tools that start-up can find. Those supplied at run time are missing. */
export function listTools({ registry, options }: Pick<Parts, "registry" | "options">): ToolRow[] {
  const roots: { label: string; graph?: string; value: object }[] = [
    ...Object.keys(options.graphs).map((graph) => ({ label: graph, graph, value: registry.graphs.get(graph) ?? {} })),
    { label: "(internalActions)", value: options.internalActions },
  ];
  const proposable = options.actions.map((action) => toToolRow("(actions)", action.name, action));
  const rows = roots.flatMap(({ label, graph, value }) => {
    const middlewareEntries = registry.tools.entries.filter((entry) => entry.graph === graph);
    const actions = [...listActions(value), ...middlewareEntries.flatMap(({ action }) => action ?? [])];
    const nodeTools = [...walkGraph(value)].flatMap((part) => getNodeTools(part.value));
    const ungatedTools = nodeTools.filter((tool) => !actions.some(({ name }) => name === tool.name));
    return [
      ...actions.map((action) => toToolRow(label, action.name, action)),
      ...ungatedTools.map(({ name }) => toToolRow(label, name)),
    ].toSorted((a, b) => a.name.localeCompare(b.name));
  });
  return [...new Map([...rows, ...proposable].map((row) => [JSON.stringify(row), row])).values()];
}

const formatToolRow = ({ graph, name, gated, tier = "none (reviewed)" }: ToolRow) =>
  gated ? [graph, name, "yes", tier] : [graph, name, "no", ""];

interface Summary {
  url: string;
  langGraphUrl: string;
  signInUrl?: string;
  apiKey?: string;
  tools: ToolRow[];
}

export const formatSummary = ({ url, langGraphUrl, signInUrl, apiKey, tools }: Summary) => [
  ...(tools.length
    ? formatTable([["GRAPH", "TOOL", "GATED", "TIER"], ...tools.map(formatToolRow)])
    : ["Start-up found no tools."]),
  "",
  `Listening on ${url}`,
  `LangGraph clients: ${langGraphUrl}`,
  ...(apiKey ? [`Agent API key: ${apiKey}`] : []),
  signInUrl ? `Sign in (one use): ${signInUrl}` : "There is no sign-in link, because `identity` authenticates users.",
];
