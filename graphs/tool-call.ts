// The call path of a gated tool. A wrapped LangChain tool returns, throws and is traced as it is without the gate.
import { CallbackManager, parseCallbackConfigArg } from "@langchain/core/callbacks/manager";
import { ToolMessage } from "@langchain/core/messages";
import { DynamicStructuredTool, Tool, type ToolRunnableConfig } from "@langchain/core/tools";
import { type Interrupt, interrupt } from "@langchain/langgraph";
import { getErrorMessage, NotExecuted, Problem } from "../nodes/common/errors.js";
import type { Untyped } from "../nodes/common/types.js";
import { type CallResult, formatToolMessage } from "../nodes/domain/call-result.js";
import type { Action } from "../nodes/execution/action.js";
import { exemptTool } from "../nodes/execution/guard.js";
import { getTaskInput, mergeAmbientConfig, withAnswers } from "../nodes/execution/langgraph/config.js";
import { createRejectingCommand, isToolNodeConfig } from "../nodes/execution/langgraph/rejecting-command.js";
import { decodeToolValue } from "../nodes/execution/langgraph/tool-value-codec.js";
import type { PlainTool } from "../nodes/execution/langgraph/tools.js";
import type { ContextOption } from "./context.js";
import { ACTION, invokeGate } from "./gate-graph.js";
import { type AbnormalResult, TOOL_EXECUTION, type ToolExecution } from "./tool-execution.js";
import { addNotice, decodeToolOutput } from "./tool-output.js";

const PARTIAL_RUN_NOTICE =
  "The tool ran up to its question, and that part may have taken effect. What follows is about its continuation.\n";
const RECOVERABLE_ERROR_CODES = ["invalid_arguments", "too_large", "prepare_failed"];

/** Formats an error that the model can fix by calling again. Rethrows any other error. */
export function formatRecoverableError(error: unknown): string {
  if (!(error instanceof Problem && RECOVERABLE_ERROR_CODES.includes(error.code))) throw error;
  return error.code === "prepare_failed" ? error.message : `Invalid call. Nothing ran. ${error.message}`;
}

/** One invocation of a gated tool. */
interface Invocation extends ToolExecution {
  input: unknown;
  config: ToolRunnableConfig;
  /** The tool's answered interrupts. Each ended one request, and the next request starts the tool again. */
  questions: { question: unknown; answer: unknown; editedArgs?: unknown }[];
}

/** A tool with the name and schema of `action`, whose calls pass through the gate. `source` is the tool that it wraps. */
export class GatedTool extends DynamicStructuredTool<Untyped, Untyped, Untyped> {
  readonly [ACTION]: Action;
  readonly #context: ContextOption;
  readonly #source: PlainTool | undefined;

  constructor(action: Action, context: ContextOption, source?: PlainTool) {
    const { returnDirect, extras, defaultConfig, callbacks, tags, metadata } = source ?? {};
    super({
      ...{ returnDirect, extras, defaultConfig, callbacks, tags, metadata },
      name: action.name,
      description: action.definition.description ?? action.name,
      schema: action.definition.schema,
      func: (input, _, config) => this.call(input, config),
    });
    this[ACTION] = action;
    this.#context = context;
    this.#source = source;
    exemptTool(this);
  }

  override async call(args: Untyped, callConfig?: Untyped): Promise<Untyped> {
    const input = this.#source instanceof Tool && typeof args === "string" ? { input: args } : (args ?? {});
    const config: ToolRunnableConfig = mergeAmbientConfig(parseCallbackConfigArg(callConfig));
    const invocation: Invocation = {
      input,
      config: { ...config, runName: config.runName ?? this.name },
      questions: [],
    };
    try {
      const output = await this.#computeOutput(invocation);
      await (await this.#startTrace(invocation))?.handleToolEnd(output);
      return output;
    } catch (error) {
      const isOutsideService = error instanceof Problem && error.code === "gate_outside_service";
      if (isOutsideService && isToolNodeConfig(config)) return createRejectingCommand(error);
      await invocation.runManager?.handleToolError(invocation.hasAsked?.() ? invocation.error : error);
      throw error;
    }
  }

  /** Starts the tool's run for callbacks, once. It starts when the call executes or ends, so a pause is no tool error. */
  async #startTrace(invocation: Invocation) {
    const { input, config } = invocation;
    // A runnable's `asTool()` has no tool run.
    if (invocation.runManager || (this.#source && !this.#source._call)) return invocation.runManager;
    const { callbacks, tags, metadata, runId, runName, toolCall } = config;
    const manager = CallbackManager.configure(callbacks, this.callbacks, tags, this.tags, metadata, this.metadata);
    const unset = [undefined, undefined, undefined] as const;
    invocation.runManager = await manager?.handleToolStart(
      this.toJSON(),
      input as Untyped,
      runId,
      ...unset,
      runName,
      toolCall?.id,
    );
    return invocation.runManager;
  }

  async #prepareExecution(invocation: Invocation, mayPause: boolean) {
    const runManager = await this.#startTrace(invocation).catch((cause) => {
      throw new NotExecuted(getErrorMessage(cause), { cause });
    });
    const { runId: _, ...config } = invocation.config;
    if (!this.#source) return { ...config, callbacks: runManager?.getChild() };
    const answers = invocation.questions.map(({ answer }) => answer);
    const isolated = mayPause ? undefined : withAnswers(config, answers);
    invocation.hasAsked = isolated?.hasAsked;
    return { ...(isolated?.config ?? config), [TOOL_EXECUTION]: invocation };
  }

