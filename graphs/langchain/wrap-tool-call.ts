import { ToolMessage } from "@langchain/core/messages";
import type { StructuredToolInterface } from "@langchain/core/tools";
import { isGraphBubbleUp } from "@langchain/langgraph";
import { type AgentMiddleware, createAgent, ToolInvocationError } from "langchain";
import { Problem } from "../../nodes/common/errors.js";
import { GATES_ALL_TOOLS } from "../../nodes/execution/guard.js";
import { trackAgentGraphs } from "../../nodes/execution/langgraph/agent-graphs.js";
import type { ToolGate } from "../tool-gate.js";

/** Whether an agent with no `wrapToolCall` would return `error` to its model. With one, the error fails the run. */
const isReportable = (error: unknown) =>
  !isGraphBubbleUp(error) &&
  !ToolInvocationError.isInstance(error) &&
  !(error instanceof Problem && error.code === "gate_outside_service");

/** LangChain does not export the class of its agents. */
let agentPrototype: object | undefined;

/** Returns `middleware` with a `wrapToolCall` that replaces each tool with its gated form. */
export function addToolGate(middleware: AgentMiddleware, gate: ToolGate): AgentMiddleware {
  agentPrototype ??= Object.getPrototypeOf(createAgent({ model: "unused" })) as object;
  trackAgentGraphs(agentPrototype);
  const wrapToolCall: AgentMiddleware["wrapToolCall"] = async (request, handler) => {
    const { toolCall, runtime } = request;
    // The agent reports an unknown tool to its model.
    if (!request.tool) return handler(request);
    const tool = gate.getGatedTool(request.tool as StructuredToolInterface);
    try {
      return await handler({ ...request, tool });
    } catch (error) {
      if (gate.rethrowsErrors(tool.name) || runtime.signal?.aborted || !isReportable(error)) throw error;
      const content = `${error}\n Please fix your mistakes.`;
      return new ToolMessage({ content, name: toolCall.name, tool_call_id: toolCall.id ?? "", status: "error" });
    }
  };
  return Object.assign({ ...middleware, wrapToolCall }, { [GATES_ALL_TOOLS]: gate });
}
