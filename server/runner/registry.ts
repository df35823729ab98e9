import { createProposalGraph, PROPOSAL_GRAPH } from "../../graphs/proposal.js";
import { Problem } from "../../nodes/common/errors.js";
import { isQuestion } from "../../nodes/domain/question.js";
import type { ApprovalRequest } from "../../nodes/domain/request.js";
import type { Action } from "../../nodes/execution/action.js";
import type { ToolPatterns } from "../../nodes/execution/guard.js";
import { describeTarget, listAllTargets, type Target } from "../../nodes/execution/langgraph/graph-targets.js";
import { installGuards } from "../../nodes/execution/langgraph/install-guards.js";
import { getPregel } from "../../nodes/execution/langgraph/structure.js";
import type { ResolvedAction } from "../../nodes/execution/ports.js";
import { questionAction } from "../../nodes/execution/question.js";
import { RUNTIME_REQUIREMENT_PREFIX } from "../store/leases.js";
import { checkGraph, listActions } from "./graph-checks.js";
import { createFactoryGraph, type Graph, type GraphFactory, type LoadedGraph, loadGraph } from "./graph-factories.js";
import { listGatedAgents, type Root, ToolRegistry } from "./tool-registry.js";

export type { Graph };

/** Formats the name of a capability that a replica needs to run a thread. */
export const requirement = {
  graph: (name: string) => `graph ${name}`,
  target: (graph: string, target: Target) => `${describeTarget(target)} of ${graph}`,
  /** A target that a run found missing. No replica lists it, and each retries the thread periodically. */
  missingTarget: (graph: string, target: Target) =>
    `${RUNTIME_REQUIREMENT_PREFIX}${describeTarget(target)} of ${graph}`,
  action: (name: string) => `action ${name}`,
};

function throwInvalidOption(detail: string, remedy: string): never {
  throw new Problem("invalid_option", { detail: `createService: ${detail}`, remedy });
}

function throwUnknownAction(name: string): never {
  throw new Problem("unknown_action", {
    status: 409,
    detail: `This service does not have the action ${name}.`,
    remedy: "Deploy a version that registers the action, or cancel the request.",
  });
}

interface RegistryOptions<Source> {
  graphs: Record<string, Source>;
  actions: readonly Action[];
  internalActions: readonly object[];
  ungatedTools: ToolPatterns;
}

/** Checks a graph that the service will run, and guards its runs. */
function prepareGraph(name: string, graph: Graph, ungatedTools: ToolPatterns) {
  const { checkpointer } = getPregel(graph);
  if (checkpointer === false) {
    throwInvalidOption(
      `the graph ${name} has checkpointer: false, so it cannot pause.`,
      "Compile it with no checkpointer.",
    );
  }
  if (typeof checkpointer === "object" && checkpointer !== null) {
    throwInvalidOption(
      `the graph ${name} has its own checkpointer, whose threads the service cannot see.`,
      "Remove `checkpointer`. To keep the threads of a PostgresSaver, run `countersign import`.",
    );
  }
  checkGraph(`graph ${name}`, graph, ungatedTools);
  installGuards(getPregel(graph));
}

/** The graphs and actions that are registered on this replica. */
export class Registry {
  readonly graphs: Map<string, Graph>;
  readonly actions = new Map<string, Action>();
  /** The names of the actions that remote agents may propose. */
  readonly open = new Set<string>();
  readonly capabilities = new Set([requirement.action(questionAction.name)]);
  readonly tools: ToolRegistry;
  /** The actions as they were passed in. `actions` differs only under the testing kit. */
  readonly #originalActions = new Map<string, Action>();
  /** The actions of factories that do not read their config. Each equals the registered action of its name. */
  readonly #rebuiltActions = new WeakSet<Action>();

  static async load(options: RegistryOptions<Graph | GraphFactory>, replaceAction?: (action: Action) => Action) {
    const graphs: Record<string, LoadedGraph> = {};
    for (const [name, source] of Object.entries(options.graphs)) graphs[name] = await loadGraph(name, source);
    return new Registry({ ...options, graphs }, replaceAction);
  }

