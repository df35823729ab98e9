import {
  AIMessage,
  type BaseMessage,
  type InvalidToolCall,
  type ToolCall,
  ToolMessage,
} from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import type { DynamicStructuredTool, StructuredToolInterface } from "@langchain/core/tools";
import { END, type Send } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import type { Action } from "../nodes/execution/action.js";
import { sendToolCall } from "../nodes/execution/langgraph/tools.js";
import { gatedTools, type ToolSettings } from "./gated-tools.js";

/** A call whose arguments could not be parsed. It has no tool's name, so that no `ToolNode` can run it. */
type RejectedCall = ToolCall & { invalidCall?: InvalidToolCall };

/** Also answers invalid calls, because a model's provider rejects a history in which a call has no result. */
class GatedToolNode extends ToolNode {
  protected override async runTool(call: RejectedCall, config: RunnableConfig, state: unknown) {
    if (!call.invalidCall) return super.runTool(call, config, state as never);
    const { id = "", name, error = "The arguments are not valid JSON." } = call.invalidCall;
    return new ToolMessage({ tool_call_id: id, name, status: "error", content: `Invalid call. Nothing ran. ${error}` });
  }
}

/** The tool node of a hand-built agent graph. Route to it with `toolCalls`, which creates one task for each call. */
export function gatedToolNode<Tools extends readonly (Action | StructuredToolInterface)[]>(
  tools: Tools,
  settings?: NoInfer<ToolSettings<Tools>>,
): ToolNode {
  return new GatedToolNode(gatedTools(tools, settings) as DynamicStructuredTool[]);
}

/**
 * A conditional edge from the model to the tool node. Each call is a separate task, so that a finished call's
 * result is stored while its siblings wait.
 */
export function toolCalls(node = "tools", otherwise: string = END) {
  return (state: { messages: BaseMessage[] }): Send[] | string => {
    const lastMessage = state.messages.at(-1);
    if (!AIMessage.isInstance(lastMessage)) return otherwise;
    const rejectedCalls = (lastMessage.invalid_tool_calls ?? []).flatMap((invalidCall): RejectedCall[] =>
      invalidCall.id ? [{ id: invalidCall.id, name: "", args: {}, invalidCall }] : [],
    );
    const calls = [...(lastMessage.tool_calls ?? []), ...rejectedCalls];
    return calls.length ? calls.map((call) => sendToolCall(node, state, call)) : otherwise;
  };
}
