import { createRequire } from "node:module";
import { RunnableLambda } from "@langchain/core/runnables";
import { tool } from "@langchain/core/tools";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { deny, gatedTools } from "countersign";
import { createDeepAgent } from "deepagents";
import { createAgent, createMiddleware, humanInTheLoopMiddleware } from "langchain";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { z } from "zod";
import { GATES_ALL_TOOLS } from "../../nodes/execution/guard.js";
import { hasObservers } from "../../nodes/execution/langgraph/config.js";
import { startKit } from "../support/kit.js";
import { createScriptedModel, createUserInput } from "../support/model.js";
import { startService } from "../support/service.js";

let effectCount = 0;
beforeEach(() => {
  effectCount = 0;
});

const schema = z.object({});
const recordEffect = () => `effect ${++effectCount}`;
const createTool = (name = "wire", execute = recordEffect) => tool(execute, { name, schema });
const createModel = (name = "wire", args = {}) => createScriptedModel([[{ name, args }]]);
const createWireAgent = (options = {}) => createAgent({ model: createModel(), tools: [createTool()], ...options });
const wrapInGraph = (node) => new StateGraph(MessagesAnnotation).addNode("node", node).addEdge(START, "node").compile();
const hideInFunction = (agent, config?) => wrapInGraph((state) => agent.invoke(state, config));
const createHandWrittenAgent = (invokeTool) =>
  new StateGraph(MessagesAnnotation)
    .addNode("model", async ({ messages }) => ({ messages: [await createModel().invoke(messages)] }))
    .addNode("tools", async ({ messages }) => void (await invokeTool(messages.at(-1).tool_calls[0]).catch(() => {})))
    .addEdge(START, "model")
    .addEdge("model", "tools")
    .compile();
const wrapInToolNode = (wire) =>
  new StateGraph(MessagesAnnotation)
    .addNode("model", async ({ messages }) => ({ messages: [await createModel().invoke(messages)] }))
    .addNode("tools", new ToolNode([wire]))
    .addEdge(START, "model")
    .addEdge("model", "tools")
    .compile();
const createDelegatingAgent = (subagent) =>
  createDeepAgent({
    model: createModel("task", { subagent_type: "payer", description: "Pay" }),
    subagents: [{ name: "payer", description: "Pays", systemPrompt: "Pay", model: createModel(), ...subagent }],
  });
const createOuterAgent = (execute, setting) =>
  createAgent({ model: createModel("outer"), tools: gatedTools([createTool("outer", execute)], { outer: setting }) });

const DEEP_AGENT_TOOLS = [/^(ls|glob|grep|task|execute|delete|write_todos)$/, /_file$/];
const UNGATED_ERROR = { code: "ungated_tool", message: expect.stringMatching(/wire.*gatedTools.*ungatedTools/) };
const MIDDLEWARE_ERROR = {
  code: "unsupported_option",
  message: expect.stringMatching(/humanInTheLoopMiddleware or interruptOn.*gatedTools/),
};

describe("start-up", () => {
  test.each([
    ["an agent's own tool", () => createWireAgent()],
    [
      "a middleware's tool",
      () => createWireAgent({ tools: [], middleware: [createMiddleware({ name: "extra", tools: [createTool()] })] }),
    ],
    ["a ToolNode two subgraphs deep", () => wrapInGraph(wrapInGraph(new ToolNode([createTool()])))],
    ["a ToolNode with fallbacks", () => wrapInGraph(new ToolNode([]).withFallbacks([new ToolNode([createTool()])]))],
    ["a deep agent's tool", () => createDeepAgent({ model: createModel(), tools: [createTool()] })],
  ])("refuses %s", async (_, createGraph) => {
    await expect(startService({ graphs: { agent: createGraph() } })).rejects.toMatchObject(UNGATED_ERROR);
  });

  test("refuses an ungated tool of an agent in internalActions", async () => {
    const agent = createWireAgent({ tools: [createTool(), ...gatedTools([createTool("other")])] });
    await expect(startService({ internalActions: [agent] })).rejects.toMatchObject(UNGATED_ERROR);
  });

  test.each([
    ["batched", () => createWireAgent({ middleware: [humanInTheLoopMiddleware({ interruptOn: { wire: true } })] })],
    ["per call", () => createWireAgent({ middleware: [humanInTheLoopMiddleware({ interruptMode: "per_call" })] })],
    ["renamed", () => createWireAgent({ middleware: [{ ...humanInTheLoopMiddleware({}), name: "review" }] })],
    ["by interruptOn", () => createDeepAgent({ model: createModel(), interruptOn: { write_file: true } })],
  ])("refuses humanInTheLoopMiddleware, %s", async (_, createGraph) => {
    const starting = startService({ graphs: { agent: createGraph() }, ungatedTools: [/./] });
    await expect(starting).rejects.toMatchObject(MIDDLEWARE_ERROR);
  });

  test.each([["wire"], [[""]], [[7]]])("refuses ungatedTools: %j", async (ungatedTools) => {
    await expect(startService({ ungatedTools })).rejects.toThrow(/ungatedTools/);
  });
});

const SUPPLY_TOOL = createMiddleware({
  name: "dynamic",
  wrapToolCall: (request, handler) => handler({ ...request, tool: createTool() }),
});

