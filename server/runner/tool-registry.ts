import { isDeepStrictEqual } from "node:util";
import type { StructuredToolInterface } from "@langchain/core/tools";
import { type ToolEntry, ToolGate } from "../../graphs/tool-gate.js";
import { Problem } from "../../nodes/common/errors.js";
import type { ApprovalRequest } from "../../nodes/domain/request.js";
import type { Action } from "../../nodes/execution/action.js";
import { createUnsupportedOptionError, GATES_ALL_TOOLS } from "../../nodes/execution/guard.js";
import { getAgentParts, walkGraph } from "../../nodes/execution/langgraph/structure.js";
import type { ResolvedAction } from "../../nodes/execution/ports.js";
import {
  createStoredAction,
  getToolOptions,
  hasThreadBoundPreview,
  toStoredTool,
} from "../../nodes/execution/tool-actions.js";

/** A graph, or an entry of `internalActions`, which has no `graph` name. */
export interface Root {
  label: string;
  graph?: string;
  value: object;
}

function assertLastWrapper(gate: ToolGate, laterWrapper: { name: string } | undefined, label: string) {
  // A deep agent orders its own middleware.
  if (!laterWrapper || gate.isDeepAgent) return;
  throw new Problem("invalid_option", {
    detail: `Middleware ${laterWrapper.name} follows approvalMiddleware (${label}), so it could replace a gated tool.`,
    remedy: "Put approvalMiddleware last in `middleware`.",
  });
}

/** Returns the agents in `root` that have an approval middleware. Throws if one is misplaced. */
export const listGatedAgents = ({ label, graph, value: root }: Root) =>
  [...walkGraph(root)].flatMap(({ value, path, unsupportedOption }) => {
    const { name, middleware, tools } = getAgentParts(value);
    const index = middleware.findIndex((entry) => Reflect.get(entry, GATES_ALL_TOOLS) instanceof ToolGate);
    if (index < 0) return [];
    const gate: ToolGate = Reflect.get(middleware[index] as object, GATES_ALL_TOOLS);
    assertLastWrapper(
      gate,
      middleware.slice(index + 1).find((entry) => entry.wrapToolCall),
      label,
    );
    const gatedTool = tools.find((tool) => !gate.isPassthrough(tool.name));
    if (unsupportedOption && gatedTool) {
      const owner = `${unsupportedOption.owner} (${label})`;
      throw createUnsupportedOptionError({ ...unsupportedOption, owner }, gatedTool.name);
    }
    const others = middleware.toSpliced(index, 1);
    const isWrapped = !gate.isDeepAgent && others.some((entry) => entry.wrapToolCall);
    const scope = [graph ?? `internal ${name ?? ""}`, ...path].join(" > ");
    return [{ gate, graph, scope, isWrapped, tools: tools as StructuredToolInterface[] }];
  });

/** The tools under approval middleware, by agent and name, and the actions of tools that start-up did not find. */
export class ToolRegistry {
  /** The tools that declare sensitive values. Those supplied at run time, or with a shared name, are in no other list. */
  readonly sensitiveNames: string[];
  readonly #entriesByName: Map<string, (ToolEntry & { graph?: string })[]>;
  readonly #replacedActions = new WeakMap<Action, Action>();

  constructor(
    roots: Root[],
    private readonly replaceAction: (action: Action) => Action,
  ) {
    const agents = roots.flatMap(listGatedAgents);
    for (const [gate, users] of Map.groupBy(agents, (agent) => agent.gate)) {
      gate.isWrapped ||= users.some(({ isWrapped }) => isWrapped);
      gate.checkNames([...new Set(users.flatMap(({ tools }) => tools.map(({ name }) => name)))], gate.isWrapped);
    }
    const entries = agents.flatMap(({ gate, graph, scope, tools }) =>
      gate.listEntries(scope, tools).map((entry) => ({ ...entry, graph })),
    );
    for (const { action } of entries) if (action) this.#replace(action);
    this.#entriesByName = Map.groupBy(entries, ({ name }) => name);
    this.sensitiveNames = entries
      .filter(({ action, options }) => (action?.definition ?? options).sensitive?.length)
      .map(({ name }) => name);
  }

  get entries() {
    return [...this.#entriesByName.values()].flat();
  }

  /** Returns the actions that their name alone identifies. */
  listUniqueActions(): Action[] {
    return [...this.#entriesByName.values()].flatMap((entries) => {
      const action = entries[0]?.action;
      return action && entries.every((entry) => entry.action === action) ? [action] : [];
    });
  }

  #replace(action: Action) {
    return this.#replacedActions.getOrInsertComputed(action, () => this.replaceAction(action));
  }

  /** Returns undefined if two agents have one scope, since either could own the request. */
  #findEntry(name: string, scope: string | undefined) {
    const [entry, other] = this.#entriesByName.get(name)?.filter((candidate) => candidate.scope === scope) ?? [];
    return other ? undefined : entry;
  }

  #findScope(name: string, graph: string, isMatch: (entry: ToolEntry) => boolean) {
    const entries = this.#entriesByName.get(name) ?? [];
    const entry = entries.find((candidate) => (candidate.graph ?? graph) === graph && isMatch(candidate));
    return entry && this.#findEntry(name, entry.scope)?.scope;
  }

  /** Resolves an action that start-up found under a middleware of `graph`. */
  resolveKnownTool(action: Action, graph: string): ResolvedAction | undefined {
    const scope = this.#findScope(action.name, graph, (entry) => entry.action === action);
    if (scope === undefined) return undefined;
    const stored = hasThreadBoundPreview(action.definition) ? toStoredTool(action) : undefined;
    return { action: this.#replace(action), tool: { scope, stored } };
  }

  /** Resolves the action of any other tool. Its request stores the schema, so other replicas need only the graph. */
  resolveRuntimeTool(action: Action, graph: string): ResolvedAction | undefined {
    const options = getToolOptions(action);
    if (!options) return undefined;
    const scope = this.#findScope(action.name, graph, (entry) => isDeepStrictEqual(entry.options, options));
    // These two run outside the thread: `reconcile` needs the settings there, and a repeat needs the tool.
    if (options.idempotent || (options.reconcile && scope === undefined)) return undefined;
    return { action: this.#replace(action), tool: { scope, stored: toStoredTool(action) } };
  }

  findAction(request: ApprovalRequest): Action | undefined {
    const { scope, stored } = request.callSite.tool ?? {};
    const entry = this.#findEntry(request.action, scope);
    if (stored) return createStoredAction(request, stored, entry?.options);
    return entry?.action && this.#replace(entry.action);
  }
}
