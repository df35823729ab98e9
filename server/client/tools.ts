// The service's actions as tools for a LangChain agent in another process.
import type { ToolRunnableConfig } from "@langchain/core/tools";
import { Problem } from "../../nodes/common/errors.js";
import type { Answer, OpenAction } from "../common/schemas/proposals.js";
import { computeSha256 } from "./protocol.js";

type CallAction = (
  proposal: { action: string; args: unknown },
  options: { idempotencyKey?: string; signal?: AbortSignal },
) => Promise<Answer>;

/** Error codes that guarantee that no request was created. */
const NOT_CREATED_CODES = [
  "invalid_arguments",
  "too_large",
  "prepare_failed",
  "rate_limited",
  "too_many_pending",
  "forbidden",
  "unknown_action",
];

/**
 * Stable when the agent's graph replays a call, and unique otherwise. A tool call id alone can repeat,
 * but the namespace contains the id of the graph's task.
 */
async function computeIdempotencyKey(action: string, args: unknown, config: ToolRunnableConfig = {}) {
  const { thread_id: thread, checkpoint_ns: task } = config.configurable ?? {};
  if (!task || !config.toolCall?.id) return undefined;
  const digest = await computeSha256([thread, task, config.toolCall.id, action, args]);
  return btoa(String.fromCharCode(...digest));
}

/** LangChain validates with an older JSON Schema draft, in which a tuple's `items` would reject every call. */
const relaxTupleSchemas = (schema: OpenAction["schema"]): OpenAction["schema"] =>
  JSON.parse(JSON.stringify(schema), (_, part) => (Array.isArray(part?.prefixItems) ? { ...part, items: {} } : part));

export async function createActionTools(actions: OpenAction[], call: CallAction) {
  const [{ DynamicStructuredTool }, { ToolMessage }] = await Promise.all([
    import("@langchain/core/tools"),
    import("@langchain/core/messages"),
  ]);
  return actions.map(({ name, description = name, schema }) => {
    async function func(args: unknown, _manager: unknown, config?: ToolRunnableConfig) {
      const toToolResult = (content: string, isSuccess: boolean, artifact?: Answer) => {
        const fields = { name, content, artifact, status: isSuccess ? "success" : "error" } as const;
        return config?.toolCall ? new ToolMessage({ ...fields, tool_call_id: config.toolCall.id ?? "" }) : content;
      };
      try {
        const idempotencyKey = await computeIdempotencyKey(name, args, config);
        const answer = await call({ action: name, args }, { idempotencyKey, signal: config?.signal });
        if (answer.ended) return toToolResult(answer.message, answer.outcome === "succeeded", answer);
        return toToolResult(
          `${answer.message} It is request ${answer.requestId}. Do not call again for it.`,
          true,
          answer,
        );
      } catch (error) {
        if (!(error instanceof Problem)) throw error;
        // An agent turns a throw into "Please fix your mistakes", which invites a second request.
        if (NOT_CREATED_CODES.includes(error.code)) return toToolResult(`Nothing ran. ${error.message}`, false);
        return toToolResult(
          `${error.detail} This call may still be approved and run. Do not retry it: tell the user.`,
          false,
        );
      }
    }
    return new DynamicStructuredTool({
      name,
      description,
      schema: relaxTupleSchemas(schema),
      func,
      verboseParsingErrors: true,
    });
  });
}
