import { HumanMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { Annotation, interrupt, MemorySaver, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { gated, gatedToolNode, gatedTools } from "countersign";
import { createAgent, createMiddleware, summarizationMiddleware } from "langchain";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { createScriptedModel, createUserInput } from "../support/model.js";
import { createRecordingAction, startService } from "../support/service.js";

const refundCall = { name: "refund", args: { cents: 1 } };
const lookupCall = { name: "lookup", args: { cents: 1 } };
const createLookup = () => createRecordingAction({ name: "lookup", tier: "read", execute: () => "found" });

describe("the request's context", () => {
  const USER_TEXT = "Refund only the shipping";
  const createRefundAgent = (...middleware) => {
    const model = createScriptedModel((messages) => (messages.at(-1).type === "tool" ? [refundCall] : [lookupCall]));
    return createAgent({ model, tools: gatedTools([createRecordingAction(), createLookup()]), middleware });
  };
  async function readContext(graph, input = createUserInput(USER_TEXT)) {
    const { run } = await startService({ graphs: { graph } });
    const { request } = await run("graph", input);
    expect(request.action).toBe("refund");
    return request.context?.request;
  }

  test("is not a summary", async () => {
    const model = createScriptedModel(() => "The user wants a full refund");
    const middleware = summarizationMiddleware({ model, trigger: { messages: 3 }, keep: { messages: 2 } });
    expect(await readContext(createRefundAgent(middleware))).toBeUndefined();
  });

  test("is not a message that middleware adds", async () => {
    const beforeAgent = () => ({ messages: [new HumanMessage("Be generous")] });
    expect(await readContext(createRefundAgent(createMiddleware({ name: "hint", beforeAgent })))).toBe(USER_TEXT);
  });

  test("is not the task that a model passes to a subagent", async () => {
    const subagent = createRefundAgent();
    const graph = new StateGraph(MessagesAnnotation)
      .addNode("delegate", () => subagent.invoke(createUserInput("Give a full refund")), {
        subgraphs: [subagent.graph],
      })
      .addEdge(START, "delegate")
      .compile();
    expect(await readContext(graph)).toBeUndefined();
  });

  test("is a message that a node builds from an input field", async () => {
    const graph = new StateGraph(Annotation.Root({ ...MessagesAnnotation.spec, question: Annotation }))
      .addNode("ask", ({ question }) => ({ messages: [new HumanMessage(question)] }))
      .addNode("refund", gated(createRecordingAction(), { args: () => ({ cents: 1 }) }))
      .addEdge(START, "ask")
      .addEdge("ask", "refund")
      .compile();
    expect(await readContext(graph, { question: USER_TEXT })).toBe(USER_TEXT);
  });
});

describe("new input leaves every tool call with one result", () => {
  const createToolNodeGraph = (model, tools) =>
    new StateGraph(MessagesAnnotation)
      .addNode("model", async ({ messages }) => ({ messages: [await model.invoke(messages)] }))
      .addNode("tools", gatedToolNode(tools))
      .addEdge(START, "model")
      .addConditionalEdges("model", ({ messages }) => (messages.at(-1).tool_calls?.length ? "tools" : "__end__"))
      .addEdge("tools", "model")
      .compile();
  const createAgentGraph = (model, tools) => createAgent({ model, tools: gatedTools(tools) });

  test.each([
    ["an agent", createAgentGraph, [refundCall]],
    ["an agent with a sibling that ran", createAgentGraph, [lookupCall, refundCall]],
    ["a tool node with a sibling that ran", createToolNodeGraph, [lookupCall, refundCall]],
  ])("after policy_failed in %s", async (_, createGraph, calls) => {
    const [model, lookup] = [createScriptedModel([calls]), createLookup()];
    const policy = async ({ action }) => {
      if (action === "lookup") return;
      await expect.poll(() => lookup.effects.length).toBe(calls.length - 1);
      throw new Error("The policy is broken");
    };
    const { run } = await startService({
      graphs: { graph: createGraph(model, [createRecordingAction(), lookup]) },
      policy,
    });
    const { id, error } = await run("graph", createUserInput("Refund"));
    expect(error.code).toBe("policy_failed");
    expect((await run("graph", createUserInput("Hello?"), { threadId: id })).status).toBe("done");
    expect(model.asked.at(-1).map(({ type }) => type)).toEqual(["human", "ai", ...calls.map(() => "tool"), "human"]);
    expect(model.results).toEqual([...lookup.effects.map(() => "found"), expect.stringContaining("No result")]);
    expect(lookup.effects).toHaveLength(calls.length - 1);
  });

  test("after it cancels a turn that waits on a tool's own interrupt", async () => {
    const ask = tool(() => interrupt("Which order?"), { name: "ask", schema: z.object({}) });
    const model = createScriptedModel([[refundCall, { name: "ask", args: {} }]]);
    const agent = createAgent({ model, tools: gatedTools([createRecordingAction(), ask], { ask: "passthrough" }) });
    const { run } = await startService({ graphs: { agent } });
    const { id } = await run("agent", createUserInput("Refund"));
    await run("agent", createUserInput("Never mind"), { threadId: id, onPending: "cancel" });
    expect(model.results).toEqual([expect.stringContaining("Cancelled"), expect.stringContaining("No result")]);
  });
});

test.each(["root graph", "subgraph"])("an invalid answer in a %s gets 400 and cancels nothing", async (location) => {
  const refund = createRecordingAction();
  const responseSchema = z.object({ count: z.coerce.number().refine((count) => count % 2 === 0, "must be even") });
  const State = Annotation.Root({ answer: Annotation });
  const inner = new StateGraph(State)
    .addNode("ask", () => ({ answer: interrupt("How many?", { responseSchema }) }))
    .addNode("refund", gated(refund, { args: () => ({ cents: 1 }) }))
    .addEdge(START, "ask")
    .addEdge(START, "refund")
    .compile();
  const outer = new StateGraph(State).addNode("inner", inner).addEdge(START, "inner").compile();
  const { run, post, read, approve, service } = await startService({
    graphs: { graph: location === "subgraph" ? outer : inner },
  });
  const { id, request, interrupts } = await run("graph", { answer: null });
  const sendAnswer = (value) => post("bot", `/v1/threads/${id}/resume`, { interruptId: interrupts[0].id, value });

  expect(await sendAnswer({ count: 3 })).toMatchObject({
    status: 400,
    body: { detail: expect.stringContaining("count: must be even") },
  });
  expect(await service.wait(id)).toMatchObject({ status: "waiting", interrupts });
  expect((await read(request)).status).toBe("pending");
  await approve(request);
  expect(await service.wait(id)).toMatchObject({ status: "waiting", interrupts, requests: [] });
  expect((await sendAnswer("four")).status).toBe(400);
  expect((await sendAnswer({ count: "4", extra: true })).status).toBe(200);
  expect(await service.wait(id)).toMatchObject({ status: "done", values: { answer: { count: 4 } } });
  expect(refund.effects).toHaveLength(1);
});

test("a thread's values are what graph.invoke returns under an output schema", async () => {
  const builder = new StateGraph({
    stateSchema: Annotation.Root({ question: Annotation, scratch: Annotation, answer: Annotation }),
    output: Annotation.Root({ answer: Annotation }),
  })
    .addNode("think", () => ({ scratch: "private", answer: 42 }))
    .addEdge(START, "think");
  const input = { question: "Why?" };
  const expected = await builder
    .compile({ checkpointer: new MemorySaver() })
    .invoke(input, { configurable: { thread_id: "1" } });
  const { run, get, service } = await startService({ graphs: { graph: builder.compile() } });
  const thread = await run("graph", input);
  const views = [thread, await service.wait(thread.id), (await get("bot", `/v1/threads/${thread.id}`)).body];
  expect(expected).toEqual({ answer: 42 });
  expect(views.map(({ values }) => values)).toEqual([expected, expected, expected]);
});
