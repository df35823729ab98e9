import type { DynamicStructuredTool, StructuredToolInterface } from "@langchain/core/tools";
import { Problem } from "../nodes/common/errors.js";
import { isPlainObject } from "../nodes/common/json.js";
import { functionSchema, parseOptions } from "../nodes/common/options.js";
import type { Tier } from "../nodes/domain/schemas.js";
import { Action, type ActionOptions, actionOptions } from "../nodes/execution/action.js";
import { exemptTool } from "../nodes/execution/guard.js";
import { findOverriddenMethod } from "../nodes/execution/langgraph/builds.js";
import { isProviderTool, type ProviderTool } from "../nodes/execution/langgraph/tools.js";
import { markToolAction } from "../nodes/execution/tool-actions.js";
import { type ContextOption, getLastUserMessage } from "./context.js";
import { ACTION } from "./gate-graph.js";
import { getToolAction } from "./tool-action.js";
import { GatedTool } from "./tool-call.js";

export interface ToolOptions extends ActionOptions {
  /** The context that approvers see with the call. Default: the user's last message. */
  context?: ContextOption;
}

/** `"passthrough"` is for a tool that only calls another gated agent: it is returned unchanged. */
export type ToolSetting = Tier | "passthrough" | ToolOptions;

export interface NamedTool {
  name: string;
}

/** Settings by tool name. Any key is accepted if a tool's name is typed as `string`; start-up then checks it. */
export type ToolSettings<Tools extends readonly NamedTool[] = readonly NamedTool[]> = {
  [Name in Tools[number]["name"]]?: ToolSetting;
};

const toolOptionsSchema = actionOptions.extend({ context: functionSchema().optional() });

function throwInvalidOption(detail: string, remedy: string, owner = "gatedTools"): never {
  throw new Problem("invalid_option", { detail: `${owner}: ${detail}`, remedy });
}

export const createUnknownToolError = (owner: string, name: string, toolNames: string[], hint = "") =>
  new Problem("invalid_option", {
    detail: `${owner}: settings has the key "${name}", which is not the name of a tool.`,
    remedy: `The tools are: ${toolNames.join(", ")}.${hint}`,
  });

export type ParsedSetting = "passthrough" | { context: ContextOption; options: ActionOptions };

export function parseToolSetting(owner: string, name: string, setting: unknown): ParsedSetting {
  if (setting === "passthrough") return setting;
  const toolOptions = typeof setting === "string" ? { tier: setting } : setting;
  parseOptions(`${owner}, settings for "${name}"`, toolOptionsSchema, toolOptions);
  const { context = getLastUserMessage, ...options } = toolOptions as ToolOptions;
  return { context, options };
}

/** An override could change the approved arguments, and skipping it could drop a check. */
function assertWrappable(owner: string, tool: StructuredToolInterface) {
  const method = findOverriddenMethod(tool);
  if (!method) return;
  throw new Problem("unsupported_option", {
    detail: `${owner}: the tool "${tool.name}" overrides \`${method}\`, and the gate runs only a tool's \`_call\`.`,
    remedy:
      "Move that code into `_call`, or wrap the tool: tool((args, config) => inner.invoke(args, config), fields).",
  });
}

/** Returns the gated form of `tool`, or `tool` itself if it is already gated or `"passthrough"`. */
export function gateTool(
  owner: string,
  tool: Action | StructuredToolInterface,
  setting?: ParsedSetting,
): DynamicStructuredTool {
  const isAlreadyGated = ACTION in tool;
  if (isAlreadyGated && setting !== undefined)
    throwInvalidOption(`"${tool.name}" is already gated.`, "Pass its settings to one gatedTools call.", owner);
  if (setting === "passthrough" && tool instanceof Action)
    throwInvalidOption(`"${tool.name}" is an action, so it cannot be "passthrough".`, "Set a tier.", owner);
  if (isAlreadyGated || setting === "passthrough") return exemptTool(tool as DynamicStructuredTool);
  if (!(tool instanceof Action)) assertWrappable(owner, tool);
  const { context = getLastUserMessage, options = {} } = setting ?? {};
  const action = getToolAction(tool, options);
  return tool instanceof Action
    ? new GatedTool(action, context)
    : new GatedTool(markToolAction(action, options), context, tool);
}

type LocalTool = Action | StructuredToolInterface;

/**
 * Wraps actions and LangChain tools in the gate. A tool with no tier requires approval. A provider's tool is returned
 * unchanged, as the provider runs it.
 */
export function gatedTools<Tools extends readonly (LocalTool | ProviderTool)[]>(
  tools: Tools,
  settings?: NoInfer<ToolSettings<Extract<Tools[number], LocalTool>[]>>,
): (DynamicStructuredTool | Exclude<Tools[number], LocalTool>)[];
export function gatedTools(tools: readonly (LocalTool | ProviderTool)[], settings: ToolSettings = {}) {
  if (!Array.isArray(tools)) throwInvalidOption("`tools` is not an array.", "Pass an array of actions and tools.");
  if (!isPlainObject(settings)) throwInvalidOption("`settings` is not an object.", 'Pass them as { search: "read" }.');
  const names = tools.flatMap((tool: LocalTool | ProviderTool, index) => {
    if (isProviderTool(tool)) return [];
    if (tool instanceof Action || (typeof tool?.name === "string" && typeof tool.invoke === "function"))
      return tool.name;
    return throwInvalidOption(
      `tools[${index}] is neither an action nor a tool.`,
      "Create it with defineAction() or tool().",
    );
  });
  const duplicateName = names.find((name, index) => names.indexOf(name) !== index);
  if (duplicateName) throwInvalidOption(`two tools are named "${duplicateName}".`, "Use unique names.");
  const unknownName = Object.keys(settings).find((name) => !names.includes(name));
  if (unknownName !== undefined) throw createUnknownToolError("gatedTools", unknownName, names);

  const settingsByName = new Map<string, unknown>(Object.entries(settings));
  return tools.map((tool: LocalTool | ProviderTool) => {
    if (isProviderTool(tool)) return tool;
    const setting = settingsByName.get(tool.name);
    return gateTool(
      "gatedTools",
      tool,
      setting === undefined ? undefined : parseToolSetting("gatedTools", tool.name, setting),
    );
  });
}
