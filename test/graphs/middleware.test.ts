import { tool } from "@langchain/core/tools";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { gatedTools, NotExecuted } from "countersign";
import { approvalMiddleware } from "countersign/langchain";
import { createAgent, createMiddleware, toolRetryMiddleware } from "langchain";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { createScriptedModel, createUserInput } from "../support/model.js";
import { startService } from "../support/service.js";

const paymentSchema = z.object({ cents: z.int().positive(), currency: z.string().default("usd") });

function createRecordingTool(name, { schema = paymentSchema, run = () => `${name} done` } = {}) {
  const effects = [];
  const recordCall = (args) => {
    effects.push(args);
    return run();
  };
  return Object.assign(tool(recordCall, { name, description: `Runs ${name}.`, schema }), { effects });
}

const createModel = (...names) => createScriptedModel(names.map((name) => [{ name, args: { cents: 5 } }]));

/** Supplies a new instance of a tool for each call, as middleware that loads tools on demand does. */
const supplyTool = (createTool) =>
  createMiddleware({ name: "supply", wrapToolCall: (request, handler) => handler({ ...request, tool: createTool() }) });

const input = createUserInput("Pay.");
const editRequest = (server, request, args) =>
  server.post("ana", `/v1/requests/${request.id}/versions`, { version: request.version, args });
const waitForThread = (server, { id }) =>
  expect.poll(async () => (await server.get("bot", `/v1/threads/${id}`)).body.status).toBe("done");

test("gates the agent's tools and those of its middleware, by tier", async () => {
  const [search, pay] = [createRecordingTool("search"), createRecordingTool("pay")];
  const model = createModel("search", "missing", "pay");
  const middleware = [createMiddleware({ name: "payments", tools: [pay] }), approvalMiddleware({ search: "read" })];
  const server = await startService({ graphs: { agent: createAgent({ model, tools: [search], middleware }) } });
  const thread = await server.run("agent", input);
  expect(thread.request).toMatchObject({ action: "pay", status: "pending", context: { request: "Pay." } });
  expect([search.effects.length, pay.effects.length]).toEqual([1, 0]);
  await server.approve(thread.request);
  await waitForThread(server, thread);
  expect(pay.effects).toEqual([{ cents: 5, currency: "usd" }]);
  expect(model.results).toEqual(["search done", expect.stringContaining("missing is not a valid tool"), "pay done"]);
});

describe("a run-time tool", () => {
  test.each([
    ["approvalMiddleware", (createTool) => [supplyTool(createTool), approvalMiddleware()]],
    ["gatedTools", (createTool) => [supplyTool(() => gatedTools([createTool()])[0])]],
  ])("under %s is edited and executed on a replica that has never seen it", async (_, createMiddlewareList) => {
    const tools = [];
    const createTool = () => tools[tools.push(createRecordingTool("pay")) - 1];
    const createGraphs = () => ({
      agent: createAgent({ model: createModel("pay"), middleware: createMiddlewareList(createTool) }),
    });
    const first = await startService({ graphs: createGraphs() });
    const thread = await first.run("agent", input);
    await first.service.close();

    const second = await startService({ graphs: createGraphs(), stored: first.stored });
    const described = await second.get("ana", `/v1/requests/${thread.request.id}/action`);
    expect(described.body).toMatchObject({ description: "Runs pay.", schema: { required: ["cents"] } });
    expect((await editRequest(second, thread.request, { cents: -1, currency: "usd" })).status).toBe(400);
    const edited = await editRequest(second, thread.request, { cents: 3, currency: "usd" });
    await second.approve(edited.body);
    await waitForThread(second, thread);
    expect(tools.flatMap(({ effects }) => effects)).toEqual([{ cents: 3, currency: "usd" }]);
  });

  test("does not run with an edit that only its live schema refuses", async () => {
    const pay = createRecordingTool("pay", { schema: paymentSchema.refine(({ cents }) => cents !== 13, "unlucky") });
    const agent = createAgent({ model: createModel("pay"), middleware: [supplyTool(() => pay), approvalMiddleware()] });
    const server = await startService({ graphs: { agent } });
    const { request } = await server.run("agent", input);
    await server.approve((await editRequest(server, request, { cents: 13, currency: "usd" })).body);
    await server.until(request, { status: "cancelled", reason: expect.stringContaining("unlucky") });
    expect(pay.effects).toEqual([]);
  });

  test("keeps its settings for an edit and for reconciliation", async () => {
    const pay = createRecordingTool("pay", { run: () => Promise.reject(new Error("connection reset")) });
    const settings = {
      pay: { display: ({ cents }) => ({ title: `Pay ${cents}` }), reconcile: () => ({ outcome: "succeeded" }) },
    };
    const middleware = [supplyTool(() => pay), approvalMiddleware(settings)];
    const server = await startService({ graphs: { agent: createAgent({ model: createModel("pay"), middleware }) } });
    const { request } = await server.run("agent", input);
    const edited = await editRequest(server, request, { cents: 3, currency: "usd" });
    expect(edited.body.display).toEqual({ title: "Pay 3" });
    await server.approve(edited.body);
    await server.until(request, { outcome: "succeeded" });
    expect(pay.effects).toHaveLength(1);
  });
});

