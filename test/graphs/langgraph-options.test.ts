// One row for each LangGraph option around a gated call that the policy allows. Effects are counted in `execute`.
import { setTimeout as sleep } from "node:timers/promises";
import { RunnableLambda, RunnableParallel } from "@langchain/core/runnables";
import { tool } from "@langchain/core/tools";
import {
  Annotation,
  Command,
  entrypoint,
  InMemoryStore,
  MemorySaver,
  Send,
  START,
  StateGraph,
  task,
} from "@langchain/langgraph";
import { InMemoryCache } from "@langchain/langgraph-checkpoint";
import { allow, gated, gatedTools } from "countersign";
import {
  createAgent,
  createMiddleware,
  modelFallbackMiddleware,
  modelRetryMiddleware,
  toolRetryMiddleware,
} from "langchain";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { z } from "zod";
import { createScriptedModel, createUserInput } from "../support/model.js";
import { createRecordingAction, startService } from "../support/service.js";

let onExecute: () => unknown;
let hasThrown: boolean;
const pay = createRecordingAction({ name: "pay", execute: () => onExecute() });
beforeEach(() => {
  pay.effects.length = 0;
  hasThrown = false;
  onExecute = () => "paid";
});

function throwOnce() {
  if (hasThrown) return {};
  hasThrown = true;
  throw new Error("Transient error");
}

const State = Annotation.Root({ messages: Annotation });
const RETRY = { initialInterval: 1, jitter: false, logWarning: false };
const RESTART = () => new Command({ goto: "node" });
const createPayNode = (update?) => gated(pay, { args: () => ({ cents: 1 }), update });
const createBuilder = (node, options = {}) =>
  new StateGraph(State).addNode("node", node, options).addEdge(START, "node");
const createGraph = (node = createPayNode(), options = {}, compileOptions = {}) =>
  createBuilder(node, options).compile({ cache: new InMemoryCache(), ...compileOptions });
const createWithDefaults = (defaults, node = createPayNode(), options = {}) =>
  createBuilder(node, options).setNodeDefaults(defaults).compile({ cache: new InMemoryCache() });
const createPayThenThrow = (options = {}) =>
  createBuilder(createPayNode()).addNode("ship", throwOnce, options).addEdge("node", "ship").compile();
const wrapInFunction = (runnable) => (state) => runnable.invoke(state);
const callPay = () => createPayNode().invoke({});
const createPayAgent = (options = {}) =>
  createAgent({
    model: createScriptedModel([[{ name: "pay", args: { cents: 1 } }]]),
    tools: gatedTools([pay]),
    ...options,
  });
const createDelegatingAgent = (middleware) => {
  const delegate = tool(wrapInFunction(createPayThenThrow()), { name: "delegate", schema: z.object({}) });
  const model = createScriptedModel([[{ name: "delegate", args: {} }]]);
  return createAgent({ model, tools: gatedTools([delegate], { delegate: "passthrough" }), middleware });
};
const THROW_AFTER_TOOL = createMiddleware({
  name: "throwAfterTool",
  async wrapToolCall(request, handler) {
    const result = await handler(request);
    throwOnce();
    return result;
  },
});

/** Invokes a subgraph with a signal that aborts while `execute` runs, and invokes it again on failure. */
async function abortAndRepeat(state) {
  const controller = new AbortController();
  onExecute = () => controller.abort() ?? sleep(20);
  return createGraph()
    .invoke(state, { signal: controller.signal })
    .catch(() => createGraph().invoke(state));
}

const REFUSED_AT_START_UP = {
  "timeout on a node": createGraph(undefined, { timeout: 300, errorHandler: RESTART }),
  "timeout as idleTimeout": createGraph(undefined, { timeout: { idleTimeout: 300 } }),
  "timeout by setNodeDefaults": createWithDefaults({ timeout: 300 }),
  "timeout on an enclosing node": createGraph(createGraph(createGraph()), { timeout: 300 }),
  "timeout on an agent's node": createGraph(createPayAgent().graph, { timeout: 300 }),
  "timeout by withConfig": createGraph(createPayNode().withConfig({ timeout: 300 })),
  "stepTimeout on the graph": Object.assign(createGraph(), { stepTimeout: 300 }),
  "cachePolicy on a node": createGraph(undefined, { cachePolicy: { ttl: 60 } }),
  "cachePolicy by setNodeDefaults": createWithDefaults({ cachePolicy: true }),
  "cachePolicy on an enclosing node": createGraph(createGraph(), { cachePolicy: true }),
  "cachePolicy around a RunnableParallel": createGraph(RunnableParallel.from({ messages: createPayNode() }), {
    cachePolicy: true,
  }),
  "withRetry on a node": createGraph(createPayNode().withRetry()),
  "withFallbacks on a node": createGraph(createPayNode().withFallbacks([RunnableLambda.from(() => ({}))])),
};

