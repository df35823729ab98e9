import { setTimeout as sleep } from "node:timers/promises";
import {
  Annotation,
  Command,
  END,
  entrypoint,
  interrupt,
  MemorySaver,
  Send,
  START,
  StateGraph,
  task,
} from "@langchain/langgraph";
import { allow, gated } from "countersign";
import { expect, test } from "vitest";
import { z } from "zod";
import { CallState, createRecordingAction, createSingleCallGraph, startService } from "../support/service.js";

const createListChannel = () => Annotation({ reducer: (items, update) => items.concat(update), default: () => [] });
const State = Annotation.Root({ args: Annotation, items: Annotation, log: createListChannel() });
const createLoggingNode = (action, args = (state) => state.args) =>
  gated(action, { args, update: ({ result, status }) => ({ log: [result ?? status] }) });
const createSingleNodeGraph = (node) =>
  new StateGraph(CallState).addNode("call", node).addEdge(START, "call").compile();
const createEchoAction = () => createRecordingAction({ execute: ({ cents }) => cents });

test("Send makes one request for each item, and each runs when it is approved", async () => {
  const pay = createEchoAction();
  const graph = new StateGraph(State)
    .addNode("pay", createLoggingNode(pay))
    .addConditionalEdges(START, ({ items }) => items.map((cents) => new Send("pay", { args: { cents } })))
    .compile();
  const { service, run, approve } = await startService({ graphs: { graph } });
  const { id, requests } = await run("graph", { items: [1, 2, 3, 4, 5] });
  expect(requests).toHaveLength(5);
  const order = [4, 1, 5, 3, 2];
  for (const [index, cents] of order.entries()) {
    await approve(requests.find(({ args }) => args.cents === cents));
    expect((await service.wait(id)).requests).toHaveLength(4 - index);
    expect(pay.effects).toEqual(order.slice(0, index + 1).map((amount) => ({ cents: amount })));
  }
  expect((await service.wait(id)).values.log).toEqual([1, 2, 3, 4, 5]);
});

test("a subgraph resumes at its gate, and its other nodes run once", async () => {
  const pay = createEchoAction();
  const executedNodes = [];
  const createStep = (name) => () => void executedNodes.push(name);
  const inner = new StateGraph(State)
    .addNode("load", createStep("load"))
    .addNode("other", createStep("other"))
    .addNode("pay", createLoggingNode(pay))
    .addEdge(START, "load")
    .addEdge("load", "other")
    .addEdge("load", "pay")
    .compile();
  const graph = new StateGraph(State).addNode("inner", inner).addEdge(START, "inner").compile();
  const { service, run, approve } = await startService({ graphs: { graph } });
  const { id, request, next } = await run("graph", { args: { cents: 7 } });
  expect(next).toEqual(["inner"]);
  await approve(request);
  expect(await service.wait(id)).toMatchObject({ status: "done", values: { log: [7] } });
  expect(executedNodes).toEqual(["load", "other"]);
});

test("a subgraph that has its own history pauses in each turn", async () => {
  const pay = createEchoAction();
  const inner = new StateGraph(State)
    .addNode("pay", createLoggingNode(pay))
    .addEdge(START, "pay")
    .compile({ checkpointer: true });
  const graph = new StateGraph(State).addNode("inner", inner).addEdge(START, "inner").compile();
  const { service, run, approve } = await startService({ graphs: { graph } });
  for (const cents of [7, 8]) {
    await approve((await run("graph", { args: { cents } }, { threadId: "kept" })).request);
    expect((await service.wait("kept")).status).toBe("done");
  }
  expect(pay.effects).toEqual([{ cents: 7 }, { cents: 8 }]);
});

test("a loop that makes the same call again needs a new approval each time", async () => {
  const pay = createEchoAction();
  const graph = new StateGraph(State)
    .addNode("pay", createLoggingNode(pay))
    .addEdge(START, "pay")
    .addConditionalEdges("pay", ({ log }) => (log.length < 3 ? "pay" : END))
    .compile();
  const { service, run, approve } = await startService({ graphs: { graph } });
  let thread = await run("graph", { args: { cents: 7 } });
  const first = thread.request;
  for (const count of [1, 2, 3]) {
    await approve(thread.requests[0]);
    await approve(first);
    thread = await service.wait(thread.id);
    expect(pay.effects).toHaveLength(count);
  }
  expect(thread.status).toBe("done");
});

