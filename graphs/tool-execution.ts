// The `execute` of an action that wraps a LangChain tool.
import type { CallbackManagerForToolRun } from "@langchain/core/callbacks/manager";
import { mergeConfigs } from "@langchain/core/runnables";
import type { ToolRunnableConfig } from "@langchain/core/tools";
import { interopParseAsync, isInteropZodSchema } from "@langchain/core/utils/types";
import type { GraphInterrupt } from "@langchain/langgraph";
import { getErrorMessage, NotExecuted } from "../nodes/common/errors.js";
import type { JsonObject } from "../nodes/common/json.js";
import { inspectThrown } from "../nodes/common/thrown.js";
import { type ActionOptions, type ExecuteInfo, ExecutionReport } from "../nodes/execution/action.js";
import { classifyError, classifyResult, formatQuestion, isInterrupt } from "../nodes/execution/attempt.js";
import { encodeToolValue } from "../nodes/execution/langgraph/tool-value-codec.js";
import { callTool, type PlainTool } from "../nodes/execution/langgraph/tools.js";
import { toToolArgument } from "./tool-arguments.js";
import { encodeToolOutput } from "./tool-output.js";

/** The state that a gated tool shares with its `execute`, through the config. A retry outside the thread has none. */
export interface ToolExecution {
  runManager?: CallbackManagerForToolRun;
  /** Whether the tool itself has called `interrupt()`. Absent if an interrupt can pause and restart the call. */
  hasAsked?: () => boolean;
  /** What the tool threw. The ledger keeps only an error's name and message. */
  error?: unknown;
}

export const TOOL_EXECUTION = Symbol("countersign.toolExecution");

/** The result of a call whose tool did not return normally. Each field is encoded. */
export interface AbnormalResult {
  /** With the outcome `failed`: the error that the tool threw, or the error result that it returned. */
  toolError?: unknown;
  toolErrorResult?: unknown;
  /** With the outcome `partial`: the interrupt at which the tool stopped. */
  toolQuestion?: unknown;
}

async function buildArgument({ schema }: PlainTool, approved: JsonObject, input: JsonObject) {
  if (!isInteropZodSchema(schema)) return approved;
  const parsed = await interopParseAsync(schema, input).catch((cause) => {
    throw new NotExecuted(`The tool's schema rejected the approved arguments: ${getErrorMessage(cause)}`, { cause });
  });
  return toToolArgument(approved, parsed);
}

function reportOutput(tool: PlainTool, output: unknown, isModelCall: boolean) {
  const outcome = classifyResult(output);
  const isErrorResult = outcome.outcome === "unknown";
  const value = isErrorResult ? output : outcome.result;
  if (value === undefined && output instanceof ExecutionReport) return output;
  // The call has ended, so an output that cannot be read must not make its outcome unknown.
  const encoded = inspectThrown(() => encodeToolOutput(tool, value, isModelCall), undefined);
  const result = isErrorResult ? ({ toolErrorResult: encoded } satisfies AbnormalResult) : encoded;
  return new ExecutionReport({ ...outcome, result });
}

/** The code before the `interrupt()` has run, so the approval is used, and continuing is a new call. */
function reportQuestion(error: GraphInterrupt) {
  return new ExecutionReport<AbnormalResult>({
    outcome: "partial",
    error: `The tool stopped at interrupt() with ${formatQuestion(error)}.`,
    result: { toolQuestion: encodeToolValue(error.interrupts[0]) },
  });
}

export async function executeTool(tool: PlainTool, options: ActionOptions, args: JsonObject, info: ExecuteInfo) {
  const { [TOOL_EXECUTION]: shared, ...callerConfig }: ToolRunnableConfig & { [TOOL_EXECUTION]?: ToolExecution } =
    info.config;
  const execution = shared ?? {};
  // In a thread, the gated tool's `invoke` has merged `defaultConfig`.
  const config = shared ? callerConfig : { ...mergeConfigs(tool.defaultConfig, callerConfig), signal: info.signal };
  let output: unknown;
  try {
    output = await callTool(tool, await buildArgument(tool, args, info.input), config, execution.runManager);
  } catch (error) {
    execution.error = error;
    if (isInterrupt(error)) {
      if (execution.hasAsked?.()) return reportQuestion(error as GraphInterrupt);
      throw error;
    }
    const toolError = encodeToolValue(Error.isError(error) ? error : getErrorMessage(error));
    return new ExecutionReport<AbnormalResult>({ ...classifyError(options, error), result: { toolError } });
  }
  return reportOutput(tool, output, Boolean(callerConfig.toolCall?.id));
}
