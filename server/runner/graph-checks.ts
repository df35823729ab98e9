import { ACTION } from "../../graphs/gate-graph.js";
import { Action } from "../../nodes/execution/action.js";
import {
  createHumanInTheLoopError,
  createUngatedToolError,
  createUnsupportedOptionError,
  isExemptTool,
  isListedTool,
  type ToolPatterns,
} from "../../nodes/execution/guard.js";
import { getNodeTools, isHumanInTheLoopNode, walkGraph } from "../../nodes/execution/langgraph/structure.js";

const getAction = (value: object): Action | undefined =>
  value instanceof Action ? value : (value as { [ACTION]?: Action })[ACTION];

/** Returns the actions that are statically reachable in a graph, an agent, a tool or an array of these. */
export const listActions = (graph: object): Action[] =>
  [...walkGraph(graph)].flatMap(({ value }) => getAction(value) ?? []);

/** Throws if anything statically reachable in `graph` would bypass the gate or break a guarantee. */
export function checkGraph(label: string, graph: object, ungatedTools: ToolPatterns): void {
  const ungatedNames = new Set<string>();
  for (const { value, unsupportedOption, hasGatingMiddleware } of walkGraph(graph)) {
    if (isHumanInTheLoopNode(value)) throw createHumanInTheLoopError(label);
    const action = getAction(value);
    if (action && unsupportedOption) {
      const owner = `${unsupportedOption.owner} (${label})`;
      throw createUnsupportedOptionError({ ...unsupportedOption, owner }, action.name);
    }
    for (const tool of hasGatingMiddleware ? [] : getNodeTools(value)) {
      if (!isExemptTool(tool) && !isListedTool(ungatedTools, tool.name)) ungatedNames.add(tool.name);
    }
  }
  if (ungatedNames.size) throw createUngatedToolError([...ungatedNames], label);
}