test("calls in one node get their own results, whatever order a replay makes them in", async () => {
  const pay = createEchoAction();
  const call = gated(pay, { args: (args) => args, update: (end) => end.result });
  let replays = 0;
  const graph = createSingleNodeGraph(async () => {
    const slowIndex = replays++ % 2;
    return {
      end: await Promise.all(
        [1, 2].map(async (cents, index) => call.invoke(await sleep(index === slowIndex ? 30 : 0, { cents }))),
      ),
    };
  });
  const { service, run, approve } = await startService({ graphs: { graph }, internalActions: [pay] });
  let thread = await run("graph", { args: {} });
  for (let turn = 0; turn < 4 && thread.status === "waiting"; turn++) {
    await approve(thread.requests[0]);
    thread = await service.wait(thread.id);
  }
  expect(thread).toMatchObject({ status: "done", values: { end: [1, 2] } });
  expect(pay.effects).toHaveLength(2);
});

test("the functional API pauses and resumes", async () => {
  const pay = createEchoAction();
  const call = gated(pay, { args: (args) => args, update: (end) => end.result });
  const step = task("pay", (args) => call.invoke(args));
  const graph = entrypoint("flow", async (args) => ({ paid: await step(args) }));
  const { service, run, approve } = await startService({ graphs: { graph }, internalActions: [pay] });
  const { id, request } = await run("graph", { cents: 3 });
  await approve(request);
  expect(await service.wait(id)).toMatchObject({ status: "done", values: { paid: 3 } });
});

test("update can route with a Command", async () => {
  const graph = new StateGraph(CallState)
    .addNode(
      "call",
      gated(createEchoAction(), { args: (state) => state.args, update: (end) => new Command({ goto: end.status }) }),
      {
        ends: ["denied"],
      },
    )
    .addNode("denied", () => ({ end: "sorry" }))
    .addEdge(START, "call")
    .compile();
  const { service, run, deny } = await startService({ graphs: { graph } });
  const { id, request } = await run("graph", { args: { cents: 1 } });
  await deny(request);
  expect((await service.wait(id)).values.end).toBe("sorry");
});

test("the three nodes show in the drawn graph", async () => {
  const { nodes } = await createSingleCallGraph(createEchoAction()).getGraphAsync({ xray: true });
  expect(Object.keys(nodes)).toEqual(expect.arrayContaining(["call:prepare", "call:gate", "call:execute"]));
});

test("a stream of subgraphs, and so a tracer, sees the three nodes run", async () => {
  const { service, people } = await startService({
    graphs: { graph: createSingleCallGraph(createEchoAction()) },
    policy: () => allow(),
  });
  const steps = [];
  const options = { as: people.bot, streamMode: "tasks", subgraphs: true };
  for await (const [, task] of service.stream("graph", { args: { cents: 1 } }, options)) {
    if ("input" in task) steps.push(task.name);
  }
  expect(steps).toEqual(["call", "prepare", "gate", "call", "prepare", "gate", "execute"]);
});

test("a gate between an author's interrupts consumes neither resume value", async () => {
  const pay = createEchoAction();
  const call = gated(pay, { args: (args) => args, update: (end) => end.result });
  const graph = createSingleNodeGraph(async () => ({
    end: [await call.invoke({ cents: interrupt("Before") }), interrupt("After")],
  }));
  const { service, people, run, approve } = await startService({ graphs: { graph }, internalActions: [pay] });
  const sendAnswer = ({ id, interrupts }, value) =>
    service.resume(id, { interruptId: interrupts[0].id, value }, { as: people.bot });
  const { id, requests } = await sendAnswer(await run("graph", { args: {} }), 3);
  await approve(requests[0]);
  const thread = await service.wait(id);
  expect(thread.interrupts).toMatchObject([{ value: "After" }]);
  expect((await sendAnswer(thread, "thanks")).values.end).toEqual([3, "thanks"]);
  expect(pay.effects).toHaveLength(1);
});

