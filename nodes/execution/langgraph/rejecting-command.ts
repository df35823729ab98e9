import { Command } from "@langchain/langgraph";

/** Whether a `ToolNode`, LangGraph's or `createAgent`'s, passed this config to a tool. */
export const isToolNodeConfig = (config: object) => "state" in config && "toolCallId" in config;

/**
 * A tool result that makes the graph reject with `error`. A `ToolNode` returns a tool's own error to the model, but
 * reads a command's update outside that handler.
 */
export const createRejectingCommand = (error: unknown): Command =>
  Object.defineProperty(new Command({}), "update", {
    get() {
      throw error;
    },
  });
