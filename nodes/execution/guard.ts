// Tracks the LangGraph options and error handlers around running code, and fails the thread if one would break a guarantee.
import { AsyncLocalStorage } from "node:async_hooks";
import { getErrorMessage, Problem } from "../common/errors.js";
import { isReadOrDraftTier } from "../domain/policy.js";
import { type ApprovalRequest, isRunnable } from "../domain/request.js";
import type { UntrackedValues } from "./langgraph/untracked-values.js";
import type { Run } from "./ports.js";

/** Names of the tools that a model may call outside the gate. */
export type ToolPatterns = readonly (string | RegExp)[];

/** A LangGraph option that must not enclose a gated call, and the node or graph that has it. */
export interface UnsupportedOption {
  name: keyof typeof OPTION_HAZARDS;
  owner: string;
}

export interface GuardContext {
  run: Pick<Run, "fail" | "listTurnRequests">;
  ungatedTools: ToolPatterns;
  untrackedValues?: UntrackedValues;
  /** For graphs that were compiled without a store. */
  defaultStore?: object;
  unsupportedOption?: UnsupportedOption;
  /** Ids of the enclosing tasks, tools and subgraphs whose failure the graph can recover from. */
  recoveryScopes?: string[];
}

/** Separate from LangChain's config, which a nested call can replace. */
export const guardStorage = new AsyncLocalStorage<GuardContext>();

const TIMEOUT_HAZARD = {
  hazard: "would report a failure while the call may still succeed",
  remedy: "Remove that option, and set `timeout` on the action.",
};

const OPTION_HAZARDS = {
  timeout: TIMEOUT_HAZARD,
  stepTimeout: TIMEOUT_HAZARD,
  cachePolicy: {
    hazard: "would serve one call's result to another that has no request",
    remedy: "Remove that option. Under setNodeDefaults, set `cachePolicy: false` on that node.",
  },
  withRetry: {
    hazard: "would catch the gate's interrupt and repeat the call",
    remedy: "Use the node's `retryPolicy`.",
  },
  withFallbacks: {
    hazard: "would catch the gate's interrupt and run the fallback",
    remedy: "Branch on the call's `outcome`.",
  },
};

export function createUnsupportedOptionError({ name, owner }: UnsupportedOption, actionName: string) {
  const { hazard, remedy } = OPTION_HAZARDS[name];
  const detail = `\`${name}\` on ${owner} encloses the gated action ${actionName}, and ${hazard}.`;
  return new Problem("unsupported_option", { detail, remedy });
}

export const createHumanInTheLoopError = (owner: string) =>
  new Problem("unsupported_option", {
    detail: `humanInTheLoopMiddleware or interruptOn is set on ${owner}, so the agent could approve its own calls.`,
    remedy: "Remove it, and use approvalMiddleware(), createGatedDeepAgent() or gatedTools().",
  });

export const createUngatedToolError = (toolNames: string[], location?: string) =>
  new Problem("ungated_tool", {
    detail: `A model may not call ${toolNames.join(", ")} outside the gate${location ? ` (${location})` : ""}.`,
    remedy: `Add approvalMiddleware() to the agent, use gatedTools() or a function tool of gatedAgent(), or list each tool in createService({ ungatedTools: ${JSON.stringify(toolNames)} }).`,
  });

const IS_EXEMPT = Symbol("countersign.isExempt");

/** Records that a tool has effects only through a gate: it is gated, or `"passthrough"`. */
export const exemptTool = <Tool extends object>(tool: Tool): Tool =>
  Object.defineProperty(tool, IS_EXEMPT, { value: true });

export const isExemptTool = (tool: object) => Object.hasOwn(tool, IS_EXEMPT);

/**
 * Marks a middleware whose `wrapToolCall` gates every tool of its agent, so that start-up skips those tools. At run
 * time it must call each tool from inside an action, or pass it to `exemptTool`.
 */
export const GATES_ALL_TOOLS = Symbol.for("countersign.gatesAllTools");

/** Uses `search`, because `test` keeps `lastIndex` between calls on a pattern with the `g` or `y` flag. */
export const isListedTool = (patterns: ToolPatterns, name: string) =>
  patterns.some((pattern) => (typeof pattern === "string" ? pattern === name : name.search(pattern) >= 0));

/** Fails the current thread, if there is one, unless `name` is in `ungatedTools`. */
export function assertListedTool(name: string): void {
  const context = guardStorage.getStore();
  if (context && !isListedTool(context.ungatedTools, name)) context.run.fail(createUngatedToolError([name]));
}

/** Fails the current thread if an unsupported option encloses this call of `actionName`. */
export function assertSupportedOptions(actionName: string): void {
  const context = guardStorage.getStore();
  if (context?.unsupportedOption) context.run.fail(createUnsupportedOptionError(context.unsupportedOption, actionName));
}

export const addRecoveryScope = (context: GuardContext, scopeId: string): GuardContext => ({
  ...context,
  recoveryScopes: [...(context.recoveryScopes ?? []), scopeId],
});

const mayHaveEffect = (request: ApprovalRequest) =>
  !isReadOrDraftTier(request.current.tier) && (request.outcome ? request.outcome !== "failed" : isRunnable(request));

interface Recovery {
  scopeId: string;
  /** Describes the handler of `error`, for the error message. */
  handler: string;
  error: unknown;
  /** A task whose retry reuses its existing requests. */
  replayedTaskId?: string;
}

/** Fails the thread if a call inside the failed scope may have run: a recovery could repeat it as a new request. */
export function assertRecoverable({ run }: GuardContext, { scopeId, handler, error, replayedTaskId }: Recovery): void {
  const isInScope = ({ callSite: site }: ApprovalRequest) =>
    site.recoveryScopes?.includes(scopeId) && site.task !== replayedTaskId;
  const request = run.listTurnRequests().find((candidate) => isInScope(candidate) && mayHaveEffect(candidate));
  if (!request) return;
  run.fail(
    new Problem("failure_after_effect", {
      detail: `${request.action} may have run (request ${request.id}), so ${handler} did not receive this error: ${getErrorMessage(error)}.`,
      remedy: "Retry the thread, which does not repeat the call. Handle errors in a node that makes no gated call.",
      cause: error,
    }),
  );
}
