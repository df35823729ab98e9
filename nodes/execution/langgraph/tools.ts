// Runs a LangChain tool below its public `invoke`, and routes one tool call to a `ToolNode`.
import type { CallbackManagerForToolRun, Callbacks } from "@langchain/core/callbacks/manager";
import type { ToolCall } from "@langchain/core/messages";
import type { RunnableConfig } from "@langchain/core/runnables";
import type { StructuredToolInterface } from "@langchain/core/tools";
import { Send } from "@langchain/langgraph";
import { isPlainObject } from "../../common/json.js";
import type { Untyped } from "../../common/types.js";

export type PlainTool = StructuredToolInterface & {
  responseFormat?: string;
  defaultConfig?: RunnableConfig;
  verboseParsingErrors?: boolean;
  callbacks?: Callbacks;
  tags?: string[];
  metadata?: Record<string, unknown>;
  _call?: (args: unknown, manager: CallbackManagerForToolRun | undefined, config: RunnableConfig) => Promise<unknown>;
};

/** The declaration of a tool that the model's provider runs, such as `{ type: "web_search_preview" }`. */
export type ProviderTool = Record<string, unknown>;

export const isProviderTool = (tool: unknown): tool is ProviderTool =>
  isPlainObject(tool) &&
  !Object.values(tool).some((field) => typeof field === "function") &&
  (typeof tool.type === "string" || (!("name" in tool) && Object.values(tool).some(isPlainObject)));

/** Returns the tool's own output. `invoke` would parse the approved arguments again, and a transform would change them. */
export async function callTool(
  tool: PlainTool,
  args: Untyped,
  config: RunnableConfig,
  runManager?: CallbackManagerForToolRun,
): Promise<unknown> {
  const output: Untyped = await (tool._call ? tool._call(args, runManager, config) : tool.invoke(args, config));
  if (typeof output?.next !== "function" || !(Symbol.asyncIterator in output)) return output;
  for (;;) {
    const { done, value } = await output.next();
    if (done) return value;
    await runManager?.handleToolEvent(value);
  }
}

/** A task in which the `ToolNode` named `node` runs only `call`. */
export const sendToolCall = (node: string, state: object, call: ToolCall) =>
  new Send(node, { ...state, lg_tool_call: call });
