import { MemorySaver } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { createRecordingAction, startService } from "../../support/service.js";
import { createChatGraph, createNestedGraph } from "./graphs.js";

const INPUT = { args: { cents: 5 } };
const joinTokens = (chunks) => chunks.map(([message]) => message.content).join("");

test("a stream joined on another replica continues after the approval, and ends with the thread", async () => {
  const action = createRecordingAction();
  const options = { graphs: { chat: createChatGraph(action) } };
  const first = await startService(options);
  const second = await startService({ ...options, stored: first.stored });
  const { bot } = first.people;
  const turn = first.service.stream("chat", INPUT, { as: bot, streamMode: "messages" });
  expect(joinTokens(await Array.fromAsync(turn))).toBe("before");

  const remote = second.service.joinStream(turn.threadId, { as: bot, streamMode: "messages" });
  const local = first.service.joinStream(turn.threadId, { as: bot, streamMode: ["custom"] });
  await Promise.all([remote.ready, local.ready]);
  await first.approve((await first.service.wait(turn.threadId)).requests[0]);
  const tokens = await Array.fromAsync(remote);
  expect(tokens.map(([message]) => [message.constructor.name, message.content])).toEqual(
    [..."after"].map((letter) => ["AIMessageChunk", letter]),
  );
  expect(await Array.fromAsync(local)).toEqual([["custom", { saying: "after" }]]);
  expect((await second.get("bot", `/v1/threads/${turn.threadId}/runs`)).body.items).toMatchObject([
    { status: "success", modes: ["custom", "messages"] },
    { status: "interrupted", modes: ["messages"] },
  ]);
  expect(action.effects).toHaveLength(1);
});

test("every mode yields the chunks of stock LangGraph, live and from the log, with and without subgraphs", async () => {
  const { service, people } = await startService({ graphs: { nested: createNestedGraph() } });
  const streamMode = ["values", "updates", "messages", "custom", "tasks", "checkpoints", "debug", "tools"];
  const summarize = (chunk) => {
    const [namespace, mode, data] = chunk.length === 3 ? chunk : [[], ...chunk];
    const summary = { messages: data[0]?.content, custom: data }[mode] ?? Object.keys(data).filter((key) => data[key]);
    return JSON.stringify([namespace.map((part) => part.split(":")[0]), mode, summary]);
  };
  const collect = async (chunks) => (await Array.fromAsync(await chunks, summarize)).sort();
  const streamStock = (subgraphs) =>
    createNestedGraph({ checkpointer: new MemorySaver() }).stream(
      { messages: [] },
      { streamMode, subgraphs, configurable: { thread_id: "t" } },
    );
  for (const subgraphs of [true, false]) {
    const expected = await collect(streamStock(subgraphs));
    const live = service.stream("nested", { messages: [] }, { as: people.bot, streamMode, subgraphs });
    expect(await collect(live)).toEqual(expected);
    const replay = service.joinStream(live.threadId, { as: people.bot, streamMode, subgraphs, lastEventId: "-1" });
    expect(await collect(replay)).toEqual(expected);
  }
});

test("a joined stream continues when new input supersedes the pause", async () => {
  const { service, people, run, approve } = await startService({
    graphs: { chat: createChatGraph(createRecordingAction()) },
  });
  const { id } = await run("chat", INPUT);
  const stream = service.joinStream(id, { as: people.bot, streamMode: "custom" });
  await approve((await run("chat", { args: { cents: 6 } }, { threadId: id, onPending: "cancel" })).request);
  expect(await Array.fromAsync(stream)).toEqual([{ saying: "before" }, { saying: "after" }]);
});
