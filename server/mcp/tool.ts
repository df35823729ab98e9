// Adapts an upstream's tool to an action.
import type { CallToolResult, Tool } from "@modelcontextprotocol/client";
import { InvalidArguments } from "../../nodes/common/errors.js";
import { cloneJson, type JsonObject } from "../../nodes/common/json.js";
import { Action } from "../../nodes/execution/action.js";

/** Picks the fields whose change counts as drift. */
export function toToolDefinition({ name, title, description, inputSchema, outputSchema, annotations }: Tool) {
  return cloneJson({ name, title, description, inputSchema, outputSchema, annotations });
}
export type ToolDefinition = ReturnType<typeof toToolDefinition>;

export const getErrorText = ({ content }: CallToolResult) =>
  content.flatMap((block) => (block.type === "text" ? block.text : [])).join("\n") || "The tool reported an error.";

/** Leaves validation to the upstream if the schema cannot be compiled, such as one with a Python-only pattern. */
export class ToolAction extends Action {
  override parse(args: JsonObject) {
    return super.parse(args).catch((error) => {
      if (error instanceof InvalidArguments) throw error;
      return args;
    });
  }
}
