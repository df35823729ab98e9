// Converts a LangChain tool's output to the result in the ledger, and that result back to the same output.
import { type MessageContent, ToolMessage } from "@langchain/core/messages";
import { Command, isCommand, Send } from "@langchain/langgraph";
import { isPlainObject, LIMITS, MB } from "../nodes/common/json.js";
import { inspectThrown } from "../nodes/common/thrown.js";
import type { Untyped } from "../nodes/common/types.js";
import { decodeToolValue, encodeToolValue } from "../nodes/execution/langgraph/tool-value-codec.js";
import type { PlainTool } from "../nodes/execution/langgraph/tools.js";

const isMessageContent = (value: unknown): value is MessageContent =>
  typeof value === "string" ||
  (Array.isArray(value) && value.every((block) => typeof block === "object" && block !== null && "type" in block));

const isDirectOutput = (value: unknown) => isCommand(value) || ToolMessage.isInstance(value);
const hasArtifact = (tool: PlainTool) => tool.responseFormat === "content_and_artifact";
const splitOutput = (tool: PlainTool, output: unknown): unknown[] =>
  hasArtifact(tool) && Array.isArray(output) ? output : [output];

/** The text that LangChain sends to a model for `content`. */
const stringifyContent = (content: unknown) =>
  inspectThrown(() => JSON.stringify(content) ?? "", undefined) ?? String(content);

/** Reduces content that a model gets as text to plain JSON which has the same text. */
function normalizeContent(content: unknown): unknown {
  if (isMessageContent(content) || isDirectOutput(content)) return content;
  const text = stringifyContent(content);
  const json = inspectThrown(() => JSON.parse(text), text);
  return isMessageContent(json) ? text : json;
}

const OMISSION_NOTICE = `The result is larger than ${LIMITS.result / MB} MB, so only its text was kept.`;

/** Returns the text of an output that is too large to store, which its artifact or a binary block usually causes. */
function extractTextContent(output: unknown): unknown {
  const content = ToolMessage.isInstance(output) ? output.content : output;
  if (typeof content === "string") return `${content}\n${OMISSION_NOTICE}`;
  if (!isMessageContent(content)) return content;
  return [...[...content].filter((block: Untyped) => block.type === "text"), { type: "text", text: OMISSION_NOTICE }];
}

/** `isModelCall` is false if the caller gets the tool's return value, and not a message. */
export function encodeToolOutput(tool: PlainTool, output: unknown, isModelCall: boolean): unknown {
  const [content, artifact] = splitOutput(tool, output);
  const encodeParts = (...parts: unknown[]) => encodeToolValue(hasArtifact(tool) ? parts : parts[0]);
  const normalized = isModelCall ? normalizeContent(content) : content;
  const encoded = encodeParts(normalized, ...(artifact === undefined ? [] : [artifact]));
  const isTooLarge = Buffer.byteLength(JSON.stringify(encoded) ?? "") > LIMITS.result;
  return isTooLarge ? encodeParts(extractTextContent(normalized)) : encoded;
}

/** Returns what `tool.invoke` returns for the output that `result` stores. */
export function decodeToolOutput(tool: PlainTool, result: unknown, toolCallId: string | undefined): unknown {
  const [content, artifact] = splitOutput(tool, decodeToolValue(result));
  // A runnable's `asTool()` returns its value, and the tool node creates the message.
  if (!toolCallId || !tool._call || isDirectOutput(content)) return content;
  return new ToolMessage({
    status: "success",
    content: isMessageContent(content) ? content : stringifyContent(content),
    artifact,
    tool_call_id: toolCallId,
    name: tool.name,
    metadata: tool.metadata,
  });
}

/** Finds the messages that answer a call, as instances or plain objects, in a `Command`'s update or `Send`s. */
function findAnswers(value: Untyped, toolCallId: string): { content: unknown }[] {
  if (value?.tool_call_id === toolCallId) return [value];
  if (isCommand(value)) return findAnswers([value.update, value.goto], toolCallId);
  if (value instanceof Send) return findAnswers(value.args, toolCallId);
  if (!Array.isArray(value) && !isPlainObject(value)) return [];
  return Object.values(value).flatMap((child) => findAnswers(child, toolCallId));
}

function prependText(content: unknown, text: string): MessageContent {
  if (!isMessageContent(content)) return `${text}${stringifyContent(content)}`;
  return typeof content === "string" ? `${text}${content}` : [{ type: "text", text }, ...content];
}

/** Puts `notice` before the content that the model reads, and changes nothing else. May modify `output`. */
export function addNotice(output: unknown, notice: string, call: { id?: string; name: string }): unknown {
  if (ToolMessage.isInstance(output)) return Object.assign(output, { content: prependText(output.content, notice) });
  if (!isCommand(output)) return prependText(output, notice);
  if (!call.id) return output;
  const answers = findAnswers(output, call.id);
  for (const answer of answers) answer.content = prependText(answer.content, notice);
  if (answers.length) return output;
  const message = new ToolMessage({ tool_call_id: call.id, name: call.name, status: "success", content: notice });
  const entries = Array.isArray(output.update) ? output.update : Object.entries(output.update ?? {});
  return new Command({ ...output, update: [...entries, ["messages", [message]]] });
}