test("tools of two agents share a name, and each request uses its own", async () => {
  const small = createRecordingTool("pay", { schema: z.object({ cents: z.int().refine((cents) => cents < 10) }) });
  const large = createRecordingTool("pay");
  const createPayer = (pay) =>
    createAgent({ model: createModel("pay"), tools: [pay], middleware: [approvalMiddleware()] });
  const server = await startService({ graphs: { small: createPayer(small), large: createPayer(large) } });
  const [first, second] = [await server.run("small", input), await server.run("large", input)];
  expect((await editRequest(server, first.request, { cents: 50 })).status).toBe(400);
  await server.approve((await editRequest(server, second.request, { cents: 50, currency: "usd" })).body);
  await waitForThread(server, second);
  expect([small.effects, large.effects]).toEqual([[], [{ cents: 50, currency: "usd" }]]);
});

test("a subagent behind a passthrough tool needs no internalActions", async () => {
  const pay = createRecordingTool("pay");
  const subagent = createAgent({ model: createModel("pay"), tools: [pay], middleware: [approvalMiddleware()] });
  const delegate = createRecordingTool("delegate", {
    run: async () => (await subagent.invoke(input)).messages.at(-1).text,
  });
  const middleware = [approvalMiddleware({ delegate: "passthrough" })];
  const server = await startService({
    graphs: { agent: createAgent({ model: createModel("delegate"), tools: [delegate], middleware }) },
  });
  const thread = await server.run("agent", input);
  await server.approve(thread.request);
  await waitForThread(server, thread);
  expect(pay.effects).toHaveLength(1);
});

test("the model gets errors that had no effect, and any other error leaves the outcome unknown", async () => {
  const createFailingTool = (name, error) => createRecordingTool(name, { run: () => Promise.reject(error) });
  const tools = [
    createFailingTool("search", new Error("index offline")),
    createFailingTool("delegate", new Error("no such agent")),
    createFailingTool("reserve", new NotExecuted("sold out")),
    createFailingTool("pay", new Error("connection reset")),
  ];
  const model = createModel("search", "delegate", "reserve", "pay");
  const middleware = [approvalMiddleware({ search: "read", delegate: "passthrough" })];
  const server = await startService({
    graphs: { agent: createAgent({ model, tools, middleware }) },
    policy: () => ({ kind: "allow" }),
  });
  const { requests } = await server.run("agent", input);
  expect(requests).toMatchObject([{ action: "pay", outcome: "unknown" }]);
  expect(model.results).toEqual([
    expect.stringContaining("index offline"),
    "Error: no such agent\n Please fix your mistakes.",
    expect.stringContaining("sold out"),
  ]);
});

describe("start-up", () => {
  const startAgent = async (...middleware) => {
    const tools = [createRecordingTool("search")];
    return startService({ graphs: { agent: createAgent({ model: createModel(), tools, middleware }) } });
  };
  test.each([
    ["a later wrapToolCall", () => [approvalMiddleware(), toolRetryMiddleware()], /Put approvalMiddleware last/],
    ["an unknown name", () => [approvalMiddleware({ lookup: "read" })], /"lookup".*The tools are: search/],
    [
      "a typo, where tools can appear",
      () => [toolRetryMiddleware(), approvalMiddleware({ serach: "read" })],
      /"serach"/,
    ],
    ["an unknown option", () => [approvalMiddleware({ search: { teir: "read" } })], /teir/],
  ])("refuses %s", async (_, createMiddlewareList, expected) => {
    await expect(async () => startAgent(...createMiddlewareList())).rejects.toThrow(expected);
  });

  test("accepts a name in runtimeTools", async () => {
    const server = await startAgent(approvalMiddleware({ searchs: "read" }, { runtimeTools: ["searchs"] }));
    expect(await server.run("agent", input)).toMatchObject({ status: "done" });
  });
});

test.each([
  ["approvalMiddleware", (model, pay) => createAgent({ model, tools: [pay], middleware: [approvalMiddleware()] })],
  [
    "retry middleware",
    (model, pay) => createAgent({ model, tools: [pay], middleware: [toolRetryMiddleware(), approvalMiddleware()] }),
  ],
  ["gatedTools", (model, pay) => createAgent({ model, tools: gatedTools([pay]) })],
  [
    "a ToolNode",
    (model, pay) =>
      new StateGraph(MessagesAnnotation)
        .addNode("model", async ({ messages }) => ({ messages: await model.invoke(messages) }))
        .addNode("tools", new ToolNode(gatedTools([pay])))
        .addEdge(START, "model")
        .addEdge("model", "tools")
        .compile(),
  ],
])("a plain invoke rejects under %s", async (_, createGraph) => {
  const [model, pay] = [createModel("pay"), createRecordingTool("pay")];
  await expect(createGraph(model, pay).invoke(input)).rejects.toMatchObject({ code: "gate_outside_service" });
  expect([pay.effects.length, model.asked.length]).toEqual([0, 1]);
});