test("a gate outside a service fails closed, with or without a resume", async () => {
  const pay = createEchoAction();
  const graph = createSingleCallGraph(pay);
  graph.checkpointer = new MemorySaver();
  const config = { configurable: { thread_id: "1" } };
  await expect(graph.invoke({ args: { cents: 1 } }, config)).rejects.toThrow(/createService/);
  await expect(graph.invoke(new Command({ resume: { approved: true } }), config)).rejects.toThrow(/createService/);
  expect(pay.effects).toEqual([]);
});

test("a gate inside an action fails closed", async () => {
  const inner = createRecordingAction({ name: "inner" });
  const outer = createRecordingAction({
    name: "outer",
    execute: (args) => createSingleCallGraph(inner).invoke({ args }),
  });
  const { run, approve, until } = await startService({
    graphs: { graph: createSingleCallGraph(outer) },
    internalActions: [inner],
  });
  const { request } = await run("graph", { args: { cents: 1 } });
  await approve(request);
  expect((await until(request, { outcome: "unknown" })).error).toMatch(/inside another action/);
  expect(inner.effects).toEqual([]);
});

test("a swallowed pause fails the thread, publishes nothing and stops the next node", async () => {
  const pay = createEchoAction();
  const call = gated(pay, { args: (state) => state.args });
  const laterNodeRuns = [];
  const graph = new StateGraph(CallState)
    .addNode("call", (state) => call.invoke(state).catch(() => ({ end: "paid" })))
    .addNode("after", () => void laterNodeRuns.push(1))
    .addEdge(START, "call")
    .addEdge("call", "after")
    .compile();
  const { run, get } = await startService({ graphs: { graph }, internalActions: [pay] });
  const thread = await run("graph", { args: { cents: 1 } });
  expect(thread).toMatchObject({
    status: "failed",
    error: { code: "pause_swallowed", message: expect.stringMatching(/rethrow/) },
  });
  expect((await get("audit", "/v1/requests")).body.items).toEqual([]);
  expect([pay.effects, laterNodeRuns]).toEqual([[], []]);
});

test("an action that start-up did not find fails closed", async () => {
  const pay = createEchoAction();
  const call = gated(pay, { args: (state) => state.args });
  const { run } = await startService({
    graphs: { graph: createSingleNodeGraph((state) => call.invoke(state)) },
    policy: () => allow(),
  });
  expect((await run("graph", { args: { cents: 1 } })).error.message).toMatch(/internalActions/);
  expect(pay.effects).toEqual([]);
});

test("a replay executes the stored arguments, although the node now builds other arguments", async () => {
  const pay = createEchoAction();
  let cents = 1;
  const { service, run, approve } = await startService({
    graphs: { graph: createSingleNodeGraph(gated(pay, { args: () => ({ cents: cents++ }) })) },
  });
  const { id, request } = await run("graph", { args: {} });
  await approve(request);
  expect((await service.wait(id)).status).toBe("done");
  expect(pay.effects).toEqual([{ cents: 1 }]);
});

test("a call that a replay no longer makes is cancelled with a reason, and cannot loop when allowed", async () => {
  const pay = createEchoAction();
  const call = gated(pay, { args: (args) => args });
  let cents = 1;
  const graphs = { graph: createSingleNodeGraph(() => call.invoke({ cents: cents++ })) };
  const reviewed = await startService({ graphs, internalActions: [pay] });
  const { id, request } = await reviewed.run("graph", { args: {} });
  await reviewed.approve(request);
  expect((await reviewed.service.wait(id)).requests).toMatchObject([{ status: "pending", args: { cents: 2 } }]);
  expect(await reviewed.read(request)).toMatchObject({
    status: "cancelled",
    reason: expect.stringMatching(/no longer makes/),
  });

  const allowed = await startService({ graphs, internalActions: [pay], policy: () => allow() });
  expect((await allowed.run("graph", { args: {} })).error.code).toBe("unstable_call");
  expect(pay.effects).toEqual([]);
});