  async #loadContext({ config, questions }: Invocation) {
    const context = await this.#context(getTaskInput(config));
    if (!questions.length) return context;
    const title = "The tool already ran up to these questions. It starts again, and receives these answers.";
    return { ...context, records: [...(context?.records ?? []), { title, value: questions }] };
  }

  async #computeOutput(invocation: Invocation): Promise<unknown> {
    const { input, config } = invocation;
    let callResult: CallResult;
    try {
      callResult = await invokeGate({
        action: this[ACTION],
        input,
        // A tool that another tool calls inherits its caller's `toolCall`, which does not identify this call.
        toolCallId: config.toolCall?.name === this.name ? config.toolCall.id : undefined,
        context: () => this.#loadContext(invocation),
        config,
        prepareExecution: (mayPause) => this.#prepareExecution(invocation, mayPause),
      });
    } catch (error) {
      const text = formatRecoverableError(error);
      await this.#assertMatchesSchema(input);
      return this.#createMessage(config, text, "error");
    }
    const { toolQuestion }: AbnormalResult =
      this.#source && callResult.outcome === "partial" ? Object(callResult.result) : {};
    if (toolQuestion === undefined) return this.#convertResult(invocation, callResult);
    const { value: question, response_schema: responseSchema } = decodeToolValue(toolQuestion) as Interrupt;
    const answer = interrupt(question, { responseSchema });
    // The next request has the caller's arguments, so its approver must know that the answer was for others.
    invocation.questions.push({ question, answer, ...(callResult.edited && { editedArgs: callResult.edited }) });
    return this.#computeOutput(invocation);
  }

  /** Throws LangChain's own error if `input` fails the wrapped tool's schema. */
  async #assertMatchesSchema(input: unknown) {
    if (!this.#source) return;
    const { name, description, schema, verboseParsingErrors } = this.#source;
    const parser = new DynamicStructuredTool({ name, description, schema, verboseParsingErrors, func: async () => "" });
    await parser.call(input, { callbacks: [] });
  }

  async #convertResult(invocation: Invocation, callResult: CallResult): Promise<unknown> {
    const source = this.#source;
    const { toolCall } = invocation.config;
    const { outcome, edited, reason, result } = callResult;
    const { toolError, toolErrorResult }: AbnormalResult = source && outcome === "failed" ? Object(result) : {};
    // After an edit the model needs the notice, which a thrown error cannot carry.
    if (toolError !== undefined && !edited) {
      await this.#startTrace(invocation);
      throw invocation.error ?? decodeToolValue(toolError);
    }
    const storedOutput = outcome === "succeeded" ? result : toolErrorResult;
    if (!source || storedOutput === undefined) {
      const text = (invocation.questions.length ? PARTIAL_RUN_NOTICE : "") + formatToolMessage(callResult);
      return this.#createMessage(invocation.config, text, outcome === "succeeded" ? "success" : "error");
    }
    const output = decodeToolOutput(source, storedOutput, toolCall?.id);
    if (!edited && !(reason && outcome === "succeeded")) return output;
    return addNotice(output, formatToolMessage({ ...callResult, result: "" }), { id: toolCall?.id, name: this.name });
  }

  #createMessage({ toolCall }: ToolRunnableConfig, content: string, status: "success" | "error") {
    return toolCall ? new ToolMessage({ name: this.name, tool_call_id: toolCall.id ?? "", status, content }) : content;
  }
}
