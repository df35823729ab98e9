// A service on a real port with a chat agent, and LangGraph's own client for each user.
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessageChunk } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { Client } from "@langchain/langgraph-sdk";
import { defineAction, gatedTools, review } from "countersign";
import { createAgent } from "langchain";
import { z } from "zod";
import { startService } from "../../support/service.js";

/**
 * Streams "You said <text>" word by word. "refund 5 7" calls the tool in parallel, "refund 5 then 7" in sequence.
 * "hold <name>" stops after its first word, until `release("<name>")`.
 */
export class ChatModel extends BaseChatModel {
  readonly #holds = new Map<string, PromiseWithResolvers<void>>();

  _llmType() {
    return "chat";
  }

  override bindTools = () => this;
  #getHold = (name: string) => this.#holds.getOrInsertComputed(name, () => Promise.withResolvers());
  release = (name: string) => this.#getHold(name).resolve();

  async *#iterateChunks(messages) {
    const turn = messages.slice(messages.findLastIndex(({ type }) => type === "human"));
    const { text } = turn[0];
    const step = turn.filter(({ type }) => type === "ai").length;
    const amounts = text.startsWith("refund") && text.split("then")[step]?.match(/\d+/g);
    if (text === "fail") throw new Error("The model is down.");
    if (amounts) {
      const tool_call_chunks = amounts.map((cents, index) => ({
        index,
        id: crypto.randomUUID(),
        name: "refund",
        args: JSON.stringify({ cents: Number(cents), card: "4242-SECRET-9999" }),
      }));
      yield new AIMessageChunk({ content: "", tool_call_chunks });
      return;
    }
    for (const word of (step ? "All done" : `You said ${text}`).split(/(?= )/)) {
      yield new AIMessageChunk(word);
      if (text.startsWith("hold ")) await this.#getHold(text.slice(5)).promise;
    }
  }

  override async *_streamResponseChunks(messages, _options, runManager) {
    for await (const message of this.#iterateChunks(messages)) {
      const chunk = new ChatGenerationChunk({ message, text: message.text });
      yield chunk;
      await runManager?.handleLLMNewToken(chunk.text, undefined, undefined, undefined, undefined, { chunk });
    }
  }

  async _generate(messages) {
    const message = (await Array.fromAsync(this.#iterateChunks(messages))).reduce((all, next) => all.concat(next));
    return { generations: [{ text: message.text, message }] };
  }
}

/** The requester confirms a refund below 1,000 cents, finance approves a larger one, and two of them one from 5,000. */
export function createChatAgent() {
  const effects: number[] = [];
  const model = new ChatModel({});
  const refund = defineAction({
    name: "refund",
    description: "Refunds a payment.",
    tier: "purchase",
    schema: z.object({ cents: z.int().positive(), card: z.string() }),
    sensitive: ["card"],
    resolve: (args) => ({ ...args, cents: args.cents === 99 ? 100 : args.cents }),
    execute: ({ cents }) => void effects.push(cents),
  });
  const policy = ({ args, requester }) =>
    args.cents < 1000
      ? review({ users: [requester.id], self: true })
      : review({ roles: ["finance"], quorum: args.cents < 5000 ? 1 : 2 });
  return { effects, model, policy, agent: createAgent({ model, tools: gatedTools([refund]) }) };
}

/** Close it yourself. `graphs` are served beside the agent "chat". */
export async function startChatService({ graphs = {}, ...options } = {}) {
  const { agent, policy, ...chat } = createChatAgent();
  const harness = await startService({ keep: true, graphs: { chat: agent, ...graphs }, policy, ...options });
  const { url } = await harness.service.listen({ port: 0 });
  const connect = (apiKey: string, clientOptions = {}) =>
    new Client({ apiUrl: `${url}/langgraph`, apiKey, callerOptions: { maxRetries: 0 }, ...clientOptions });
  return { ...harness, ...chat, url, connect, close: () => harness.service.close({ timeout: "1s" }) };
}

export const say = (content: string) => ({ input: { messages: [{ type: "human", content }] } });

/** Resumes without an id, as `useStream` does, unless `interrupt` is given. */
export const decide = (decisions: unknown[], interrupt?: { id: string }) => ({
  command: { resume: interrupt ? { [interrupt.id]: { decisions } } : { decisions } },
});

export const APPROVE = { type: "approve" };

/** Streams a run to its end, and summarizes its events. */
export async function streamRun(client: Client, threadId: string, payload, assistant = "chat") {
  const streamMode = ["values", "messages-tuple"];
  return summarize(await Array.fromAsync(client.runs.stream(threadId, assistant, { streamMode, ...payload })));
}

export function summarize(events) {
  const select = (name) => events.filter(({ event }) => event === name).map(({ data }) => data);
  const tokens = select("messages").filter(([{ type }]) => type === "ai");
  return {
    events,
    runId: select("metadata")[0]?.run_id,
    text: tokens.map(([{ content }]) => content).join(""),
    interrupt: select("values").at(-1)?.__interrupt__?.[0],
    error: select("error")[0],
  };
}

export const listContents = async (client: Client, threadId: string) =>
  (await client.threads.getState(threadId)).values.messages.map(({ content }) => content);
