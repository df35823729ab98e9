import { setTimeout as sleep } from "node:timers/promises";
import { Command, END, interrupt, START, StateGraph } from "@langchain/langgraph";
import { allow, gated, gatedTools } from "countersign";
import { createAgent } from "langchain";
import { expect, test } from "vitest";
import { createEmbeddedDatabase } from "../../support/database.js";
import { createScriptedModel, createUserInput } from "../../support/model.js";
import { CallState, createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";

const args = { cents: 1 };
const gate = (action) => gated(action, { args: (state) => state.args, update: (end) => ({ end }) });
const chain = (nodes, options?) =>
  new StateGraph(CallState).addSequence(nodes).addEdge(START, Object.keys(nodes)[0]).compile(options);
const all = async (chunks) => {
  const found = [];
  for await (const chunk of chunks) found.push(chunk);
  return found;
};

test("a thread keeps its messages from turn to turn, also over a restart", async () => {
  const graphs = {
    agent: createAgent({ model: createScriptedModel((messages) => `seen ${messages.length}`), tools: [] }),
  };
  const first = await startService({ graphs });
  await first.run("agent", createUserInput("one"), { threadId: "chat" });
  await first.service.close();
  const { run, get } = await startService({ graphs, stored: first.stored });
  await run("agent", createUserInput("two"), { threadId: "chat" });
  const { messages } = (await get("bot", "/v1/threads/chat")).body.values;
  expect(messages.map(({ type, content }) => `${type}: ${content}`)).toEqual([
    "human: one",
    "ai: seen 1",
    "human: two",
    "ai: seen 3",
  ]);
});

test("the same start sent twice is one thread, and another under its id is refused", async () => {
  const { post, get } = await startService({ graphs: { desk: createSingleCallGraph(createRecordingAction()) } });
  const start = { graph: "desk", input: { args }, id: "ticket 7 é", subject: "customer-1" };
  const responses = await Promise.all([post("bot", "/v1/threads", start), post("bot", "/v1/threads", start)]);
  expect(responses.map(({ body }) => body)).toEqual([{ id: start.id }, { id: start.id }]);
  expect((await post("bot", "/v1/threads", { ...start, input: {} })).status).toBe(409);
  expect((await post("otherBot", "/v1/threads", start)).status).toBe(409);
  const thread = (await get("bot", `/v1/threads/${encodeURIComponent(start.id)}?wait=20`)).body;
  expect(thread).toMatchObject({ status: "waiting", next: ["call"], requests: [{ subject: "customer-1" }] });
});

test("an author's own interrupts are answered one at a time, and no resume answers a gate", async () => {
  const refund = createRecordingAction();
  const graph = chain({
    ask: () => ({ args: { cents: interrupt("How much?") + interrupt("And tax?") } }),
    call: gate(refund),
  });
  const { service, people, run, post } = await startService({ graphs: { graph } });
  const resume = (id, interruptId, value) => service.resume(id, { interruptId, value }, { as: people.bot });
  const first = await run("graph", { args: {} });
  expect(first).toMatchObject({ status: "waiting", next: ["ask"], interrupts: [{ value: "How much?" }] });
  const second = await resume(first.id, first.interrupts[0].id, 5);
  expect(second.interrupts).toMatchObject([{ value: "And tax?" }]);
  await expect(resume(first.id, first.interrupts[0].id, 9)).rejects.toMatchObject({ status: 409 });
  const third = await resume(first.id, second.interrupts[0].id, 0);
  expect(third).toMatchObject({ interrupts: [], requests: [{ args: { cents: 5 } }] });
  for (const interruptId of [third.requests[0].id, "0".repeat(32)]) {
    expect((await post("bot", `/v1/threads/${first.id}/resume`, { interruptId, value: true })).status).toBe(409);
  }
  const again = { threadId: first.id, onPending: "cancel" };
  await expect(run("graph", new Command({ resume: true }), again)).rejects.toThrow(/cannot be a Command/);
  expect(refund.effects).toEqual([]);
});

test("a gate and an author's interrupt wait side by side", async () => {
  const refund = createRecordingAction();
  const graph = new StateGraph(CallState)
    .addNode("ask", () => ({ args: interrupt("Why?") }))
    .addNode("call", gate(refund))
    .addEdge(START, "ask")
    .addEdge(START, "call")
    .compile();
  const { service, people, run, approve } = await startService({ graphs: { graph } });
  const { id, request } = await run("graph", { args });
  await approve(request);
  const { interrupts, requests } = await service.wait(id);
  expect([interrupts.length, requests.length, refund.effects.length]).toEqual([1, 0, 1]);
  const thread = await service.resume(id, { interruptId: interrupts[0].id, value: false }, { as: people.bot });
  expect(thread).toMatchObject({ status: "done", values: { args: false } });
  expect(refund.effects).toHaveLength(1);
});

test("a breakpoint waits until it is resumed", async () => {
  const graph = chain({ one: () => ({}), two: () => ({ end: "ran" }) }, { interruptBefore: ["two"] });
  const { service, people, run } = await startService({ graphs: { graph } });
  const { id, status, interrupts } = await run("graph", { args });
  expect(status).toBe("waiting");
  const thread = await service.resume(id, { interruptId: interrupts[0].id, value: null }, { as: people.bot });
  expect(thread.values.end).toBe("ran");
});

test("cancelling a thread cancels its request, and stops a node that runs", async () => {
  const refund = createRecordingAction();
  const slow = chain({ wait: (_, { signal }) => sleep(60_000, {}, { signal }), call: gate(refund) });
  const { run, post, approve, read, get } = await startService({
    graphs: { desk: createSingleCallGraph(refund), slow },
  });
  const { id, request } = await run("desk", { args });
  expect((await post("bot", `/v1/threads/${id}/cancel`, { reason: "Wrong customer" })).body.status).toBe("cancelled");
  expect(await read(request)).toMatchObject({ status: "cancelled", reason: "Wrong customer" });
  expect((await approve(request)).status).toBe(409);

  await post("bot", "/v1/threads", { graph: "slow", input: { args }, id: "slow" });
  expect((await get("bot", "/v1/threads/slow?wait=0.05")).body.status).toBe("running");
  expect((await post("bot", "/v1/threads/slow/input", { input: {} })).status).toBe(409);
  expect((await post("admin", "/v1/threads/slow/cancel")).body.status).toBe("cancelled");
  expect(refund.effects).toEqual([]);
});

test("a retry repeats no effect", async () => {
  const refund = createRecordingAction();
  let isBroken = true;
  const update = (end) => (isBroken ? Promise.reject(new Error("Bug in update")) : { end });
  const graph = chain({ call: gated(refund, { args: (state) => state.args, update }) });
  const { service, run, approve, post } = await startService({ graphs: { graph } });
  const { id, request } = await run("graph", { args });
  expect((await post("bot", `/v1/threads/${id}/retry`)).status).toBe(409);
  await approve(request);
  expect(await service.wait(id)).toMatchObject({ status: "failed", error: { message: "Bug in update" } });
  isBroken = false;
  await post("admin", `/v1/threads/${id}/retry`);
  expect((await service.wait(id)).values.end.outcome).toBe("succeeded");
  expect(refund.effects).toHaveLength(1);
});

test("a fork waits on a new request, even where policy allows the call", async () => {
  const refund = createRecordingAction();
  const { service, run, post, get, approve } = await startService({
    graphs: { desk: createSingleCallGraph(refund) },
    policy: () => allow(),
  });
  const { id, values } = await run("desk", { args });
  const history = (await get("bot", `/v1/threads/${id}/history`)).body.items;
  expect(history.map(({ next }) => next)).toEqual([[], ["call"], ["__start__"]]);
  for (const checkpointId of [undefined, history[2].id]) {
    const fork = await service.wait((await post("bot", `/v1/threads/${id}/fork`, { checkpointId })).body.id);
    expect(fork.requests).toMatchObject([{ status: "pending", args }]);
    expect(fork.requests[0].id).not.toBe(values.end.requestId);
    if (checkpointId) await approve(fork.requests[0]);
    await service.wait(fork.id);
    expect(refund.effects).toHaveLength(checkpointId ? 2 : 1);
  }
  expect((await post("bot", `/v1/threads/${id}/fork`, { checkpointId: "none" })).status).toBe(400);
});

test("a deploy that lacks the graph or the node strands the thread until one has it", async () => {
  const refund = createRecordingAction();
  const first = await startService({ graphs: { desk: createSingleCallGraph(refund) } });
  const { id, request } = await first.run("desk", { args });
  await first.service.close();
  const { stored } = first;
  const second = await startService({ graphs: { desk: chain({ renamed: gate(refund) }) }, stored });
  await second.approve(request);
  expect(await second.service.wait(id)).toMatchObject({
    status: "stranded",
    reason: expect.stringMatching(/node call/),
  });
  expect((await second.get("admin", "/v1/threads?status=stranded")).body.items).toMatchObject([{ id }]);
  await second.service.close();
  const third = await startService({ graphs: { desk: createSingleCallGraph(refund) }, stored });
  expect((await third.service.wait(id)).status).toBe("done");
  expect(refund.effects).toHaveLength(1);
});

test("a new version of the action is shown again before it runs", async () => {
  const first = await startService({ graphs: { desk: createSingleCallGraph(createRecordingAction()) } });
  const { id, request } = await first.run("desk", { args });
  await first.service.close();
  const refund = createRecordingAction({ version: 2 });
  const { service, approve } = await startService({
    graphs: { desk: createSingleCallGraph(refund) },
    stored: first.stored,
  });
  await approve(request);
  expect((await service.wait(id)).requests).toMatchObject([{ status: "pending", version: 2, actionVersion: "2" }]);
  expect(refund.effects).toEqual([]);
});

test("the context hook runs for each run, reaches nodes and actions, and an error in it only delays", async () => {
  let hookCallCount = 0;
  const context = ({ thread, requester }) => {
    if (++hookCallCount === 2) throw new Error("The vault is down");
    return { token: `${requester.id}/${thread.subject}/${hookCallCount}` };
  };
  const refund = createRecordingAction({ execute: (_, info) => info.context.token.length });
  const tokens = [];
  const graph = chain({ look: (_, config) => void tokens.push(config.context.token), call: gate(refund) });
  const { service, run, approve } = await startService({ graphs: { graph }, context });
  const { id, request } = await run("graph", { args }, { subject: "c1" });
  await approve(request);
  expect((await service.wait(id)).values.end.result).toBe("bot/c1/3".length);
  expect(tokens).toEqual(["bot/c1/1"]);
});

test("stream yields LangGraph's chunks, and reports a pause only once it can be decided", async () => {
  const graph = chain({ first: (_, { writer }) => void writer("hello"), call: gate(createRecordingAction()) });
  const { service, people, read } = await startService({ graphs: { graph } });
  const chunks = [];
  for await (const chunk of await service.stream("graph", { args }, { as: people.bot })) {
    chunks.push(Object.keys(chunk)[0]);
    const id = chunk.__interrupt__?.[0].value.countersign.requestId;
    if (id) expect((await read({ id })).status).toBe("pending");
  }
  expect(chunks).toEqual(["first", "__interrupt__"]);
  expect(await all(service.stream("graph", { args }, { as: people.bot, streamMode: ["custom"] }))).toEqual([
    ["custom", "hello"],
  ]);
  await expect(all(service.stream("graph", { args: {} }, { as: people.bot }))).rejects.toThrow(/cents/);
  await expect(all(service.stream("none", { args }, { as: people.bot }))).rejects.toThrow(/no graph/);
});

test("stream runs through a pause that policy answers, with the model's messages", async () => {
  const model = createScriptedModel([[{ name: "refund", args }], "All done"]);
  const graphs = { agent: createAgent({ model, tools: gatedTools([createRecordingAction()]) }) };
  const { service, people } = await startService({ graphs, policy: () => allow() });
  const chunks = await all(
    service.stream("agent", createUserInput("go"), { as: people.bot, streamMode: ["messages", "updates"] }),
  );
  expect(JSON.stringify(chunks)).not.toContain("__interrupt__");
  const messages = chunks.filter(([mode]) => mode === "messages").map(([, [message]]) => message.type);
  expect(messages).toEqual(["ai", "tool", "ai"]);
});

test("the HTTP stream follows a thread to its end, and resumes from Last-Event-ID", async () => {
  const { service, run, approve } = await startService({
    graphs: { desk: createSingleCallGraph(createRecordingAction()) },
  });
  const { id, request } = await run("desk", { args });
  const open = (more?) =>
    service.app.request(`/v1/threads/${id}/stream`, { headers: { authorization: "Bearer bot", ...more } });
  const live = (await open()).text();
  await approve(request);
  const text = await live;
  expect([...text.matchAll(/^id: (.*)$/gm)].map(([, step]) => step)).toEqual(["-1", "0", "1"]);
  expect(text).toMatch(/succeeded.*"status":"done"/s);
  expect((await (await open({ "last-event-id": "0" })).text()).match(/^id: .*$/gm)).toEqual(["id: 1"]);
});

test("threads beyond the concurrency limit all run", async () => {
  const refund = createRecordingAction();
  const { run } = await startService({
    graphs: { desk: createSingleCallGraph(refund) },
    concurrency: 2,
    policy: () => allow(),
  });
  const threads = await Promise.all(Array.from({ length: 30 }, () => run("desk", { args })));
  expect(new Set(threads.map(({ status }) => status))).toEqual(new Set(["done"]));
  expect(refund.effects).toHaveLength(30);
});

test("a long run stores its steps as it goes", async () => {
  let release;
  const graph = new StateGraph(CallState)
    .addNode("first", () => ({ end: "first" }))
    .addNode("slow", () => new Promise((resolve) => (release = resolve)))
    .addEdge(START, "first")
    .addEdge("first", "slow")
    .addEdge("slow", END)
    .compile();
  const { post, get } = await startService({ graphs: { graph } });
  const path = `/v1/threads/${(await post("bot", "/v1/threads", { graph: "graph", input: { args } })).body.id}`;
  await expect
    .poll(async () => (await get("bot", path)).body)
    .toMatchObject({ status: "running", values: { end: "first" } });
  release({});
  expect((await get("bot", `${path}?wait=20`)).body.status).toBe("done");
});

test("a stream that is refused gets nothing of another's run, and that run may outlive it", async () => {
  let refused;
  const graph = chain({ first: () => ({ end: "private" }), second: () => refused.then(() => ({ end: "last" })) });
  // With one connection, the start that is sent first is the one that wins.
  const { service, people, run } = await startService({ graphs: { graph }, stored: createEmbeddedDatabase() });
  const read = async (stream, chunks = []) => {
    try {
      for await (const chunk of stream) chunks.push(chunk);
    } catch (error) {
      return [...chunks, error.code];
    }
  };
  const first = run("graph", {}, { threadId: "one" });
  refused = read(service.stream("graph", { args }, { as: people.otherBot, threadId: "one" }));
  expect([await refused, (await first).status]).toEqual([["thread_exists"], "done"]);

  const second = run("graph", {}, { threadId: "two" });
  const unread = service.stream("graph", { args }, { as: people.bot, threadId: "two" });
  refused = sleep(300);
  expect((await second).status).toBe("done");
  expect((await read(unread))?.at(-1)).toMatch(/^thread_/);
});

test("a graph's own recursion limit, tags and callbacks hold in a service", async () => {
  const tags = [];
  const loop = (recursionLimit) =>
    new StateGraph(CallState)
      .addNode("count", ({ end = 0 }) => ({ end: end + 1 }))
      .addEdge(START, "count")
      .addConditionalEdges("count", ({ end }) => (end < 40 ? "count" : END))
      .compile()
      .withConfig({ recursionLimit, tags: ["own"], callbacks: [{ handleChainStart: (...all) => tags.push(all[4]) }] });
  const { run } = await startService({ graphs: { highLimit: loop(50), lowLimit: loop(5) } });
  expect(await run("highLimit", {})).toMatchObject({ status: "done", values: { end: 40 } });
  expect((await run("lowLimit", {})).error.message).toContain("Recursion limit of 5");
  await expect.poll(() => tags[0]).toEqual(["own"]);
});

test("threads of every status are listed newest first, page by page, and requests read at once stay apart", async () => {
  const graphs = {
    waiting: createSingleCallGraph(createRecordingAction()),
    done: chain({ only: () => ({}) }),
    failed: chain({ only: () => args.no.such }),
  };
  const { run, get } = await startService({ graphs });
  const createdThreads = [];
  for (const name of [0, 1, 2].flatMap(() => Object.keys(graphs))) createdThreads.unshift(await run(name, { args }));
  const listed = [];
  for (let after = ""; after !== null;) {
    const { items, cursor } = (await get("bot", `/v1/threads?limit=2${after}`)).body;
    listed.push(...items.map(({ id, status }) => [id, status]));
    after = cursor && `&cursor=${cursor}`;
  }
  expect(listed).toEqual(createdThreads.map(({ id, graph }) => [id, graph]));

  const ids = createdThreads.map(({ request }) => request?.id ?? crypto.randomUUID());
  const read = await Promise.all(ids.map(async (id) => (await get("bot", `/v1/requests/${id}`)).body.id));
  expect(read).toEqual(createdThreads.map(({ request }) => request?.id));
});
