import { interrupt, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { afterAll, beforeAll, expect, test } from "vitest";
import { listContents, say, startChatService, streamRun, summarize } from "./support.js";

const ask = new StateGraph(MessagesAnnotation)
  .addNode("ask", (_, { configurable }) => ({ messages: [`${configurable.greeting} ${interrupt("Name?")}`] }))
  .addEdge(START, "ask")
  .compile();

let chat;
let client;
beforeAll(async () => {
  chat = await startChatService({ graphs: { ask } });
  client = chat.connect("rita");
});
afterAll(() => chat.close());

const createThread = async () => (await client.threads.create()).thread_id;

/** Starts a run that stops after its first token, and reads up to that token. */
async function holdRun(id, payload = {}) {
  const name = crypto.randomUUID();
  const request = { ...say(`hold ${name}`), streamMode: "messages-tuple", ...payload };
  const stream = client.runs.stream(id, "chat", request);
  const events = [(await stream.next()).value, (await stream.next()).value];
  return { name, request, stream, events, runId: events[0].data.run_id, release: () => chat.model.release(name) };
}

test("streams tokens and values over several turns, and lists the runs", async () => {
  const id = await createThread();
  expect(await client.threads.getHistory(id)).toEqual([]);
  const first = await streamRun(client, id, { ...say("one"), metadata: { source: "test" } });
  expect(first.text).toBe("You said one");
  expect(first.events.at(-1)).toMatchObject({ event: "end", data: { run_id: first.runId, status: "success" } });
  expect((await client.runs.wait(id, "chat", say("two"))).messages.at(-1)).toMatchObject({ content: "You said two" });
  const { run_id } = await client.runs.create(id, "chat", say("three"));
  expect((await client.runs.join(id, run_id)).messages).toHaveLength(6);
  const runs = await client.runs.list(id, { status: "success" });
  expect(runs).toMatchObject([{ run_id }, {}, { run_id: first.runId, metadata: { source: "test" } }]);
});

test("accumulates tokens in the mode messages", async () => {
  const { events } = await streamRun(client, await createThread(), { ...say("hi"), streamMode: "messages" });
  const partials = events.filter(({ event }) => event === "messages/partial");
  expect(partials.map(({ data }) => data[0].content)).toEqual(["You", "You said", "You said hi"]);
});

test("runs without a thread, and on an unknown thread only with ifNotExists", async () => {
  expect((await client.runs.wait(null, "chat", say("hi"))).messages).toHaveLength(2);
  await expect(client.runs.wait("new", "chat", say("hi"))).rejects.toMatchObject({ status: 404 });
  expect((await client.runs.wait("new", "chat", { ...say("hi"), ifNotExists: "create" })).messages).toHaveLength(2);
});

test("reports a graph's error, and accepts further input", async () => {
  const id = await createThread();
  expect((await streamRun(client, id, say("fail"))).error.message).toContain("The model is down.");
  expect((await client.threads.get(id)).status).toBe("error");
  await expect(client.runs.wait(id, "chat", { input: null })).rejects.toThrow("The model is down.");
  expect((await streamRun(client, id, say("hi"))).text).toBe("You said hi");
});

test("passes config to a graph, and resumes its own interrupt", async () => {
  const id = await createThread();
  const config = { configurable: { greeting: "Hello" } };
  expect((await streamRun(client, id, { ...say("hi"), config }, "ask")).interrupt.value).toBe("Name?");
  await streamRun(client, id, { command: { resume: "Ada" } }, "ask");
  expect(await listContents(client, id)).toEqual(["hi", "Hello Ada"]);
});

test("joins an identical request to its run, also on another replica", async () => {
  const id = await createThread();
  const other = await startChatService({ stored: chat.stored });
  const held = await holdRun(id);
  const retry = other.connect("rita").runs.stream(id, "chat", held.request);
  const { value: metadata } = await retry.next();
  held.release();
  expect(metadata.data.run_id).toBe(held.runId);
  expect(summarize(await Array.fromAsync(retry)).text).toBe(`You said hold ${held.name}`);
  expect(await listContents(client, id)).toHaveLength(2);
  await other.close();
});

test("reconnects with Last-Event-ID without a gap or a repeat", async () => {
  const id = await createThread();
  const controller = new AbortController();
  const held = await holdRun(id, { signal: controller.signal, streamResumable: true });
  controller.abort();
  held.release();
  const rest = await Array.fromAsync(client.runs.joinStream(id, held.runId, { lastEventId: held.events[1].id }));
  expect(summarize([...held.events, ...rest]).text).toBe(`You said hold ${held.name}`);
  const replay = await Array.fromAsync(client.runs.joinStream(id, held.runId, { lastEventId: "-1" }));
  expect(replay).toEqual([...held.events, ...rest]);
});

test("rejects input during a run with the strategy reject", async () => {
  const id = await createThread();
  const held = await holdRun(id);
  const second = client.runs.create(id, "chat", { ...say("two"), multitaskStrategy: "reject" });
  await expect(second).rejects.toMatchObject({ status: 409 });
  held.release();
});

test("enqueues input by default", async () => {
  const id = await createThread();
  const held = await holdRun(id);
  const queued = ["two", "three"].map((text) => client.runs.wait(id, "chat", say(text)));
  expect((await client.threads.get(id)).status).toBe("busy");
  held.release();
  await Promise.all(queued);
  const contents = await listContents(client, id);
  expect(contents[1]).toBe(`You said hold ${held.name}`);
  expect(contents.slice(2).toSorted()).toEqual(["You said three", "You said two", "three", "two"]);
});

test.for([
  ["interrupt", ["one"]],
  ["interrupt", []],
  ["rollback", ["one"]],
  ["rollback", []],
])("replaces a run with the strategy %s after %j", async ([multitaskStrategy, earlier]) => {
  const id = await createThread();
  for (const text of earlier) await streamRun(client, id, say(text));
  const held = await holdRun(id);
  await expect.poll(() => listContents(client, id)).toContain(`hold ${held.name}`);
  expect((await streamRun(client, id, { ...say("two"), multitaskStrategy })).text).toBe("You said two");
  expect(await listContents(client, id)).toEqual([
    ...earlier.flatMap((text) => [text, `You said ${text}`]),
    ...(multitaskStrategy === "interrupt" ? [`hold ${held.name}`] : []),
    "two",
    "You said two",
  ]);
  expect((await client.runs.get(id, held.runId)).status).toBe("interrupted");
});

test("cancels a run on request and on disconnect", async () => {
  const id = await createThread();
  const held = await holdRun(id);
  await client.runs.cancel(id, held.runId, true);
  expect((await Array.fromAsync(held.stream)).at(-1).data.status).toBe("interrupted");
  expect(await client.threads.search({ ids: [id], status: "idle" })).toMatchObject([{ status: "idle" }]);

  const controller = new AbortController();
  const { runId } = await holdRun(id, { signal: controller.signal, onDisconnect: "cancel" });
  controller.abort();
  await expect.poll(async () => (await client.runs.get(id, runId)).status).toBe("interrupted");
});

test("edits and regenerates a message from a checkpoint", async () => {
  const id = await createThread();
  for (const text of ["one", "two"]) await streamRun(client, id, say(text));
  const history = await client.threads.getHistory(id, { limit: 100 });
  const findCheckpoint = (count) => history.findLast(({ values }) => values.messages?.length === count).checkpoint;
  await streamRun(client, id, { ...say("edited"), checkpoint: findCheckpoint(2) });
  expect(await listContents(client, id)).toEqual(["one", "You said one", "edited", "You said edited"]);
  expect((await streamRun(client, id, { checkpoint: findCheckpoint(1) })).text).toBe("You said one");
  expect(await listContents(client, id)).toEqual(["one", "You said one"]);
  expect((await client.threads.getState(id, findCheckpoint(4))).values.messages[2].content).toBe("two");
});

test("watches a thread from before its first run, through an approval", async () => {
  const id = await createThread();
  const controller = new AbortController();
  const stream = client.threads.joinStream(id, { streamMode: "lifecycle", signal: controller.signal });
  const firstEvent = stream.next();
  await new Promise((resolve) => setTimeout(resolve, 200));
  const { runId, interrupt } = await streamRun(client, id, say("refund 2000"));
  await chat.approve(await chat.read({ id: interrupt.value.actionRequests[0].countersign.requestId }), "fay");
  const events = [await firstEvent, await stream.next(), await stream.next(), await stream.next()];
  controller.abort();
  const [{ run_id }] = await client.runs.list(id);
  expect(events.map(({ value }) => value.data)).toEqual([
    { run_id: runId, attempt: 1 },
    { run_id: runId, status: "run_done" },
    { run_id, attempt: 1 },
    { run_id, status: "run_done" },
  ]);
});

test("names every unsupported route and option", async () => {
  const id = await createThread();
  const calls = [
    () => client.crons.create("chat", { schedule: "* * * * *" }),
    () => client.assistants.create({ graphId: "chat" }),
    () => client.assistants.delete("chat"),
    () => client.threads.copy(id),
    () => client.threads.create({ ttl: 5 }),
    () => client.threads.search({ values: { a: 1 } }),
    () => client.store.searchItems([], { query: "text" }),
    ...[{ webhook: "https://example.com" }, { afterSeconds: 5 }, { interruptBefore: ["tools"] }].map(
      (option) => () => client.runs.create(id, "chat", { ...say("hi"), ...option }),
    ),
  ];
  for (const call of calls) await expect(call()).rejects.toThrow("is not supported by Countersign");
  await expect(streamRun(client, id, { ...say("hi"), streamMode: "events" })).rejects.toThrow("stream_mode");
  expect(await client.runs.list(id)).toEqual([]);
});
