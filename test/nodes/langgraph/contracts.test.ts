// One test for each private key and method of LangGraph and LangChain that nodes/execution/langgraph relies on.
// They run stock graphs with no service, so a failure after an upgrade names the contract that changed.
import { setTimeout as sleep } from "node:timers/promises";
import { AIMessage, HumanMessage } from "@langchain/core/messages";
import { RunnableBranch, RunnableLambda, RunnableParallel } from "@langchain/core/runnables";
import { DynamicTool, tool } from "@langchain/core/tools";
import {
  Annotation,
  Command,
  END,
  entrypoint,
  interrupt,
  MemorySaver,
  MessagesAnnotation,
  Send,
  START,
  StateGraph,
  task,
} from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { createAgent, humanInTheLoopMiddleware, summarizationMiddleware } from "langchain";
import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { guardStorage } from "../../../nodes/execution/guard.js";
import {
  classifyTaskWrites,
  createCheckpointerConfig,
  createGateConfig,
  getTaskInput,
  getTaskLocation,
  hasObservers,
  mergeAmbientConfig,
  runDetached,
  runInsideAction,
  runWithOwnInterrupts,
  streamChunks,
} from "../../../nodes/execution/langgraph/config.js";
import { isNestedGraphResuming, takeStartingGraph } from "../../../nodes/execution/langgraph/graph-start.js";
import { listGraphTargets, listPendingTargets } from "../../../nodes/execution/langgraph/graph-targets.js";
import { installGuards } from "../../../nodes/execution/langgraph/install-guards.js";
import {
  attachSubgraph,
  getNodeTools,
  getPregel,
  isGeneratedMessage,
  isGraph,
  isHumanInTheLoopNode,
  isLastValueChannel,
  setStreamChannels,
  walkGraph,
} from "../../../nodes/execution/langgraph/structure.js";
import { decodeToolValue } from "../../../nodes/execution/langgraph/tool-value-codec.js";
import { callTool, sendToolCall } from "../../../nodes/execution/langgraph/tools.js";
import { createScriptedModel, createUserInput } from "../../support/model.js";

const State = Annotation.Root({ value: Annotation });
const INPUT = { value: 1 };
const doNothing = () => ({});
const throwError = () => Promise.reject(new Error("The node failed."));
const createGraph = (node, options = {}, name = "node") =>
  new StateGraph(State).addNode(name, node, options).addEdge(START, name).compile();
const createThreadConfig = (saver = new MemorySaver()) => ({ configurable: createCheckpointerConfig(saver, "thread") });
const createEchoTool = (name = "echo") => tool(({ text }) => text, { name, schema: z.object({ text: z.string() }) });

/** The config of a node that is run with `options`. */
async function captureConfig(options = {}) {
  const node = vi.fn(doNothing);
  await createGraph(node).invoke(INPUT, options);
  return node.mock.calls[0][1];
}

