// Guards the tools that `gatedAgent` has no action for: those of `mcpServers`, and shell, patch and computer tools.
import { Agent, type Tool } from "@openai/agents";
import { assertListedTool } from "../../nodes/execution/guard.js";
import { interceptMethod } from "../../nodes/execution/langgraph/intercept.js";
import { guardInvoke, isHooked } from "./turn.js";

function guardTool(tool: Tool): Tool {
  if (tool.type === "hosted_tool") {
    // The provider calls a hosted MCP server itself, so the check must precede the model's request.
    if (tool.providerData?.type === "mcp") assertListedTool(tool.providerData.server_label);
    return tool;
  }
  if (tool.type === "function") return isHooked(tool) ? tool : { ...tool, invoke: guardInvoke(tool) };
  // Modified in place, because the SDK keys a computer's state by its tool.
  interceptMethod(tool, "needsApproval", async ({ proceed }) => {
    const needsApproval = await proceed();
    if (!needsApproval || ("onApproval" in tool && tool.onApproval)) assertListedTool(tool.name);
    return needsApproval;
  });
  return tool;
}

/** The SDK lists an agent's tools before each model request, at any depth. Idempotent. */
export function installAgentToolGuard(): void {
  interceptMethod(Agent.prototype, "getAllTools", async ({ proceed }) => (await proceed()).map(guardTool));
}