  private constructor(
    options: RegistryOptions<LoadedGraph>,
    private readonly replaceAction = (action: Action) => action,
  ) {
    if (PROPOSAL_GRAPH in options.graphs)
      throwInvalidOption(`the graph name ${PROPOSAL_GRAPH} is reserved.`, "Choose another name.");
    const proposals = createProposalGraph((name) => this.getAction(name));
    this.graphs = new Map(Object.entries(options.graphs).map(([name, { graph }]) => [name, graph]));
    this.graphs.set(PROPOSAL_GRAPH, proposals);
    for (const [name, graph] of this.graphs) {
      prepareGraph(name, graph, options.ungatedTools);
      this.capabilities.add(requirement.graph(name));
      for (const target of listAllTargets(getPregel(graph))) this.capabilities.add(requirement.target(name, target));
      for (const action of listActions(graph)) this.add(action);
    }
    const internalRoots = options.internalActions.map((value, index) => ({ label: `internalActions.${index}`, value }));
    for (const [index, part] of options.internalActions.entries()) {
      checkGraph(`internalActions.${index}`, part, options.ungatedTools);
      const actions = listActions(part);
      if (!actions.length && !listGatedAgents(internalRoots[index] as Root).length)
        throwInvalidOption(`internalActions.${index} contains no action.`, "List actions, gated tools or graphs.");
      for (const action of actions) this.add(action);
    }
    for (const action of options.actions) this.add(action, { open: true });
    const graphRoots = [...this.graphs].map(([graph, value]) => ({ label: `graph ${graph}`, graph, value }));
    this.tools = new ToolRegistry([...graphRoots, ...internalRoots], replaceAction);
    for (const { name } of this.tools.entries) this.capabilities.add(requirement.action(name));
    for (const action of this.tools.listUniqueActions()) if (!this.actions.has(action.name)) this.add(action);
    for (const [name, loaded] of Object.entries(options.graphs)) this.#addFactory(name, loaded, options.ungatedTools);
  }

  #addFactory(name: string, { graph: prototype, factory, readsConfig }: LoadedGraph, ungatedTools: ToolPatterns) {
    if (!factory) return;
    const checkBuiltGraph = (graph: Graph) => {
      prepareGraph(name, graph, ungatedTools);
      // Its constructor checks the approval middleware.
      new ToolRegistry([{ label: `graph ${name}`, graph: name, value: graph }], this.replaceAction);
      if (!readsConfig) for (const action of listActions(graph)) this.#rebuiltActions.add(action);
    };
    this.graphs.set(name, createFactoryGraph(prototype, factory, checkBuiltGraph));
  }

  /** `replacing` is the earlier definition of `action`, if it has one. */
  add(action: Action, { open = false, replacing }: { open?: boolean; replacing?: Action } = {}) {
    const existing = this.#originalActions.get(action.name);
    if (existing && existing !== action && existing !== replacing) {
      throwInvalidOption(
        `two different actions are named "${action.name}".`,
        "Define it once, with the same settings in every gatedTools, or give each its own name.",
      );
    }
    this.#originalActions.set(action.name, action);
    this.actions.set(action.name, this.replaceAction(action));
    this.capabilities.add(requirement.action(action.name));
    if (open) this.open.add(action.name);
  }

  resolveAction(action: Action, graph: string): ResolvedAction | undefined {
    if (action === questionAction) return { action };
    const knownTool = this.tools.resolveKnownTool(action, graph);
    if (knownTool) return knownTool;
    const registered = this.actions.get(action.name);
    const isRegistered = registered && (action === registered || action === this.#originalActions.get(action.name));
    if (isRegistered) return { action: registered };
    const runtimeTool = this.tools.resolveRuntimeTool(action, graph);
    return runtimeTool ?? (registered && this.#rebuiltActions.has(action) ? { action: registered } : undefined);
  }

  /** Returns the action of a stored request, for use outside its thread. */
  findRequestAction(request: ApprovalRequest): Action | undefined {
    if (isQuestion(request)) return questionAction;
    return request.callSite.tool ? this.tools.findAction(request) : this.actions.get(request.action);
  }

  getRequestAction(request: ApprovalRequest): Action {
    return this.findRequestAction(request) ?? throwUnknownAction(request.action);
  }

  getAction(name: string): Action {
    return this.actions.get(name) ?? throwUnknownAction(name);
  }

  /** Returns the requirements for `targets`. Those inside a graph that is unreachable at start-up are checked when it runs. */
  listTargetRequirements(graph: string, targets: Target[]): string[] {
    return targets.map((target) => requirement.target(graph, target)).filter((name) => this.capabilities.has(name));
  }

  /** Returns the thread's requirements that this replica does not meet. */
  findMissingCapabilities(requirements: string[]): string[] {
    return requirements.filter((name) => !this.capabilities.has(name));
  }
}