describe("config keys", () => {
  test("__pregel_checkpointer overrides the compiled checkpointer, in invoke and getState", async () => {
    const graph = Object.assign(createGraph(doNothing), { checkpointer: new MemorySaver() });
    const config = createThreadConfig();
    await graph.invoke(INPUT, config);
    expect((await graph.getState(config)).values).toEqual(INPUT);
    expect(Object.keys(graph.checkpointer.storage)).toEqual([]);
  });

  test("__pregel_task_id, checkpoint_ns and checkpoint_map identify a nested task, also on replay", async () => {
    const locations = [];
    const inner = createGraph((_, config) => interrupt(locations.push(getTaskLocation(config))));
    const [graph, config] = [createGraph(inner, {}, "outer"), createThreadConfig()];
    await graph.invoke(INPUT, config);
    await graph.invoke(null, config);
    const { tasks, config: head } = await graph.getState(config);
    const [first, replayed] = locations;
    expect(first).toMatchObject({ node: "outer", checkpointId: head.configurable.checkpoint_id });
    expect(first.tasks).toEqual([tasks[0].id, first.task]);
    expect(replayed).toEqual(first);
  });

  test("executionInfo.nodeAttempt counts retries", async () => {
    const attempts = [];
    const node = (_, config) => (attempts.push(getTaskLocation(config).attempt) < 2 ? throwError() : {});
    await createGraph(node, { retryPolicy: { initialInterval: 1, jitter: false, logWarning: false } }).invoke(INPUT);
    expect(attempts).toEqual([1, 2]);
  });

  test("__pregel_scratchpad holds the identical input object, and the ambient config has it", async () => {
    const graph = createGraph((state) => ({ value: getTaskInput(mergeAmbientConfig()) === state }));
    expect(await graph.invoke(INPUT)).toEqual({ value: true });
  });

  test("an empty __pregel_scratchpad hides the node's resume values", async () => {
    const graph = createGraph((_, config) => {
      expect(() => runWithOwnInterrupts(config, () => interrupt("inner"))).toThrow(/inner/);
      return { value: interrupt("outer") };
    });
    const config = createThreadConfig();
    await graph.invoke(INPUT, config);
    expect(await graph.invoke(new Command({ resume: "answer" }), config)).toEqual({ value: "answer" });
  });

  test("__pregel_read makes a graph with the gate's config propagate its interrupt", async () => {
    const inner = Object.assign(
      createGraph(() => interrupt("inner")),
      { checkpointer: false },
    );
    const graph = createGraph((_, config) => runDetached(() => inner.invoke(INPUT, createGateConfig(config, {}))));
    expect((await graph.invoke(INPUT, createThreadConfig())).__interrupt__).toMatchObject([{ value: "inner" }]);
  });

  test("__pregel_stream or callbacks are set only when a run is observed", async () => {
    expect(hasObservers(await captureConfig())).toBe(false);
    expect(hasObservers(await captureConfig({ subgraphs: true }))).toBe(true);
    expect(hasObservers(await captureConfig({ callbacks: [{ handleChainStart() {} }] }))).toBe(true);
  });

  test("__pregel_abort_signals has the caller's signal, and a composed one that a sibling's error aborts", async () => {
    const { signal } = new AbortController();
    const graph = new StateGraph(State)
      .addNode({ node: () => sleep(20, {}), throwError })
      .addEdge(START, "node")
      .addEdge(START, "throwError")
      .compile();
    const runLoop = vi.spyOn(graph, "_runLoop");
    await expect(graph.invoke(INPUT, { signal })).rejects.toThrow("The node failed.");
    const signals = runLoop.mock.calls[0][0].loop.config.configurable.__pregel_abort_signals;
    expect([signals.externalAbortSignal.aborted, signals.composedAbortSignal.aborted]).toEqual([false, true]);
  });

  test("without __pregel_abort_signals, a graph inside an action ignores its caller's signal", async () => {
    const controller = new AbortController();
    const config = await captureConfig({ signal: controller.signal });
    config.configurable.__pregel_abort_signals = { externalAbortSignal: AbortSignal.abort() };
    const inner = createGraph(() => ({ value: 2 }));
    expect(await runInsideAction(config, controller.signal, () => inner.invoke(INPUT))).toEqual({ value: 2 });
  });

  test("__pregel_resuming is set when a nested graph continues from its checkpoint", async () => {
    const flags = [];
    const graph = createGraph((_, config) => interrupt(flags.push(isNestedGraphResuming(config))));
    const config = createThreadConfig();
    await graph.invoke(INPUT, config);
    await graph.invoke(null, config);
    expect(flags).toEqual([false, true]);
  });

  test("runDetached hides the ambient config", async () => {
    const graph = createGraph(() => ({ value: runDetached(() => mergeAmbientConfig()) }));
    expect(await graph.invoke(INPUT)).toEqual({ value: {} });
  });
});

describe("channels", () => {
  test("__interrupt__, __error__ and a write under an interrupt id classify a task's writes", async () => {
    const saver = new MemorySaver();
    const putWrites = vi.spyOn(saver, "putWrites");
    const [graph, config] = [createGraph(() => interrupt("Continue?") && throwError()), createThreadConfig(saver)];
    const {
      __interrupt__: [{ id }],
    } = await graph.invoke(INPUT, config);
    await expect(graph.invoke(new Command({ resume: { [id]: true } }), config)).rejects.toThrow("The node failed.");
    const kinds = putWrites.mock.calls.map(([, writes, taskId]) => classifyTaskWrites(taskId, writes));
    expect(kinds).toEqual(["returned", "interrupted", "resumeSignal", "threw"]);
  });

  test("branch:to, join and __pregel_tasks name the pending targets", async () => {
    const graph = new StateGraph(State)
      .addNode({ first: doNothing, second: () => interrupt(null), sent: () => interrupt(null), last: doNothing })
      .addEdge(START, "first")
      .addConditionalEdges("first", () => ["second", new Send("sent", INPUT)])
      .addEdge(["first", "second"], "last")
      .compile();
    const saver = new MemorySaver();
    await graph.invoke(INPUT, createThreadConfig(saver));
    const { checkpoint } = await saver.getTuple(createThreadConfig(saver));
    const targets = listPendingTargets("", Object.entries(checkpoint.channel_values));
    expect(targets.map(({ name }) => name).sort()).toEqual(["first+second:last", "second", "sent"]);
    expect(listGraphTargets(graph)).toEqual(expect.arrayContaining(targets));
  });

  test("lc_graph_name identifies a channel without a reducer", () => {
    const graph = new StateGraph(Annotation.Root({ ...State.spec, ...MessagesAnnotation.spec }))
      .addEdge(START, END)
      .compile();
    expect(["value", "messages"].map((channel) => isLastValueChannel(graph, channel))).toEqual([true, false]);
  });

  test("streamChannels limits the values of getState", async () => {
    const graph = new StateGraph(Annotation.Root({ ...State.spec, hidden: Annotation })).addEdge(START, END).compile();
    const config = createThreadConfig();
    await setStreamChannels(graph, ["value"]).invoke({ ...INPUT, hidden: 2 }, config);
    expect((await graph.getState(config)).values).toEqual(INPUT);
  });
});

