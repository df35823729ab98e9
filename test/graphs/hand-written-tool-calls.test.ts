// Programs that dispatch a model's tool calls themselves, and pass only the arguments to the tool.
import { AIMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { Annotation, entrypoint, Send, START, StateGraph, task } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { z } from "zod";
import { startService } from "../support/service.js";

let effectCount = 0;
beforeEach(() => {
  effectCount = 0;
});

const schema = z.object({ cents: z.number(), userId: z.string().optional() });
const wire = tool(() => `effect ${++effectCount}`, { name: "wire", schema });
const createReply = () => new AIMessage({ content: "", tool_calls: [{ id: "1", name: "wire", args: { cents: 1 } }] });
const invokeWire = async (args) => void (await wire.invoke(args));
const State = Annotation.Root({ messages: Annotation, history: Annotation, reply: Annotation });
const createGraph = (update, toolNode, route = (_) => "tools") =>
  new StateGraph(State)
    .addNode("model", () => update)
    .addNode("tools", toolNode)
    .addEdge(START, "model")
    .addConditionalEdges("model", route, ["tools"])
    .compile();
const callTool = task("callTool", (call) => invokeWire(call.args));

const MODEL_CALLS = {
  functionalTask: entrypoint("agent", async () => ({ results: await callTool(createReply().tool_calls[0]) })),
  sentCall: createGraph(
    { reply: createReply() },
    (call) => invokeWire(call.args),
    ({ reply }) => new Send("tools", reply.tool_calls[0]),
  ),
  sentCallInField: createGraph(
    { reply: createReply() },
    ({ toolCall }) => invokeWire(toolCall.args),
    ({ reply }) => new Send("tools", { toolCall: reply.tool_calls[0] }),
  ),
  otherChannel: createGraph({ history: [createReply()] }, ({ history }) => invokeWire(history[0].tool_calls[0].args)),
  singleMessage: createGraph({ reply: createReply() }, ({ reply }) => invokeWire(reply.tool_calls[0].args)),
  injectedArgument: createGraph({ messages: [createReply()] }, ({ messages }) =>
    invokeWire({ ...messages[0].tool_calls[0].args, userId: "ana" }),
  ),
};

const AUTHOR_CALLS = {
  otherArguments: createGraph({ messages: [createReply()] }, () => invokeWire({ cents: 2 })),
  unrelatedState: createGraph({ messages: [{ tool_calls: 3 }], history: [null] }, () => invokeWire({ cents: 1 })),
};

let server;
beforeAll(async () => {
  server = await startService({ keep: true, graphs: { ...MODEL_CALLS, ...AUTHOR_CALLS } });
});
afterAll(() => server.service.close());

test.each(Object.keys(MODEL_CALLS))("%s fails the thread before the tool runs", async (name) => {
  expect(await server.run(name, {})).toMatchObject({ status: "failed", error: { code: "ungated_tool" } });
  expect(effectCount).toBe(0);
});

test.each(Object.keys(AUTHOR_CALLS))("%s is not a model's call", async (name) => {
  expect(await server.run(name, {})).toMatchObject({ status: "done" });
  expect(effectCount).toBe(1);
});

test("a provider's tool in a ToolNode needs no entry in ungatedTools", async () => {
  const agent = createGraph({ messages: [createReply()] }, new ToolNode([{ type: "web_search_preview" }, wire]));
  const { run } = await startService({ graphs: { agent }, ungatedTools: [/^wire$/] });
  expect(await run("agent", {})).toMatchObject({ status: "done" });
  expect(effectCount).toBe(1);
});