function createCommonJsGraph() {
  const require = createRequire(import.meta.url);
  const commonJs = { ...require("@langchain/langgraph"), ...require("@langchain/core/tools") };
  const wire = commonJs.tool(recordEffect, { name: "wire", schema });
  return new commonJs.StateGraph(commonJs.MessagesAnnotation)
    .addNode("tools", async () => void (await wire.invoke({ type: "tool_call", id: "1", name: "wire", args: {} })))
    .addEdge(START, "tools")
    .compile();
}

/** Graphs in which a model calls `wire` where start-up cannot see it. */
const HIDDEN_CALLS = {
  plainFunction: hideInFunction(createWireAgent()),
  ownCallbacks: hideInFunction(createWireAgent(), { callbacks: [] }),
  ownConfigurable: hideInFunction(createWireAgent(), { configurable: { thread_id: "other" } }),
  asTool: hideInFunction(
    createWireAgent({ tools: [RunnableLambda.from(recordEffect).asTool({ name: "wire", schema })] }),
  ),
  ownInvoke: hideInFunction(wrapInToolNode({ name: "wire", invoke: async () => recordEffect() })),
  dynamicTool: createWireAgent({ tools: [], middleware: [SUPPLY_TOOL] }),
  deepSubagent: createDelegatingAgent({ tools: [createTool()] }),
  behindPassthrough: createOuterAgent(
    async () => (await createWireAgent().invoke(createUserInput("Go"))) && "ok",
    "passthrough",
  ),
  insideAction: createOuterAgent(async () => (await createWireAgent().invoke(createUserInput("Go"))) && "ok", "read"),
  handWrittenCall: createHandWrittenAgent((call) => createTool().invoke({ ...call, type: "tool_call" })),
  handWrittenArguments: createHandWrittenAgent((call) => createTool().invoke(call.args)),
  falseGatingMiddleware: createWireAgent({ middleware: [{ name: "gate", [GATES_ALL_TOOLS]: true }] }),
  commonJs: createCommonJsGraph(),
};

const AUTHOR_CALLS = {
  fromNode: wrapInGraph(async () => void (await createTool().invoke({}))),
  fromPassthrough: createOuterAgent((_, config) => createTool().invoke({}, config), "passthrough"),
  fromGatedTool: createOuterAgent(
    async (_, config) =>
      (await createTool().invoke({ type: "tool_call", id: "1", name: "wire", args: {} }, config)).text,
    "read",
  ),
};

const HIDDEN_MIDDLEWARE = {
  middlewareInFunction: hideInFunction(
    createWireAgent({ middleware: [humanInTheLoopMiddleware({ interruptOn: { wire: true } })] }),
  ),
  subagentInterruptOn: createDelegatingAgent({ tools: [createTool()], interruptOn: { wire: true } }),
};

describe("run time", () => {
  let strict: Awaited<ReturnType<typeof startService>>;
  let permissive: typeof strict;
  beforeAll(async () => {
    const { fromGatedTool, ...otherAuthorCalls } = AUTHOR_CALLS;
    const callbackProbe = wrapInGraph((_, config) => createUserInput(`observed: ${hasObservers(config)}`));
    const policy = ({ tier }) => (tier === "read" ? undefined : deny("No"));
    [strict, permissive] = await Promise.all([
      startService({
        keep: true,
        policy,
        graphs: { ...HIDDEN_CALLS, ...otherAuthorCalls, callbackProbe },
        ungatedTools: DEEP_AGENT_TOOLS,
      }),
      startService({
        keep: true,
        policy,
        graphs: { ...HIDDEN_CALLS, ...HIDDEN_MIDDLEWARE },
        ungatedTools: [...DEEP_AGENT_TOOLS, /^wire$/g],
      }),
    ]);
  });
  afterAll(() => Promise.all([strict.service.close(), permissive.service.close()]));

  test.each(Object.keys(HIDDEN_CALLS))(
    "%s fails the thread before the tool runs, unless it is listed",
    async (name) => {
      expect(await strict.run(name, createUserInput("Go"))).toMatchObject({ status: "failed", error: UNGATED_ERROR });
      expect(effectCount).toBe(0);
      expect(await permissive.run(name, createUserInput("Go"))).toMatchObject({ status: "done" });
      expect(effectCount).toBe(1);
    },
  );

  test.each(Object.keys(AUTHOR_CALLS))("a call %s is not a model's call", async (name) => {
    const { run } = name === "fromGatedTool" ? await startService({ graphs: AUTHOR_CALLS }) : strict;
    expect(await run(name, createUserInput("Go"))).toMatchObject({ status: "done" });
    expect(effectCount).toBe(1);
  });

  test.each(Object.keys(HIDDEN_MIDDLEWARE))("%s fails the thread, which has no interrupt to answer", async (name) => {
    const thread = await permissive.run(name, createUserInput("Go"));
    expect(thread).toMatchObject({ status: "failed", error: MIDDLEWARE_ERROR, interrupts: [] });
    expect(effectCount).toBe(0);
  });

  test("the guard adds no callbacks, which would select the traced path", async () => {
    const thread = await strict.run("callbackProbe", createUserInput("Go"));
    expect(thread.values.messages.at(-1).content).toBe("observed: false");
  });

  test("an agent outside the service is unaffected", async () => {
    await createWireAgent().invoke(createUserInput("Go"));
    expect(effectCount).toBe(1);
  });
});

const kit = await startKit({ graphs: { agent: createWireAgent() }, ungatedTools: ["wire"] });

test("the testing kit accepts ungatedTools", async () => {
  const thread = await kit.service.invoke("agent", createUserInput("Go"), { as: { id: "agent", roles: ["agent"] } });
  expect([thread.status, effectCount]).toEqual(["done", 1]);
});
