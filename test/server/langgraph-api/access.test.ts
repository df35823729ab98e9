import { Annotation, InMemoryStore, START, StateGraph } from "@langchain/langgraph";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { createEmbeddedDatabase } from "../../support/database.js";
import { APPROVE, decide, say, startChatService, streamRun } from "./support.js";

const ORIGIN = "https://chat.example.com";
const State = Annotation.Root({ note: Annotation });
const createNoteGraph = (options) =>
  new StateGraph(State)
    .addNode("save", async ({ note }, { store }) => void (await store.put(["notes"], note, { note })))
    .addEdge(START, "save")
    .compile(options);
const ownStore = new InMemoryStore();
const nested = new StateGraph(State)
  .addNode("inner", (state) => createNoteGraph({ store: ownStore }).invoke(state))
  .addEdge(START, "inner")
  .compile();

describe.for(["Postgres", "embedded"])("on %s", (database) => {
  let chat;
  let client;
  beforeAll(async () => {
    chat = await startChatService({
      graphs: { notes: createNoteGraph(), nested },
      cors: { origins: [`${ORIGIN}/`] },
      ...(database === "embedded" && { stored: createEmbeddedDatabase() }),
    });
    client = chat.connect("rita");
  });
  afterAll(() => chat.close());

  test("serves one assistant for each graph", async () => {
    expect((await client.assistants.search()).map(({ assistant_id }) => assistant_id)).toEqual([
      "chat",
      "nested",
      "notes",
    ]);
    expect(await client.assistants.count({ graphId: "chat" })).toBe(1);
    expect((await client.assistants.getGraph("notes")).nodes.map(({ id }) => id)).toContain("save");
    await expect(client.assistants.get("$call")).rejects.toMatchObject({ status: 404 });
    await expect(chat.connect("nobody").assistants.search()).rejects.toMatchObject({ status: 401 });
    expect((await fetch(`${chat.url}/langgraph/info`)).status).toBe(200);
  });

  test("creates, updates, searches and counts threads", async () => {
    const metadata = { topic: "search" };
    const [first, second] = [await client.threads.create({ metadata }), await client.threads.create({ metadata })];
    const threadId = first.thread_id;
    await streamRun(client, threadId, say("hi"));
    expect((await client.threads.update(threadId, { metadata: { title: "Hi" } })).metadata).toEqual({
      ...metadata,
      title: "Hi",
      graph_id: "chat",
      assistant_id: "chat",
    });
    const search = async (query) =>
      (await client.threads.search({ metadata, ...query })).map(({ thread_id }) => thread_id);
    expect(await search({ sortBy: "updated_at" })).toEqual([threadId, second.thread_id]);
    expect(await search({ sortBy: "updated_at", offset: 1 })).toEqual([second.thread_id]);
    expect(await search({ metadata: { ...metadata, graph_id: "chat" } })).toEqual([threadId]);
    expect(await client.threads.count({ metadata })).toBe(2);
    await expect(client.threads.create({ threadId })).rejects.toMatchObject({ status: 409 });
    expect((await client.threads.create({ threadId, ifExists: "do_nothing" })).values.messages).toHaveLength(2);
    await expect(client.threads.create({ metadata: { text: "\0" } })).rejects.toMatchObject({ status: 400 });
  });

  test.for(["bot", "stranger"])("hides empty and started threads from %s", async (user) => {
    const other = chat.connect(user);
    const [empty, started] = [await client.threads.create(), await client.threads.create()];
    await streamRun(client, started.thread_id, say("refund 5"));
    for (const { thread_id: id } of [empty, started]) {
      const calls = [
        other.threads.get(id),
        other.threads.getState(id),
        other.threads.getHistory(id),
        other.threads.update(id, { metadata: {} }),
        other.runs.list(id),
        other.runs.wait(id, "chat", say("hi")),
        other.runs.wait(id, "chat", decide([APPROVE])),
        Array.fromAsync(other.threads.joinStream(id)),
      ];
      const results = await Promise.allSettled(calls);
      expect(results.map(({ reason }) => reason?.status)).toEqual(calls.map(() => 404));
    }
    expect(await other.threads.search()).toEqual([]);
  });

  test("erases a thread on deletion by an admin, and keeps its audit log", async () => {
    const { thread_id: id } = await client.threads.create({ metadata: { topic: "delete" } });
    const { interrupt } = await streamRun(client, id, say("refund 5"));
    const admin = chat.connect("admin");
    await expect(admin.threads.delete(id)).rejects.toMatchObject({ status: 409 });
    await streamRun(client, id, decide([APPROVE]));
    await expect(client.threads.delete(id)).rejects.toMatchObject({ status: 403 });
    await admin.threads.delete(id);
    await expect(client.threads.get(id)).rejects.toMatchObject({ status: 404 });
    expect(await client.threads.count({ metadata: { topic: "delete" } })).toBe(0);
    const request = await chat.read({ id: interrupt.value.actionRequests[0].countersign.requestId });
    expect(request).toMatchObject({ erased: true, outcome: "succeeded", args: {} });
  });

  test("stores, filters and lists each user's items", async () => {
    const { store } = client;
    await store.putItem(["a", "b"], "one", { rank: 1, text: "NUL \0" });
    await store.putItem(["a", "c", "d"], "two", { rank: 2, kind: "x" });
    expect((await store.getItem(["a", "b"], "one")).value).toEqual({ rank: 1, text: "NUL \0" });
    const searchKeys = async (prefix, filter) =>
      (await store.searchItems(prefix, { filter })).items.map(({ key }) => key);
    expect(await searchKeys(["a", "b"])).toEqual(["one"]);
    for (const filter of [{ kind: "x" }, { rank: { $gt: 1 } }, { rank: { $in: [2, 3] } }, { rank: { $nin: [1] } }]) {
      expect(await searchKeys(["a"], filter)).toEqual(["two"]);
    }
    const { namespaces } = await store.listNamespaces({ prefix: ["a"], maxDepth: 2 });
    expect(namespaces.map(String)).toEqual(["a,b", "a,c"]);
    expect((await store.listNamespaces({ suffix: ["*", "d"] })).namespaces).toEqual([["a", "c", "d"]]);
    for (const user of ["bot", "stranger"]) expect((await chat.connect(user).store.searchItems([])).items).toEqual([]);
    await store.deleteItem(["a", "b"], "one");
    expect(await store.getItem(["a", "b"], "one")).toBeNull();
    await expect(store.putItem([], "key", {})).rejects.toMatchObject({ status: 400 });
  });

  test("gives a graph its starter's store unless it has its own, and erases a subject's items", async () => {
    const as = chat.people.rita;
    await chat.service.invoke("notes", { note: "default" }, { as, subject: "customer-7" });
    await chat.service.invoke("nested", { note: "own" }, { as });
    expect((await client.store.searchItems(["notes"])).items).toMatchObject([{ key: "default" }]);
    expect(await ownStore.search(["notes"])).toMatchObject([{ key: "own" }]);
    expect((await chat.post("admin", "/v1/erasures", { subject: "customer-7" })).body.threads).toBe(1);
    expect((await client.store.searchItems(["notes"])).items).toEqual([]);
  });

  test("admits only the listed origins, also to errors", async () => {
    const send = (origin, method, key = "rita") =>
      fetch(`${chat.url}/langgraph/threads`, {
        method,
        headers: { origin, "x-api-key": key, "access-control-request-headers": "x-api-key" },
      });
    const preflight = await send(ORIGIN, "OPTIONS");
    expect(preflight.headers.get("access-control-allow-headers")).toBe("x-api-key");
    for (const [key, status] of [
      ["rita", 200],
      ["nobody", 401],
    ]) {
      const response = await send(ORIGIN, "POST", key);
      expect(response.status).toBe(status);
      expect(response.headers.get("access-control-allow-origin")).toBe(ORIGIN);
      expect(response.headers.get("access-control-expose-headers")).toContain("Content-Location");
    }
    const refused = await send("https://other.example.com", "POST");
    expect([refused.status, refused.headers.get("access-control-allow-origin")]).toEqual([403, null]);
  });
});

test("closes CORS by default, and applies the caller's rate limit", async () => {
  const chat = await startChatService({ proposals: { perMinute: 3 } });
  onTestFinished(chat.close);
  const response = await fetch(`${chat.url}/langgraph/info`, { headers: { origin: ORIGIN } });
  expect(response.headers.get("access-control-allow-origin")).toBeNull();

  const client = chat.connect("rita");
  const { thread_id: id } = await client.threads.create();
  await client.runs.wait(id, "chat", say("hi"));
  await client.store.putItem(["a"], "key", {});
  for (const path of ["threads", `threads/${id}/runs`]) {
    const body = path === "threads" ? {} : { assistant_id: "chat", ...say("again") };
    expect((await chat.post("rita", `/langgraph/${path}`, body)).status).toBe(429);
  }
  await expect(chat.connect("ana").threads.create()).rejects.toMatchObject({ status: 403 });
});
