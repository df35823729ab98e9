// All use of the Agents SDK's private API.
import {
  type Agent,
  type FunctionTool,
  NoopSpan,
  NoopTrace,
  RunContext,
  RunState,
  withTraceContext,
} from "@openai/agents";
import { prepareFunctionToolInput } from "@openai/agents-core/utils/internal";
import type { Untyped } from "../../nodes/common/types.js";
import { createUnsupportedVersionError } from "../../nodes/execution/langgraph/intercept.js";

export type AnyAgent = Agent<Untyped, Untyped>;

const serializeContext = (RunContext.prototype as Untyped)._toJSONForRunState;

/** A run context that is omitted whenever its state is serialized, also by an agent that runs as a tool. */
export class UnsavedContext extends RunContext<Untyped> {
  agents: AnyAgent[] = [];

  _toJSONForRunState(agents: Map<AnyAgent, string>) {
    this.agents = [...agents.keys()];
    return { ...serializeContext.call(this, agents), context: {} };
  }

  _createFork() {
    return new UnsavedContext(this.context);
  }
}

/** `agent` and every agent reachable from it. Only serializing a `RunState` exposes the agent behind a tool. */
export function listReachableAgents(agent: AnyAgent): AnyAgent[] {
  const context = new UnsavedContext();
  new RunState(context, "", agent, 1).toJSON();
  if (context.agents.length) return context.agents;
  throw createUnsupportedVersionError("@openai/agents did not call RunContext._toJSONForRunState");
}

/** Parses `input` with the tool's schema, including defaults and transforms. Undefined if it has no such schema. */
export const parseToolInput = (tool: FunctionTool<Untyped, Untyped, Untyped>, input: string) =>
  prepareFunctionToolInput(tool, input)?.result;

/** Whether `tool` came from `agent.asTool()`. */
export const isAgentTool = (tool: object) => "on" in tool;

/**
 * The SDK returns a tool's exception as its result, which would be recorded as a success. It reports the exception
 * only on the current span, so this runs the tool in a span of its own.
 */
export async function rethrowToolError<T>(invoke: () => Promise<T>): Promise<T> {
  let hasThrown = false;
  const span = new NoopSpan({ type: "custom", name: "countersign", data: {} }, undefined as Untyped);
  span.setError = (error?: { message: string }) => {
    if (error?.message.startsWith("Error running tool")) hasThrown = true;
  };
  const result = await withTraceContext({ trace: new NoopTrace(), span }, invoke);
  if (hasThrown)
    throw new Error("The tool threw, and the SDK hid the error. Set `errorFunction: null` on the tool to see it.");
  return result;
}
