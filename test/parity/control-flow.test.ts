import { AIMessage, ToolMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import {
  Command,
  entrypoint,
  getStore,
  InMemoryStore,
  interrupt,
  MessagesAnnotation,
  MessagesValue,
  Send,
  START,
  StateGraph,
  StateSchema,
  task,
  UntrackedValue,
} from "@langchain/langgraph";
import { createSupervisor } from "@langchain/langgraph-supervisor";
import { createHandoffTool, createSwarm } from "@langchain/langgraph-swarm";
import { allow, gatedTools } from "countersign";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { createScriptedModel } from "../support/model.js";
import { expectParity, INTEGRATIONS, runApproved, startProgram } from "./harness.js";
import { createToolProgram } from "./programs.js";

const createTool = (name, run) => tool(run, { name, description: name, schema: z.object({}) });
const createCalls = (...names) => names.map((name) => ({ name, args: {} }));
const createPayTool = (recordEffect) => createTool("pay", () => recordEffect("pay") ?? "Paid");
const toGraph = (agent) => agent.graph ?? agent;
/** Calls `names` once, whatever other agents have added to the history. */
const createCallingModel = (...names) =>
  createScriptedModel((messages) =>
    messages.some(({ name, type }) => type === "tool" && name === names[0]) ? "done" : createCalls(...names),
  );

const createHandoffProgram =
  (callNames, setting, createGoto = () => "next") =>
  ({ buildAgent, observeModel, recordEffect }) => {
    const handoff = createTool("handoff", (_, { state, toolCall }) => {
      const messages = [...state.messages, new ToolMessage({ tool_call_id: toolCall.id, content: "Transferred" })];
      return new Command({ graph: Command.PARENT, goto: createGoto(messages), update: { messages } });
    });
    const model = observeModel(createScriptedModel([createCalls(...callNames)]));
    const agent = buildAgent({ model, tools: [createPayTool(recordEffect), handoff] }, { handoff: setting });
    const graph = new StateGraph(MessagesAnnotation)
      .addNode("agent", toGraph(agent), { ends: ["next"] })
      .addNode("next", ({ messages }) => ({ messages: [new AIMessage(`Received ${messages.length}`)] }))
      .addEdge(START, "agent")
      .compile();
    return { graph };
  };

describe.each(Object.entries(INTEGRATIONS))("%s", (_, integration) => {
  test("a reviewed handoff", () => expectParity(createHandoffProgram(["handoff"], "send"), integration));

  test("a handoff with a Send", () => {
    const createGoto = (messages) => [new Send("next", { messages })];
    return expectParity(createHandoffProgram(["handoff"], "send", createGoto), integration);
  });

  test.each([
    [["pay", "handoff"], "passthrough", 1],
    [["handoff", "pay"], "passthrough", 1],
    [["handoff", "pay"], "read", 1],
    [["handoff", "pay"], "send", 2],
  ])("the calls %j, with a %s handoff, are reviewed before the handoff", (callNames, setting, requestCount) =>
    expectParity(createHandoffProgram(callNames, setting), integration, {
      requestCount,
      stream: setting === "passthrough",
    }),
  );

  test("a swarm", () =>
    expectParity(
      ({ buildAgent, observeModel, recordEffect }) => {
        const createMember = (name, callNames, tools) =>
          toGraph(buildAgent({ name, model: observeModel(createCallingModel(...callNames)), tools }));
        const agents = [
          createMember("desk", ["transfer_to_billing"], [createHandoffTool({ agentName: "billing" })]),
          createMember("billing", ["pay"], [createPayTool(recordEffect)]),
        ];
        const workflow = createSwarm({ agents, defaultActiveAgent: "desk" });
        workflow.nodes.desk.ends = ["billing"];
        return { graph: workflow.compile() };
      },
      integration,
      { requestCount: 2 },
    ));

  test("a supervisor", () =>
    expectParity(({ buildAgent, recordEffect }) => {
      const billing = toGraph(
        buildAgent({ name: "billing", model: createCallingModel("pay"), tools: [createPayTool(recordEffect)] }),
      );
      const graph = createSupervisor({
        agents: [billing],
        llm: createCallingModel("transfer_to_billing"),
        outputMode: "full_history",
      }).compile();
      return { graph, options: { ungatedTools: [/^transfer_to_/], internalActions: [billing] } };
    }, integration));

  test("a store", () => {
    const run = async ({ text }, { store }) => {
      await store.put(["notes"], "key", { text });
      return (await getStore().get(["notes"], "key")).value;
    };
    return expectParity(createToolProgram(run, { agentOptions: () => ({ store: new InMemoryStore() }) }), integration);
  });

  test("an UntrackedValue lasts across a call that the policy allows", async () => {
    const stateSchema = new StateSchema({
      messages: MessagesValue,
      session: new UntrackedValue(),
      seen: z.any().optional(),
    });
    const session = { send: () => {} };
    const program = ({ buildAgent, recordEffect }) => {
      const agent = buildAgent({ model: createCallingModel("pay"), tools: [createPayTool(recordEffect)] });
      const inner = new StateGraph(stateSchema)
        .addNode("agent", toGraph(agent))
        .addNode("sibling", () => ({ session, seen: false }))
        .addNode("read", (state) => ({ seen: state.session === session }))
        .addEdge(START, "agent")
        .addEdge(START, "sibling")
        .addEdge("agent", "read")
        .compile();
      const graph = new StateGraph(stateSchema)
        .addNode("open", () => ({ session }))
        .addNode("inner", async ({ messages }) => ({ seen: (await inner.invoke({ messages })).seen }))
        .addNode("read", (state) => ({ seen: [state.seen, state.session === session] }))
        .addEdge(START, "open")
        .addEdge("open", "inner")
        .addEdge("inner", "read")
        .compile();
      return { graph, options: { internalActions: [inner] } };
    };
    const app = await startProgram(program, integration.gated, { policy: () => allow() });
    expect((await app.run("graph", app.input)).values.seen).toEqual([true, true]);
    expect(app.recorder.read().effects).toEqual(["pay"]);
  });

  test("a reviewed tool's interrupt() shows its question, and continuing needs another approval", async () => {
    const run = () => `Sent in ${interrupt("Which colour?")} and ${interrupt({ ask: "size" })}`;
    let app = await startProgram(createToolProgram(run), integration.gated);
    let thread = await app.run("graph", app.input);
    for (const [index, [question, answer]] of [
      ["Which colour?", "red"],
      [{ ask: "size" }, "XL"],
    ].entries()) {
      const [request] = thread.requests;
      await app.approve(request);
      const { interrupts, requests } = await app.service.wait(thread.id);
      expect([interrupts, requests]).toMatchObject([[{ value: question }], []]);
      expect((await app.read(request)).outcome).toBe("partial");
      app = await app.restart();
      thread = await app.service.resume(
        thread.id,
        { interruptId: interrupts[0].id, value: answer },
        { as: app.people.bot },
      );
      expect(thread.requests[0].context.records[0].value.at(-1)).toEqual({ question, answer });
      expect(app.recorder.read().effects).toHaveLength(index + 1);
    }
    await app.approve(thread.requests[0]);
    expect((await app.service.wait(thread.id)).values.messages[2].content).toBe("Sent in red and XL");
    expect(app.recorder.read().effects).toHaveLength(3);
  });

  test("the model gets the text of an error that a person settled as failed", async () => {
    const run = () => Promise.reject(new Error("colour is not a property"));
    const app = await startProgram(createToolProgram(run, { setting: { timeout: 200 } }), integration.gated);
    const { id, request } = await app.run("graph", app.input);
    await app.approve(request);
    await app.until(request, { outcome: "unknown" });
    const settle = () =>
      app.post("ana", `/v1/requests/${request.id}/resolution`, { outcome: "failed", note: "Checked" });
    await expect.poll(async () => (await settle()).status).toBe(200);
    expect((await app.service.wait(id)).values.messages[2]).toMatchObject({
      status: "error",
      content: expect.stringContaining("colour is not a property"),
    });
  });
});

test("the functional API", () =>
  expectParity(
    ({ isGated, recordEffect }) => {
      const plainTool = createTool("pay", () => recordEffect("pay") ?? { at: new Date(0) });
      const [pay] = isGated ? gatedTools([plainTool]) : [plainTool];
      const callPay = task("callPay", (input) => pay.invoke(input));
      const graph = entrypoint("workflow", async () => {
        const message = await callPay({ type: "tool_call", id: "1", name: "pay", args: {} });
        return { content: message.content, year: (await pay.invoke({})).at.getUTCFullYear() };
      });
      return { graph, options: { internalActions: [pay] } };
    },
    INTEGRATIONS.gatedTools,
    { requestCount: 2, stream: false },
  ));

test.each([[[]], [createCalls("pay")]])("gatedToolNode answers an invalid tool call beside %j", async (calls) => {
  const invalidCall = { id: "invalid", name: "pay", args: "{", error: "Unexpected end of JSON input" };
  const { observed } = await runApproved(({ buildAgent, recordEffect }) => {
    const reply = new AIMessage({
      content: "",
      tool_calls: calls.map((call) => ({ ...call, id: "valid" })),
      invalid_tool_calls: [invalidCall],
    });
    const model = { invoke: (messages) => (messages.length > 1 ? new AIMessage("done") : reply) };
    return { graph: buildAgent({ model, tools: [createPayTool(recordEffect)] }) };
  }, INTEGRATIONS.gatedToolNode.gated);
  const results = observed.state.messages.filter(({ type }) => type === "tool");
  expect(results).toHaveLength(calls.length + 1);
  expect(results.at(-1)).toMatchObject({
    tool_call_id: "invalid",
    name: "pay",
    status: "error",
    content: expect.stringContaining(invalidCall.error),
  });
  expect(observed.effects).toHaveLength(calls.length);
});

test("a fork keeps the state of a subgraph with checkpointer: true", async () => {
  const program = ({ recordEffect }) => {
    const [pay] = gatedTools([createPayTool(recordEffect)]);
    const memory = new StateGraph(new StateSchema({ text: z.string(), history: z.string().default("") }))
      .addNode("remember", ({ text, history }) => ({ history: history + text }))
      .addNode("pay", async () => (await pay.invoke({})) && {})
      .addEdge(START, "remember")
      .addEdge("remember", "pay")
      .compile({ checkpointer: true });
    const graph = new StateGraph(new StateSchema({ text: z.string(), summary: z.string().optional() }))
      .addNode("memory", async ({ text }) => ({ summary: (await memory.invoke({ text })).history }))
      .addEdge(START, "memory")
      .compile();
    return { graph, options: { internalActions: [pay] } };
  };
  const { service, run, approve, post } = await startProgram(program, undefined);
  const finish = async (id) => {
    await approve((await service.wait(id)).requests[0], "ben");
    return (await service.wait(id)).values.summary;
  };
  const { id } = await run("graph", { text: "a" });
  await finish(id);
  await run("graph", { text: "b" }, { threadId: id });
  expect(await finish(id)).toBe("ab");
  await run("graph", { text: "c" }, { threadId: id });
  expect(await finish(id)).toBe("abc");
  const fork = await post("admin", `/v1/threads/${id}/fork`, { reason: "Try again" });
  expect(fork.status).toBe(201);
  expect(await finish(fork.body.id)).toBe("abc");
  await run("graph", { text: "d" }, { threadId: fork.body.id });
  expect(await finish(fork.body.id)).toBe("abcd");
});