describe("methods", () => {
  const getContext = () => ({ value: guardStorage.getStore() });
  function invokeGuarded(graph, config?, run = {}) {
    installGuards(graph);
    return guardStorage.run({ run }, () => graph.invoke(INPUT, config));
  }

  test("_streamIterator yields the chunks of stream", async () => {
    const [graph, options] = [
      createGraph(() => ({ value: 2 })),
      { streamMode: ["values", "updates"], subgraphs: true },
    ];
    const expected = await Array.fromAsync(await graph.stream(INPUT, options));
    expect(await Array.fromAsync(streamChunks(graph, INPUT, options))).toEqual(expected);
  });

  test("_defaults provides the config with which each graph loads its checkpoint", async () => {
    const saver = new MemorySaver();
    const getTuple = vi.spyOn(saver, "getTuple");
    const inner = createGraph(doNothing);
    const graph = createGraph((state) => inner.invoke(state));
    await invokeGuarded(graph, createThreadConfig(saver));
    const [first, second] = getTuple.mock.calls.map(([config]) => takeStartingGraph(config));
    expect([first === graph, second === inner]).toEqual([true, true]);
  });

  test("_runLoop encloses the nodes of a graph with a stepTimeout", async () => {
    const { value } = await invokeGuarded(Object.assign(createGraph(getContext), { stepTimeout: 60_000 }));
    expect(value.unsupportedOption.name).toBe("stepTimeout");
  });

  test.for([
    [{ timeout: 60_000 }, { unsupportedOption: { name: "timeout" } }],
    [{ cachePolicy: { ttl: 1 } }, { unsupportedOption: { name: "cachePolicy" } }],
    [{ retryPolicy: {} }, { recoveryScopes: [expect.any(String)] }],
    [{ errorHandler: doNothing }, { recoveryScopes: [expect.any(String)] }],
  ])("_executeTasksWithRetry and getErrorHandlerNode expose a task's options: %o", async ([options, expected]) => {
    expect((await invokeGuarded(createGraph(getContext, options))).value).toMatchObject(expected);
  });

  test("acceptPush exposes the options of a functional task", async () => {
    const step = task({ name: "step", timeout: 60_000 }, getContext);
    const { value } = await invokeGuarded(entrypoint("flow", () => step()));
    expect(value.unsupportedOption).toEqual({ name: "timeout", owner: "node step" });
  });

  test("scheduleErrorHandler is called before an errorHandler runs", async () => {
    const steps = [];
    const run = new Proxy({}, { get: () => () => steps.push("guard") && [] });
    await invokeGuarded(createGraph(throwError, { errorHandler: () => void steps.push("handler") }), undefined, run);
    expect(steps).toEqual(["guard", "handler"]);
  });

  test("loop.isNested identifies a subgraph that has a signal", async () => {
    const inner = createGraph(getContext);
    const { value } = await invokeGuarded(
      createGraph(() => inner.invoke(INPUT, { signal: AbortSignal.timeout(60_000) })),
    );
    expect(value.recoveryScopes).toEqual([expect.stringMatching(/^[\da-f-]{36}\/graph$/)]);
  });

  test.for([
    ["withRetry", "invoke", (runnable) => runnable.withRetry().invoke(1)],
    ["withRetry", "batch", async (runnable) => (await runnable.withRetry().batch([1]))[0]],
    ["withFallbacks", "invoke", (runnable) => runnable.withFallbacks([]).invoke(1)],
    ["withFallbacks", "batch", async (runnable) => (await runnable.withFallbacks([]).batch([1]))[0]],
    [
      "withFallbacks",
      "stream",
      async (runnable) => (await Array.fromAsync(await runnable.withFallbacks([]).stream(1)))[0],
    ],
  ])("%s runs its runnable inside %s", async ([name, , invoke]) => {
    const { value } = await invokeGuarded(createGraph(() => invoke(RunnableLambda.from(getContext))));
    expect(value.unsupportedOption.name).toBe(name);
  });
});