const REFUSED_AT_RUN_TIME = {
  "timeout on a plain function": createGraph(callPay, { timeout: 5000, errorHandler: RESTART }),
  "timeout around a hidden subgraph": createGraph(wrapInFunction(createGraph()), { timeout: 5000 }),
  "timeout in a hidden subgraph": createGraph(wrapInFunction(createGraph(undefined, { timeout: 5000 }))),
  "timeout on a Send": new StateGraph(State)
    .addNode("node", createPayNode())
    .addConditionalEdges(START, () => new Send("node", {}, { timeout: 5000 }))
    .compile(),
  "timeout on an entrypoint": entrypoint({ name: "main", timeout: 5000 }, () => task("pay", callPay)()),
  "timeout on a task": entrypoint("main", () => task({ name: "pay", timeout: 5000 }, callPay)()),
  "stepTimeout in a hidden subgraph": createGraph(wrapInFunction(Object.assign(createGraph(), { stepTimeout: 5000 }))),
  "cachePolicy on a plain function": createGraph(callPay, { cachePolicy: true }),
  "cachePolicy on a task": entrypoint({ name: "main", cache: new InMemoryCache() }, () =>
    task({ name: "pay", cachePolicy: {} }, callPay)(),
  ),
  "withRetry on a lambda": createGraph(RunnableLambda.from(callPay).withRetry({ stopAfterAttempt: 1 })),
  "withFallbacks on a streamed lambda": createGraph(async () => {
    const runnable = RunnableLambda.from(callPay).withFallbacks([RunnableLambda.from(() => ({}))]);
    return (await Array.fromAsync(await runnable.stream({}))).at(-1);
  }),
  "withFallbacks on a lambda": createGraph(
    RunnableLambda.from(callPay).withFallbacks([RunnableLambda.from(() => ({}))]),
  ),
};

const NOT_RECOVERED = {
  "errorHandler on a node": createGraph(createPayNode(throwOnce), { errorHandler: RESTART }),
  "errorHandler by setNodeDefaults": createWithDefaults({ errorHandler: RESTART }, createPayNode(throwOnce)),
  "errorHandler on an enclosing node": createGraph(createPayThenThrow(), { errorHandler: RESTART }),
  "retryPolicy on an enclosing node": createGraph(createPayThenThrow(), { retryPolicy: RETRY }),
  "retryPolicy around a task": createGraph(() => task("pay", callPay)().then(throwOnce), { retryPolicy: RETRY }),
  "signal on a subgraph": createGraph(abortAndRepeat),
  "tool that throws after its subagent's call": createDelegatingAgent([]),
  "tool under toolRetryMiddleware": createDelegatingAgent([toolRetryMiddleware({ initialDelayMs: 1 })]),
};

