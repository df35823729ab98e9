// Defines an action for each function tool that is reachable from an agent.
import type { RunnableConfig } from "@langchain/core/runnables";
import { invokeFunctionTool, RunContext, runToolInputGuardrails } from "@openai/agents";
import { getErrorMessage, NotExecuted, Problem } from "../../nodes/common/errors.js";
import { isPlainObject, type JsonObject } from "../../nodes/common/json.js";
import type { Untyped } from "../../nodes/common/types.js";
import { Action, type ActionOptions } from "../../nodes/execution/action.js";
import { getOrDefineAction } from "../tool-action.js";
import { type AnyAgent, isAgentTool, listReachableAgents, parseToolInput, rethrowToolError } from "./sdk.js";
import { type AnyTool, hookTool, type ToolGate } from "./turn.js";

export type ToolOptions = Omit<ActionOptions, "idempotent">;

const CALL_KEY = "__countersign_openai_call";

/** Passes the call id and run context to an action. They are wrapped in a function, as models serialize their config. */
export const addCallToConfig = (
  config: RunnableConfig,
  call: { callId: string; context: unknown },
): RunnableConfig => ({
  ...config,
  configurable: { ...config.configurable, [CALL_KEY]: () => call },
});

const isNullable = (schema: Untyped): boolean =>
  [schema?.type].flat().includes("null") || (Array.isArray(schema?.anyOf) && schema.anyOf.some(isNullable));

/** The SDK's strict schemas require optional fields too, but its tools accept a call that omits them. */
const relaxRequiredFields = (schema: unknown): JsonObject =>
  JSON.parse(JSON.stringify(schema), (_, part) => {
    if (!isPlainObject(part) || !Array.isArray(part.required) || !isPlainObject(part.properties)) return part;
    const { properties } = part as Untyped;
    const isRequired = (field: string) => !isNullable(properties[field]) || properties[field].default !== undefined;
    return { ...part, required: part.required.filter(isRequired) };
  });

/** Applies the schema's defaults before the approval, so that approvers see them. */
export function applyDefaults(schema: Untyped, value: unknown): unknown {
  const variants: Untyped[] = schema?.anyOf?.filter((variant: Untyped) => variant.type !== "null") ?? [schema];
  const { items, properties } = (variants.length === 1 && variants[0]) || {};
  if (items && Array.isArray(value)) return value.map((item) => applyDefaults(items, item));
  if (!properties || !isPlainObject(value)) return value === undefined ? schema?.default : value;
  const fields = new Map(Object.entries(value));
  const entries = Object.entries(properties).map(([field, fieldSchema]) => [
    field,
    applyDefaults(fieldSchema, fields.get(field)),
  ]);
  return { ...value, ...Object.fromEntries(entries) };
}

const encodeData = (part: Untyped) =>
  part?.data instanceof Uint8Array ? { ...part, data: Buffer.from(part.data).toString("base64") } : part;

/** A result is stored as JSON, and the SDK accepts an image or a file as base64 or as bytes. */
function encodeBinaryResult(result: Untyped): unknown {
  if (Array.isArray(result)) return result.map(encodeBinaryResult);
  const { type } = result ?? {};
  return type === "image" || type === "file" ? { ...encodeData(result), [type]: encodeData(result[type]) } : result;
}

function defineToolAction(name: string, tool: AnyTool, agent: AnyAgent, options: ToolOptions): Action {
  const originalTool = hookTool(tool);
  const definition = {
    name,
    description: originalTool.description,
    schema: relaxRequiredFields(originalTool.parameters),
  };
  if (isAgentTool(tool)) {
    // A nested agent can pause on its own calls, and an action cannot, so the approval covers only its start.
    return new Action({ ...definition, ...options, editable: [], execute: () => "The agent may start." });
  }
  return new Action({
    ...definition,
    timeout: originalTool.timeoutMs,
    ...options,
    async execute(args, { config, signal, idempotencyKey }) {
      const { callId, context: runContext } = config.configurable?.[CALL_KEY]?.() ?? {};
      const [context, input] = [new RunContext(runContext), JSON.stringify(args)];
      if (parseToolInput(originalTool, input)?.success === false)
        throw new NotExecuted("The tool's own schema refused the arguments.");
      const toolCall = { type: "function_call", name: originalTool.name, callId, arguments: input } as const;
      const guardrailResult = await runToolInputGuardrails({
        guardrails: originalTool.inputGuardrails,
        context,
        agent,
        toolCall,
      }).catch((error) => ({ type: "reject", message: getErrorMessage(error) }) as const);
      if (guardrailResult.type === "reject") throw new NotExecuted(guardrailResult.message);
      const details = { toolCall, signal, idempotencyKey };
      // The SDK's timeout returns an error text as the result. The action's timeout records `unknown`.
      const toolWithoutTimeout = { ...originalTool, timeoutMs: undefined };
      return encodeBinaryResult(
        await rethrowToolError(() =>
          invokeFunctionTool({ tool: toolWithoutTimeout, runContext: context, input, details }),
        ),
      );
    },
  });
}

export function createToolGates(root: AnyAgent, settings: Record<string, ToolOptions>): Map<AnyTool, ToolGate> {
  const owners = new Map<AnyTool, AnyAgent>();
  for (const agent of listReachableAgents(root)) {
    for (const tool of agent.tools) if (tool.type === "function" && !owners.has(tool)) owners.set(tool, agent);
  }
  const toolNames = [...owners.keys()].map(({ name }) => name);
  const gates = new Map<AnyTool, ToolGate>();
  for (const [tool, agent] of owners) {
    const isAmbiguous = toolNames.indexOf(tool.name) !== toolNames.lastIndexOf(tool.name);
    const name = isAmbiguous ? `${agent.name.replace(/[^\p{L}\p{N}]+/gu, "_")}.${tool.name}` : tool.name;
    const options = Object.hasOwn(settings, name) ? (settings[name] ?? {}) : {};
    const action = getOrDefineAction(tool, [name, options], () => defineToolAction(name, tool, agent, options));
    gates.set(tool, { action, isAlwaysGated: options.tier !== undefined });
  }
  const names = [...gates.values()].map(({ action }) => action.name);
  const unknownName = Object.keys(settings).find((name) => !names.includes(name));
  if (unknownName === undefined) return gates;
  throw new Problem("invalid_option", {
    detail: `gatedAgent: options.tools has the key "${unknownName}", which is not a tool of the agent.`,
    remedy: `The tools are: ${names.join(", ")}.`,
  });
}