describe("tools", () => {
  test("_call runs a tool without parsing its arguments", async () => {
    const double = tool(({ count }) => count, {
      name: "double",
      schema: z.object({ count: z.int().overwrite((count) => count * 2) }),
    });
    expect([await double.invoke({ count: 1 }), await callTool(double, { count: 1 }, {})]).toEqual([2, 1]);
    const upper = new DynamicTool({ name: "upper", description: "", func: async (text) => text.toUpperCase() });
    expect(await callTool(upper, "text", {})).toBe("TEXT");
  });

  test("lg_name identifies a serialized Command", () => {
    expect(decodeToolValue(JSON.parse(JSON.stringify(new Command({ goto: END }))))).toBeInstanceOf(Command);
  });

  test("lg_tool_call makes a ToolNode run one call of a message", async () => {
    const calls = ["first", "second"].map((text) => ({ id: text, name: "echo", args: { text } }));
    const { args } = sendToolCall("tools", { messages: [new AIMessage({ content: "", tool_calls: calls })] }, calls[1]);
    expect((await new ToolNode([createEchoTool()]).invoke(args)).messages).toMatchObject([{ content: "second" }]);
  });
});

describe("structure", () => {
  const createEchoAgent = (...middleware) =>
    createAgent({ model: createScriptedModel([]), tools: [createEchoTool()], middleware });
  const listValues = (graph) => [...walkGraph(graph)].map(({ value }) => value);
  const leaf = RunnableLambda.from(doNothing);
  const other = RunnableLambda.from(doNothing);

  test("lg_is_pregel identifies a graph, and an agent keeps its own in `graph`", () => {
    const agent = createEchoAgent();
    expect([createGraph(doNothing), agent, leaf].map(isGraph)).toEqual([true, true, false]);
    expect(getPregel(agent).nodes).toHaveProperty("tools");
  });

  test.for([
    ["bound", createGraph(leaf)],
    ["subgraphs", createGraph(doNothing, { subgraphs: [createGraph(leaf)] })],
    ["steps of a sequence", other.pipe(leaf)],
    ["steps of a map", RunnableParallel.from({ leaf })],
    ["runnable", leaf.withFallbacks([])],
    ["fallbacks", other.withFallbacks([leaf])],
    ["branches", RunnableBranch.from([[() => true, leaf], other])],
    ["default", RunnableBranch.from([[() => true, other], leaf])],
  ])("%s holds a child", ([, parent]) => {
    expect(listValues(parent)).toContain(leaf);
  });

  test.for([
    ["stepTimeout", Object.assign(createGraph(leaf), { stepTimeout: 1 })],
    ["timeout", createGraph(leaf, { timeout: 1 })],
    ["timeout", leaf.withConfig({ timeout: 1 })],
    ["cachePolicy", createGraph(leaf, { cachePolicy: { ttl: 1 } })],
    ["withRetry", leaf.withRetry()],
    ["withFallbacks", leaf.withFallbacks([])],
  ])("%s is visible without running the graph (%#)", ([name, parent]) => {
    expect(walkGraph(parent).find(({ value }) => value === leaf).unsupportedOption.name).toBe(name);
  });

  test("runTool and tools identify both kinds of ToolNode", () => {
    for (const graph of [createEchoAgent(), createGraph(new ToolNode([createEchoTool()]))]) {
      expect(listValues(graph).flatMap(getNodeTools)).toMatchObject([{ name: "echo" }]);
    }
  });

  test.for(["HumanInTheLoopMiddleware", "renamed"])("a node exposes its middleware, named %s", (name) => {
    const middleware = { ...humanInTheLoopMiddleware({ interruptOn: { echo: true } }), name };
    expect(listValues(createEchoAgent(middleware)).some(isHumanInTheLoopNode)).toBe(true);
    expect(listValues(createEchoAgent()).some(isHumanInTheLoopNode)).toBe(false);
  });

  test("steps makes LangGraph draw a subgraph", async () => {
    const inner = new StateGraph(State)
      .addSequence({ first: doNothing, second: doNothing })
      .addEdge(START, "first")
      .compile();
    const graph = createGraph(attachSubgraph(RunnableLambda.from(doNothing), inner));
    expect((await graph.getGraphAsync({ xray: true })).nodes).toHaveProperty("node:second");
  });

  test("lc_source marks a summary", async () => {
    const model = createScriptedModel(() => "Summary");
    const agent = createEchoAgent(summarizationMiddleware({ model, trigger: { messages: 3 }, keep: { messages: 1 } }));
    const history = [new HumanMessage("First"), new AIMessage("Reply"), ...createUserInput("Second").messages];
    const { messages } = await agent.invoke({ messages: history });
    expect(messages.filter(({ type }) => type === "human").map(isGeneratedMessage)).toEqual([true, false]);
  });
});