const SUPPORTED = {
  "retryPolicy on a node": createGraph(createPayNode(throwOnce), { retryPolicy: RETRY }),
  "retryPolicy by setNodeDefaults": createWithDefaults({ retryPolicy: RETRY }, createPayNode(throwOnce)),
  "retryPolicy on a later node": createGraph(createPayThenThrow({ retryPolicy: RETRY })),
  "retry on a task": entrypoint("main", () => task({ name: "pay", retry: RETRY }, () => callPay().then(throwOnce))()),
  "errorHandler before the call": createGraph(() => throwOnce() && callPay(), { errorHandler: RESTART }),
  "errorHandler on a later node": createGraph(createPayThenThrow({ errorHandler: () => ({}) })),
  "timeout and cachePolicy on another node": createBuilder(createPayNode())
    .addNode("other", () => ({}), { timeout: 5000, cachePolicy: true })
    .addEdge(START, "other")
    .compile({ cache: new InMemoryCache() }),
  "cachePolicy: false under setNodeDefaults": createWithDefaults({ cachePolicy: true }, undefined, {
    cachePolicy: false,
  }),
  defer: createGraph(undefined, { defer: true }),
  "input, ends and metadata": createGraph(undefined, { input: State, ends: [], metadata: { team: "payments" } }),
  tracePolicy: createGraph(undefined, { tracePolicy: { processInputs: () => ({}) } }),
  subgraphs: createGraph(wrapInFunction(createGraph()), { subgraphs: [createGraph()] }),
  "store, name, description and transformers": createGraph(
    undefined,
    {},
    { store: new InMemoryStore(), name: "named", description: "Pays", transformers: [] },
  ),
  "a subgraph's checkpointer": createGraph(createGraph(undefined, {}, { checkpointer: new MemorySaver() })),
  "a subgraph's checkpointer: true": createGraph(createGraph(undefined, {}, { checkpointer: true })),
  maxConcurrency: createGraph().withConfig({ maxConcurrency: 1 }),
  "entrypoint's store and cache": entrypoint(
    { name: "main", store: new InMemoryStore(), cache: new InMemoryCache() },
    () => task("pay", callPay)(),
  ),
  "createAgent's version, signal, name and store": createPayAgent({
    version: "v1",
    signal: new AbortController().signal,
    name: "payer",
    store: new InMemoryStore(),
  }),
  toolRetryMiddleware: createPayAgent({ middleware: [toolRetryMiddleware({ initialDelayMs: 1 }), THROW_AFTER_TOOL] }),
  "modelRetryMiddleware and modelFallbackMiddleware": createPayAgent({
    middleware: [modelRetryMiddleware(), modelFallbackMiddleware(createScriptedModel([]))],
  }),
};

const BREAKPOINTS = {
  interruptBefore: createGraph(undefined, {}, { interruptBefore: ["node"] }),
  interruptAfter: createBuilder(createPayNode())
    .addNode("ship", () => ({}))
    .addEdge("node", "ship")
    .compile({ interruptAfter: ["node"] }),
};

const toGraphName = (title) => title.replace(/\W+/g, "_");
const getOptionName = (title) => title.split(" ")[0];
let app: Awaited<ReturnType<typeof startService>>;
const runGraph = (title) => app.run(toGraphName(title), createUserInput("Pay"));

beforeAll(async () => {
  const rows = Object.entries({ ...REFUSED_AT_RUN_TIME, ...NOT_RECOVERED, ...SUPPORTED, ...BREAKPOINTS });
  const graphs = Object.fromEntries(rows.map(([title, graph]) => [toGraphName(title), graph]));
  app = await startService({ keep: true, graphs, internalActions: [pay], policy: () => allow() });
});
afterAll(() => app.service.close());

const expectRefusal = (title) => ({
  code: "unsupported_option",
  message: expect.stringMatching(new RegExp(`^\`${getOptionName(title)}\` .* action pay`)),
});

test.each(Object.keys(REFUSED_AT_START_UP))("%s is refused at start-up", async (title) => {
  await expect(startService({ graphs: { graph: REFUSED_AT_START_UP[title] } })).rejects.toMatchObject(
    expectRefusal(title),
  );
});

test.each(Object.keys(REFUSED_AT_RUN_TIME))("%s fails the thread before the call", async (title) => {
  expect(await runGraph(title)).toMatchObject({ status: "failed", error: expectRefusal(title) });
  expect(pay.effects).toHaveLength(0);
});

test.each(Object.keys(NOT_RECOVERED))("%s fails the thread, whose retry does not repeat the call", async (title) => {
  const thread = await runGraph(title);
  expect(pay.effects).toHaveLength(1);
  expect(thread).toMatchObject({ status: "failed", error: { code: "failure_after_effect" } });
  expect(thread.error.message).toContain(getOptionName(title));
  await app.post("bot", `/v1/threads/${thread.id}/retry`);
  expect((await app.service.wait(thread.id)).status).toBe("done");
  expect(pay.effects).toHaveLength(1);
});

test.each(Object.keys(SUPPORTED))("%s has one effect", async (title) => {
  expect(await runGraph(title)).toMatchObject({ status: "done" });
  expect(pay.effects).toHaveLength(1);
});

test.each(Object.keys(BREAKPOINTS))("%s has one effect", async (title) => {
  const { id, interrupts } = await runGraph(title);
  await app.service.resume(id, { interruptId: interrupts[0].id, value: null }, { as: app.people.bot });
  expect((await app.service.wait(id)).status).toBe("done");
  expect(pay.effects).toHaveLength(1);
});