test("a node's retry policy repeats no effect", async () => {
  const pay = createEchoAction();
  let failures = 1;
  const update = (end) => {
    if (failures-- > 0) throw new Error("flaky");
    return { end };
  };
  const graph = new StateGraph(CallState)
    .addNode("call", gated(pay, { args: (state) => state.args, update }), {
      retryPolicy: { initialInterval: 1, jitter: false, logWarning: false },
    })
    .addEdge(START, "call")
    .compile();
  const { run } = await startService({ graphs: { graph }, policy: () => allow() });
  expect((await run("graph", { args: { cents: 4 } })).values.end.result).toBe(4);
  expect(pay.effects).toHaveLength(1);
});

test.each([
  [
    "an envelope",
    { lc: 1, type: "constructor", id: ["langchain_core", "messages", "HumanMessage"], kwargs: { content: "x" } },
  ],
  ["the envelope of a Set", { lc: 2, type: "constructor", id: ["Set"], args: [[1]] }],
  ["unusual text", "nul \u0000, lone \ud800, é é, \r\n 𝒳"],
  ["unusual keys", JSON.parse('{"__proto__":{"a":1},"~lc":2,"\\u0000":3,"b":1,"a":2}')],
])("%s is shown and executed exactly, also after a restart", async (_, value) => {
  const pay = createRecordingAction({ schema: z.object({ value: z.unknown() }), execute: (args) => args.value });
  const graphs = { graph: createSingleCallGraph(pay) };
  const first = await startService({ graphs });
  const { id, request } = await first.run("graph", { args: { value } });
  await first.service.close();
  const { approve, read, service } = await startService({ graphs, stored: first.stored });
  const expectSameJson = (actual) => expect(JSON.stringify(actual)).toBe(JSON.stringify(value));
  expectSameJson((await read(request)).args.value);
  await approve(request);
  await service.wait(id);
  expectSameJson(pay.effects[0].value);
  expectSameJson((await service.wait(id)).values.end.result);
});

test.each([
  [{ at: new Date() }, /args.at is a Date/],
  [{ n: Number.NaN }, /args.n is NaN/],
  [{ list: [1, undefined] }, /args.list.1 is undefined/],
  [{ id: 2 ** 53 + 2 }, /too large to be exact/],
  [{ text: "x".repeat(1024 * 1024) }, /larger than 1 MB/],
  [JSON.parse(`${'{"a":'.repeat(65)}1${"}".repeat(65)}`), /64 levels/],
  [{ cents: "5" }, /cents/],
])("invalid arguments are rejected by name and create no request (%#)", async (args, message) => {
  const { run, get } = await startService({ graphs: { graph: createSingleCallGraph(createEchoAction()) } });
  const thread = await run("graph", { args: { cents: 1, ...args } });
  expect(thread.status).toBe("failed");
  expect(thread.error.message).toMatch(message);
  expect((await get("audit", "/v1/requests")).body.items).toEqual([]);
});

test.for([
  { prefixItems: [{ type: "number" }], items: false },
  { items: [{ type: "number" }], additionalItems: false },
])("a JSON Schema's tuple is checked in either draft's syntax: %j", async (tuple) => {
  const action = createRecordingAction({ schema: { type: "object", properties: { at: { type: "array", ...tuple } } } });
  const { run } = await startService({ graphs: { desk: createSingleCallGraph(action) } });
  expect((await run("desk", { args: { at: [1] } })).request.args).toEqual({ at: [1] });
  expect((await run("desk", { args: { at: [1, 2] } })).error.code).toBe("invalid_arguments");
});

test.for(["resolve", "preview"])("calls that hang in %s do not block other threads", async (step) => {
  const resolvers = [];
  const slow = createRecordingAction({
    name: "slow",
    [step]: (args) => new Promise((resolve) => resolvers.push(() => resolve(args))),
  });
  const graphs = { slow: createSingleCallGraph(slow), quick: createSingleCallGraph(createRecordingAction()) };
  const { run, post } = await startService({ graphs, concurrency: 2 });
  for (let count = 0; count < 5; count++)
    await post("bot", "/v1/threads", { graph: "slow", input: { args: { cents: 1 } } });
  await expect.poll(() => resolvers.length).toBe(5);
  expect((await run("quick", { args: { cents: 1 } })).status).toBe("waiting");
  for (const resolve of resolvers) resolve();
});
