// Checks each tool call that a model makes. A callback handler cannot: `asTool()` fires none, and it receives only the tool's name.
import { isDeepStrictEqual } from "node:util";
import { isGraphBubbleUp } from "@langchain/langgraph";
import { isPlainObject } from "../../common/json.js";
import type { Untyped } from "../../common/types.js";
import { addRecoveryScope, assertListedTool, assertRecoverable, guardStorage, isExemptTool } from "../guard.js";
import { getTaskInput, getTaskLocation, isActionCode, mergeAmbientConfig } from "./config.js";
import type { Invocation } from "./intercept.js";

/** The calls in a task's input, which holds a call, a message or a history, by itself or in one of its fields. */
function listToolCalls(input: unknown): Untyped[] {
  const fields: Untyped[] = Array.isArray(input) || isPlainObject(input) ? Object.values(input) : [];
  return [input, ...fields].flatMap((field: Untyped) => {
    const last = Array.isArray(field) ? field.at(-1) : field;
    return last?.tool_calls ?? (last?.args ? field : []);
  });
}

const includesArguments = (input: Untyped, args: unknown) =>
  isPlainObject(args) && Object.entries(args).every(([key, value]) => isDeepStrictEqual(input?.[key], value));

/** The model's call that this invocation executes. A tool's inner calls inherit its `toolCall`, under another name. */
function findModelCall(toolName: string, input: Untyped, config: Untyped): { id?: string } | undefined {
  if (input?.type === "tool_call") return input;
  if (config.toolCall?.name === toolName) return config.toolCall;
  // A hand-written tool node may pass only the arguments, and add some of its own.
  return listToolCalls(getTaskInput(config)).find(
    (call) => call?.name === toolName && includesArguments(input, call.args),
  );
}

export async function guardToolInvocation({ context, receiver: tool, args: [input, options], proceed }: Invocation) {
  const config = mergeAmbientConfig(options);
  const call = isActionCode(config) ? undefined : findModelCall(tool.name, input, config);
  if (!call) return proceed();
  if (!isExemptTool(tool)) assertListedTool(tool.name);
  // The model, or retry middleware, answers a tool's error by calling it again, and its subagent then starts over.
  const scopeId = `${getTaskLocation(config).task}/${call.id}`;
  try {
    return await guardStorage.run(addRecoveryScope(context, scopeId), proceed);
  } catch (error) {
    const handler = `the caller of tool ${tool.name}`;
    // An aborted task is not recovered, and its thread reports the error that aborted it.
    if (!isGraphBubbleUp(error) && !mergeAmbientConfig().signal?.aborted)
      assertRecoverable(context, { scopeId, handler, error });
    throw error;
  }
}
