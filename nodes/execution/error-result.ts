// Tools report an error by returning it, in MCP's shape or in LangChain's.
import { ToolMessage } from "@langchain/core/messages";

/** Returns the text of a message's content. Binary blocks are dropped, so that they cannot displace the text. */
function extractText(content: unknown): string {
  if (typeof content === "string") return content;
  const texts = Array.isArray(content) ? content.map((block) => block?.text).filter((text) => text) : [];
  return texts.length ? texts.join("\n") : JSON.stringify(content);
}

/** Returns the error text if `result` is a tool's error result, also as the first half of `[content, artifact]`. */
export function findErrorText(result: unknown): string | undefined {
  const isPair = Array.isArray(result) && result.length === 2;
  const candidate = isPair ? result[0] : result;
  if (ToolMessage.isInstance(candidate))
    return candidate.status === "error" ? extractText(candidate.content) : undefined;
  const { isError, content } = Object(candidate);
  // Without MCP's `content`, a pair is a list of two records.
  return isError === true && (!isPair || Array.isArray(content)) ? extractText(content ?? candidate) : undefined;
}
