// A keyword-matching mock of a chat model, which streams its reply word by word.
import { setTimeout as sleep } from "node:timers/promises";
import type { CallbackManagerForLLMRun } from "@langchain/core/callbacks/manager";
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessageChunk, type BaseMessage, ToolMessage } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { CHAT_CUSTOMER } from "./shop-chat.js";

const WORD_DELAY_MS = 50;
const HELP_TEXT =
  "I am only a script, but I can change your address or refund an order. Try “Change my address to 9 Park Row, Leeds” " +
  "or “Refund $5 of order 1046”, which you confirm here. “Refund $64 of order 1041” waits for a reviewer.";

function parseToolCalls(text: string) {
  const address = /\baddress (?:is|to):?\s+(.+)/i.exec(text)?.[1];
  if (address) return [{ name: "update_customers", args: { where: { email: CHAT_CUSTOMER }, set: { address } } }];
  return [...text.matchAll(/\$(\d+(?:\.\d\d?)?) (?:of|on|for) order #?(\d+)/gi)].map(([, dollars, orderId]) => ({
    name: "refund_order",
    args: { orderId: Number(orderId), cents: Math.round(Number(dollars) * 100) },
  }));
}

function describeResult({ name, status, text }: ToolMessage) {
  if (status !== "success") return name === "refund_order" ? "I made no refund." : "I did not change your address.";
  // An approver may have changed the amount.
  const amount = /"refunded":"([^"]+)"/.exec(text)?.[1];
  return amount ? `I have refunded ${amount}.` : "I have changed your address.";
}

function createReply(messages: BaseMessage[]) {
  const turn = messages.slice(messages.findLastIndex(({ type }) => type === "human"));
  const results = turn.filter(ToolMessage.isInstance);
  if (results.length) return { text: `${results.map(describeResult).join(" ")} Is there anything else?`, calls: [] };
  const calls = parseToolCalls(turn[0]?.text ?? "").map((call) => ({ ...call, id: crypto.randomUUID() }));
  return { text: calls.length ? "Of course. That needs an approval first." : HELP_TEXT, calls };
}

export class ScriptedChatModel extends BaseChatModel {
  _llmType() {
    return "scripted-chat";
  }

  override bindTools = () => this;

  async _generate(messages: BaseMessage[]) {
    const { text, calls } = createReply(messages);
    return { generations: [{ text, message: new AIMessageChunk({ content: text, tool_calls: calls }) }] };
  }

  override async *_streamResponseChunks(messages: BaseMessage[], _: unknown, runManager?: CallbackManagerForLLMRun) {
    const { text, calls } = createReply(messages);
    const tool_call_chunks = calls.map((call, index) => ({ ...call, index, args: JSON.stringify(call.args) }));
    const words = text.split(/(?= )/).map((word) => new AIMessageChunk(word));
    for (const message of [...words, new AIMessageChunk({ content: "", tool_call_chunks })]) {
      await sleep(WORD_DELAY_MS);
      const chunk = new ChatGenerationChunk({ message, text: message.text });
      yield chunk;
      await runManager?.handleLLMNewToken(chunk.text, undefined, undefined, undefined, undefined, { chunk });
    }
  }
}
