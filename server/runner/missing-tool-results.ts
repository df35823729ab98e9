// A model's provider rejects a history in which a tool call has no result, and an unfinished turn leaves one.
import { AIMessage, RemoveMessage, ToolMessage } from "@langchain/core/messages";
import { isPlainObject } from "../../nodes/common/json.js";
import { formatToolMessage, toCallResult } from "../../nodes/domain/call-result.js";
import { hasEnded } from "../../nodes/domain/request.js";
import { createCheckpointerConfig } from "../../nodes/execution/langgraph/config.js";
import { getPregel, isLastValueChannel } from "../../nodes/execution/langgraph/structure.js";
import { ThreadSaver } from "../store/checkpointer/thread-saver.js";
import type { ThreadSnapshot } from "../store/types.js";
import type { Graph } from "./registry.js";
import { loadSecrets, type SecretsDependencies } from "./secrets.js";

const NO_RESULT = "No result. The turn failed or was cancelled before this call returned.";

/** Returns the tool calls of the last model message that have no result. */
function listUnansweredCalls(messages: unknown) {
  if (!Array.isArray(messages)) return [];
  const index = messages.findLastIndex((message) => !ToolMessage.isInstance(message));
  const answeredIds = messages.slice(index + 1).map((message) => message.tool_call_id);
  const message = messages[index];
  const calls = AIMessage.isInstance(message)
    ? [...(message.tool_calls ?? []), ...(message.invalid_tool_calls ?? [])]
    : [];
  return calls.flatMap(({ id, name }) => (id && !answeredIds.includes(id) ? [{ id, name }] : []));
}

/** Returns `input`, preceded in each message channel by a result for each call that the previous turn left unanswered. */
export async function addMissingToolResults(
  dependencies: SecretsDependencies,
  snapshot: ThreadSnapshot,
  input: unknown,
  { isUpdate = false } = {},
): Promise<unknown> {
  const { thread, checkpoint, requests } = snapshot;
  if (!checkpoint || !isPlainObject(input)) return input;
  const graph = getPregel(dependencies.registry.graphs.get(thread.graph) as Graph);
  const configurable = createCheckpointerConfig(new ThreadSaver(dependencies.db, thread.id, checkpoint), thread.id);
  // New input discards the writes of the unfinished step, which only the second read includes.
  const { values } = await graph.getState({ configurable: { ...configurable, checkpoint_id: checkpoint.id } });
  const { values: unfinishedValues } = await graph.getState({ configurable });

  const completed = { ...input };
  for (const [channel, messages] of Object.entries(values ?? {})) {
    const inputMessages = [input[channel] ?? []].flat();
    const calls = listUnansweredCalls(messages).filter(
      ({ id }) => !inputMessages.some((message) => Object(message).tool_call_id === id),
    );
    const replacesHistory = isLastValueChannel(graph, channel) || inputMessages.some(RemoveMessage.isInstance);
    if (!calls.length || replacesHistory) continue;
    // A state update that adds no message, or that edits an existing one, leaves the calls to be made.
    const isExisting = (message: unknown) =>
      (messages as ToolMessage[]).some(({ id }) => id && id === Object(message).id);
    if (isUpdate && (!inputMessages.length || inputMessages.some(isExisting))) continue;
    const secrets = await loadSecrets(dependencies, thread.id);
    const results = calls.map(({ id, name }) => {
      const written = unfinishedValues[channel]?.findLast((message: ToolMessage) => message.tool_call_id === id);
      if (written && !(messages as ToolMessage[]).some((message) => message.id === written.id)) return written;
      const request = requests.findLast(
        (message) => message.callSite.toolCallId === id && message.callSite.checkpointId === checkpoint.id,
      );
      const callResult = request && hasEnded(request) ? toCallResult(request, {}, secrets) : undefined;
      const status = callResult?.outcome === "succeeded" ? "success" : "error";
      return new ToolMessage({
        tool_call_id: id,
        name,
        status,
        content: callResult ? formatToolMessage(callResult) : NO_RESULT,
      });
    });
    completed[channel] = [...results, ...inputMessages];
  }
  return completed;
}
