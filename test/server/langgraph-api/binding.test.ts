// A resume without an interrupt id decides only what a response delivered to its user.
import { Annotation, interrupt, START, StateGraph } from "@langchain/langgraph";
import { defineAction, gated } from "countersign";
import { afterAll, beforeAll, expect, test } from "vitest";
import { z } from "zod";
import { APPROVE, decide, say, startChatService, streamRun } from "./support.js";

const refund = defineAction({
  name: "pay",
  tier: "purchase",
  schema: z.object({ cents: z.int() }),
  execute: () => ({}),
});
const survey = new StateGraph(Annotation.Root({ cents: Annotation<number>, answer: Annotation<unknown> }))
  .addNode("pay", gated(refund, { args: ({ cents }) => ({ cents }), update: () => ({}) }))
  .addNode("ask", () => ({ answer: interrupt("Close the account?") }))
  .addEdge(START, "pay")
  .addEdge("pay", "ask")
  .compile();

let chat;
let client;
beforeAll(async () => {
  chat = await startChatService({ graphs: { survey } });
  client = chat.connect("rita");
});
afterAll(() => chat.close());

test.for(
  Object.entries({
    "a search for values": (id) => client.threads.search({ ids: [id], select: ["values"] }),
    "a state without tasks": (id) => chat.get("rita", `/langgraph/threads/${id}/state?select=values`),
    "a history without tasks": (id) => chat.post("rita", `/langgraph/threads/${id}/history`, { select: ["values"] }),
    "a stream of tokens": (id) => streamRun(client, id, { streamMode: ["messages-tuple"] }),
  }),
)("does not count %s as serving the interrupt", async ([, read]) => {
  const { thread_id: id } = await client.threads.create();
  await streamRun(client, id, { ...say("refund 5"), streamMode: ["messages-tuple"] });
  const response = JSON.stringify(await read(id));
  expect(response).toMatch(/refund 5|run_id/);
  expect(response).not.toContain("actionRequests");
  await expect(client.runs.wait(id, "chat", decide([APPROVE]))).rejects.toMatchObject({ status: 409 });
  expect(chat.effects).toEqual([]);
});

test("selects one key of the values in a search", async () => {
  const { thread_id: id } = await client.threads.create();
  await streamRun(client, id, say("hello"));
  const [{ values }] = await client.threads.search({ ids: [id], select: ["values.messages"] });
  expect(values.messages).toHaveLength(2);
});

test.for(["a retry", "a click after another user's approval"])(
  "does not answer the graph's next interrupt with %s",
  async (variant) => {
    const { thread_id: id } = await client.threads.create();
    const isRetry = variant === "a retry";
    await client.runs.wait(id, "survey", { input: { cents: isRetry ? 5 : 2000 } });
    const approver = isRetry ? client : chat.connect("fay");
    await approver.threads.get(id);
    await approver.runs.wait(id, "survey", decide([APPROVE]));

    await expect(client.runs.wait(id, "survey", decide([APPROVE]))).rejects.toMatchObject({ status: 409 });
    expect(await client.runs.wait(id, "survey", { command: { resume: "no" } })).toMatchObject({ answer: "no" });
  },
);
