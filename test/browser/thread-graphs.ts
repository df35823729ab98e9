import { setTimeout } from "node:timers/promises";
import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessageChunk } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { tool } from "@langchain/core/tools";
import { Annotation, interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { gated } from "countersign";
import { createAgent } from "langchain";
import { z } from "zod";
import { createScriptedModel } from "../support/model.js";
import { createRecordingAction } from "../support/service.js";

/** Streams one token, and the next when `release` is called. */
class PausingModel extends BaseChatModel {
  readonly #released = Promise.withResolvers<void>();
  readonly release = this.#released.resolve;

  _llmType() {
    return "pausing";
  }

  _generate = () => Promise.reject(new Error("This model only streams."));

  override async *_streamResponseChunks(_messages, _options, runManager) {
    for (const text of ["First half, ", "second half."]) {
      const chunk = new ChatGenerationChunk({ text, message: new AIMessageChunk({ id: "reply", content: text }) });
      yield chunk;
      await runManager?.handleLLMNewToken(text, undefined, undefined, undefined, undefined, { chunk });
      await this.#released.promise;
    }
  }
}

export function createThreadGraphs() {
  const refund = createRecordingAction({ name: "pay" });
  const model = new PausingModel({});
  const failures = { count: 0 };
  const State = Annotation.Root({ cents: Annotation, fee: Annotation, stock: Annotation, answer: Annotation });
  const Billing = Annotation.Root({ cents: Annotation, fee: Annotation });
  const billing = new StateGraph(Billing)
    .addNode("price", ({ cents }) => {
      if (cents > 0) return { fee: cents / 10 };
      failures.count++;
      throw new Error("The amount is not positive.");
    })
    .addNode("refund", gated(refund, { args: ({ cents }) => ({ cents }), update: () => ({}) }))
    .addEdge(START, "price")
    .addEdge("price", "refund")
    .compile();
  const createSingleNodeGraph = (node, options = {}) =>
    new StateGraph(State).addNode("ask", node).addEdge(START, "ask").compile(options);
  const responseSchema = z.object({ size: z.enum(["small", "large"]), boxCount: z.int().max(9), isGift: z.boolean() });
  const search = tool(() => setTimeout(20, "Found."), { name: "search", schema: z.object({}) });
  const graphs = {
    nested: new StateGraph(State)
      .addNode("billing", billing)
      .addNode("count", () => ({ stock: "twelve left" }))
      .addEdge(START, "billing")
      .addEdge(START, "count")
      .compile(),
    form: createSingleNodeGraph(() => ({ answer: interrupt("How should it be packed?", { responseSchema }) })),
    question: createSingleNodeGraph(() => ({ answer: interrupt("Which colour?") })),
    searching: createAgent({ model: createScriptedModel([[{ name: "search", args: {} }]]), tools: [search] }),
    chat: new StateGraph(MessagesAnnotation)
      .addNode("reply", async ({ messages }) => ({ messages: [await model.invoke(messages)] }))
      .addEdge(START, "reply")
      .compile({ interruptBefore: ["reply"] }),
  };
  return { graphs, refund, model, failures };
}
