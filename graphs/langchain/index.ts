import { type AgentMiddleware, createMiddleware } from "langchain";
import { z } from "zod";
import { parseOptions } from "../../nodes/common/options.js";
import type { NamedTool, ToolSettings } from "../gated-tools.js";
import { ToolGate } from "../tool-gate.js";
import { addToolGate } from "./wrap-tool-call.js";

export type { ToolOptions, ToolSetting, ToolSettings } from "../gated-tools.js";

export interface MiddlewareOptions<Name extends string = string> {
  /** The names in the settings that belong to tools which exist only at run time. Start-up validation skips them. */
  runtimeTools?: readonly Name[];
}

const optionsSchema = z.strictObject({ runtimeTools: z.array(z.string()).optional() });

/**
 * Gates every tool of a `createAgent`, including those that other middleware adds. List it last. A tool with no tier
 * requires approval. With `approvalMiddleware<typeof tools>(…)`, the compiler checks the names.
 */
export function approvalMiddleware<Tools extends readonly NamedTool[] = readonly NamedTool[]>(
  settings: ToolSettings<Tools> = {},
  options: MiddlewareOptions = {},
): AgentMiddleware<undefined, undefined, unknown, readonly []> {
  const { runtimeTools } = parseOptions("approvalMiddleware", optionsSchema, options);
  const gate = new ToolGate("approvalMiddleware", settings, runtimeTools);
  return addToolGate(createMiddleware({ name: "approvalMiddleware" }), gate) as ReturnType<typeof approvalMiddleware>;
}
