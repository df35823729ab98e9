// The state of one approval middleware: its settings, and the gated form of each tool that it has seen.
import type { StructuredToolInterface } from "@langchain/core/tools";
import { Problem } from "../nodes/common/errors.js";
import { isPlainObject } from "../nodes/common/json.js";
import type { Action, ActionOptions } from "../nodes/execution/action.js";
import { ACTION } from "./gate-graph.js";
import { createUnknownToolError, gateTool, type ParsedSetting, parseToolSetting } from "./gated-tools.js";

/** A tool that start-up found under a middleware, or only the settings of a tool that it did not find. */
export interface ToolEntry {
  /** Identifies the agent within its graph. */
  scope: string;
  name: string;
  options: ActionOptions;
  action?: Action;
}

const normalizeName = (name: string) => [...name.toLowerCase().replace(/[_-]/g, "")];

/** Whether the names differ only in case, separators, the order of their letters, or one missing letter. */
function isSimilarName(first: string, second: string): boolean {
  const [a, b] = [normalizeName(first).sort().join(""), normalizeName(second).sort().join("")];
  const [shorter, longer] = a.length < b.length ? [a, b] : [b, a];
  return a === b || [...longer].some((_, index) => longer.slice(0, index) + longer.slice(index + 1) === shorter);
}

export class ToolGate {
  /** Whether the agent's author added another `wrapToolCall`. Start-up sets it, except for a deep agent. */
  isWrapped = false;
  isDeepAgent = false;
  /** The agents behind this agent's tools, which a walk of its graph cannot reach. */
  readonly subagents: { name: string; gate: ToolGate; tools: readonly StructuredToolInterface[] }[] = [];
  readonly #settings = new Map<string, ParsedSetting>();
  readonly #gatedTools = new WeakMap<object, StructuredToolInterface>();

  constructor(
    readonly owner: string,
    settings: unknown,
    /** The names in `settings` that need not match a tool at start-up. */
    private readonly runtimeTools: readonly string[] = [],
  ) {
    if (!isPlainObject(settings)) {
      const detail = `${owner}: \`settings\` is not an object.`;
      throw new Problem("invalid_option", { detail, remedy: 'Pass them as { search: "read" }.' });
    }
    for (const [name, setting] of Object.entries(settings)) {
      if (setting !== undefined) this.#settings.set(name, parseToolSetting(owner, name, setting));
    }
  }

  isPassthrough = (name: string) => this.#settings.get(name) === "passthrough";

  /**
   * Under another `wrapToolCall`, LangChain passes a tool's error to that middleware, and then fails the run. Every deep
   * agent has one, but its model must still learn that a reviewed call failed.
   */
  rethrowsErrors(name: string): boolean {
    const setting = this.#settings.get(name);
    const isUnreviewed =
      setting === "passthrough" || setting?.options.tier === "read" || setting?.options.tier === "draft";
    return this.isWrapped || (this.isDeepAgent && isUnreviewed);
  }

  getGatedTool(tool: StructuredToolInterface): StructuredToolInterface {
    return this.#gatedTools.getOrInsertComputed(tool, () => gateTool(this.owner, tool, this.#settings.get(tool.name)));
  }

  /** Throws for a setting that matches no tool. If tools can appear at run time, only a likely typo is refused. */
  checkNames(toolNames: string[], mayGainTools: boolean) {
    for (const name of this.#settings.keys()) {
      if (toolNames.includes(name) || this.runtimeTools.includes(name)) continue;
      const isTypo = toolNames.some((toolName) => !this.#settings.has(toolName) && isSimilarName(name, toolName));
      if (mayGainTools && !isTypo) continue;
      throw createUnknownToolError(this.owner, name, toolNames, " List a run-time tool in `runtimeTools`.");
    }
  }

  listEntries(scope: string, tools: readonly StructuredToolInterface[]): ToolEntry[] {
    const entries = new Map<string, ToolEntry>();
    for (const [name, setting] of this.#settings) {
      if (setting !== "passthrough") entries.set(name, { scope, name, options: setting.options });
    }
    // A `ToolNode` runs the first of two tools with one name.
    for (const tool of tools.toReversed()) {
      const action: Action | undefined = Reflect.get(this.getGatedTool(tool), ACTION);
      const { name } = tool;
      if (action) entries.set(name, { scope, name, options: entries.get(name)?.options ?? {}, action });
    }
    const nested = this.subagents.flatMap(({ name, gate, tools }) => gate.listEntries(`${scope} > ${name}`, tools));
    return [...entries.values(), ...nested];
  }
}
