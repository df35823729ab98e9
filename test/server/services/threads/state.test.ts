import { AIMessage } from "@langchain/core/messages";
import { Annotation, Command, MemorySaver, START, StateGraph } from "@langchain/langgraph";
import { allow, gated, gatedTools, review } from "countersign";
import { createClient } from "countersign/client";
import { createAgent } from "langchain";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { z } from "zod";
import { createScriptedModel, createUserInput } from "../../../support/model.js";
import { createRecordingAction, startService } from "../../../support/service.js";

const pay = createRecordingAction({
  schema: z.object({ cents: z.int(), pin: z.string().optional() }),
  sensitive: ["pin"],
});
const State = Annotation.Root({
  cents: Annotation,
  pin: Annotation,
  log: Annotation({ reducer: (log, entry) => log.concat(entry), default: () => [] }),
});
const buildGraph = (node) =>
  new StateGraph(State)
    .addNode("draft", () => ({ log: "draft" }))
    .addNode("pay", node)
    .addEdge(START, "draft")
    .addEdge("draft", "pay");
const payNode = gated(pay, {
  args: ({ cents, pin }) => ({ cents, ...(pin && { pin }) }),
  update: (end) => ({ log: end.status }),
});
const plain = buildGraph(() => ({ log: "paid" }));
const model = createScriptedModel((messages) =>
  messages.at(-1).text === "Refund" ? [{ name: "refund", args: { cents: 500 } }] : "done",
);
const graphs = {
  desk: buildGraph(payNode).compile(),
  plain: plain.compile({ interruptBefore: ["pay"] }),
  nested: new StateGraph(State).addNode("inner", buildGraph(payNode).compile()).addEdge(START, "inner").compile(),
  agent: createAgent({ model, tools: gatedTools([pay]) }),
};

let kit;
let service;
let as;
beforeAll(async () => {
  const policy = ({ args }) => (args.cents < 100 ? allow() : review());
  kit = await startService({ keep: true, graphs, policy, mayInspect: ({ id }) => id === "audit" });
  ({ service } = kit);
  as = kit.people.bot;
});
afterAll(() => service.close());
beforeEach(() => void pay.effects.splice(0));

const listHistory = (id, filter = {}) =>
  service.parts.threadStates.getStateHistory({ user: as }, id, { limit: 50, ...filter });
const getId = ({ config }) => config.configurable.checkpoint_id;

test("getState and updateState at a breakpoint match stock LangGraph", async () => {
  const stock = plain.compile({ interruptBefore: ["pay"], checkpointer: new MemorySaver() });
  const config = { configurable: { thread_id: "stock" } };
  const summarize = ({ values, next, tasks, metadata }) => [values, next, tasks.map(({ name }) => name), metadata];
  const expectEqualStates = async () =>
    expect(summarize(await service.getState("stock", { as }))).toEqual(summarize(await stock.getState(config)));
  await stock.invoke({ cents: 1 }, config);
  await kit.run("plain", { cents: 1 }, { threadId: "stock" });
  await expectEqualStates();
  for (const log of ["first", "second"]) {
    await stock.updateState(config, { log }, "draft");
    const updated = await service.updateState("stock", { log }, { as, asNode: "draft" });
    expect((await service.getState("stock", { as })).config).toEqual(updated);
    await expectEqualStates();
  }
  await stock.invoke(null, config);
  expect((await kit.run("plain", null, { threadId: "stock" })).status).toBe("done");
  await expectEqualStates();
});

test("an update obeys onPending, is audited, and approves nothing", async () => {
  const { id, request } = await kit.run("desk", { cents: 500 });
  await expect(service.updateState(id, { cents: 5 }, { as })).rejects.toMatchObject({ code: "request_pending" });
  await service.updateState(id, { cents: 5 }, { as, onPending: "cancel", reason: "Typo" });
  expect((await kit.read(request)).status).toBe("cancelled");
  expect((await kit.approve(request)).status).toBe(409);
  expect((await kit.get("audit", `/v1/threads/${id}/events`)).body.items).toMatchObject([
    { type: "thread.state_updated", actor: "bot" },
  ]);
  // The policy alone would allow this amount.
  const next = await kit.run("desk", null, { threadId: id });
  expect([next.request.status, next.request.args, pay.effects]).toEqual(["pending", { cents: 5 }, []]);
  await kit.approve(next.request);
  expect((await service.wait(id)).values.log).toEqual(["draft", "approved"]);
  expect(pay.effects).toEqual([{ cents: 5 }]);
});

test("an update as the gated node skips the call", async () => {
  const { id } = await kit.run("desk", { cents: 500 });
  await service.updateState(id, { log: "approved" }, { as, asNode: "pay", onPending: "cancel" });
  expect([(await service.wait(id)).status, pay.effects]).toEqual(["done", []]);
});

test("a call that a branch reaches again is reviewed, and the next turn follows the policy", async () => {
  const { id } = await kit.run("desk", { cents: 5 });
  const original = await listHistory(id);
  const checkpointId = getId(original.find(({ next }) => next[0] === "pay"));
  const { request } = await kit.run("desk", null, { threadId: id, checkpointId });
  expect([request.status, pay.effects.length]).toEqual(["pending", 1]);
  await kit.deny(request);
  expect((await service.wait(id)).values.log).toEqual(["draft", "denied"]);
  expect((await service.getState(id, { as, checkpointId: getId(original[0]) })).values.log).toEqual([
    "draft",
    "approved",
  ]);

  const history = await listHistory(id);
  expect(history.map(({ metadata }) => metadata.step)).toEqual([4, 3, 2, 1, 0, -1]);
  expect(await listHistory(id, { metadata: { source: "fork" } })).toMatchObject([
    { parentConfig: { configurable: { checkpoint_id: checkpointId } } },
  ]);
  expect(await listHistory(id, { before: checkpointId })).toHaveLength(2);
  const next = await kit.run("desk", { cents: 6 }, { threadId: id, checkpointId: getId(history[0]) });
  expect([next.status, pay.effects.length]).toEqual(["done", 2]);
});

test("editing an agent's message replaces the turns that followed it", async () => {
  const { id } = await kit.run("agent", createUserInput("Hello"));
  const checkpointId = getId(await service.getState(id, { as }));
  const { request } = await kit.run("agent", createUserInput("Refund"), { threadId: id });
  const { values } = await kit.run("agent", createUserInput("Thanks"), {
    threadId: id,
    checkpointId,
    onPending: "cancel",
  });
  expect(values.messages.map(({ text }) => text)).toEqual(["Hello", "done", "Thanks", "done"]);
  expect((await kit.read(request)).status).toBe("cancelled");
});

test("an appended message gives a cancelled tool call its result, and an edited call is proposed again", async () => {
  const appended = await kit.run("agent", createUserInput("Refund"));
  await service.updateState(appended.id, createUserInput("Stop"), { as, onPending: "cancel" });
  await kit.run("agent", createUserInput("Hello"), { threadId: appended.id });
  expect(model.asked.at(-1).map(({ type }) => type)).toEqual(["human", "ai", "tool", "human", "human"]);

  const { id, values } = await kit.run("agent", createUserInput("Refund"));
  const [, { id: messageId, tool_calls }] = values.messages;
  const edited = new AIMessage({
    id: messageId,
    content: "",
    tool_calls: [{ ...tool_calls[0], args: { cents: 400 } }],
  });
  await service.updateState(id, { messages: [edited] }, { as, onPending: "cancel" });
  expect((await kit.run("agent", null, { threadId: id })).request.args).toEqual({ cents: 400 });
});

test("a subgraph's state is read, redacted and updated", async () => {
  const { id } = await kit.run("nested", { cents: 500, pin: "pin-8264" });
  const { state } = (await service.getState(id, { as, subgraphs: true })).tasks[0];
  expect(state).toMatchObject({ next: ["pay"], values: { log: ["draft"], pin: "pin-8264" } });
  const checkpointNs = state.config.configurable.checkpoint_ns;
  expect(await listHistory(id, { checkpointNs })).toHaveLength(3);
  for (const query of ["subgraphs=true", `checkpointNs=${checkpointNs}`]) {
    const text = JSON.stringify((await kit.get("audit", `/v1/threads/${id}/state?${query}`)).body);
    expect([text.includes('"cents":500'), text.includes("pin-8264")]).toEqual([true, false]);
  }
  await service.updateState(id, { cents: 300 }, { as, checkpointNs, onPending: "cancel" });
  await kit.approve((await kit.run("nested", null, { threadId: id })).request);
  expect((await service.wait(id)).values.log).toEqual(["draft", "approved"]);
  expect(pay.effects).toEqual([{ cents: 300, pin: "pin-8264" }]);
});

test("a refused read or update changes nothing", async () => {
  const { id, request } = await kit.run("desk", { cents: 500 });
  const path = `/v1/threads/${id}/state`;
  const update = (user, body) => kit.post(user, path, { values: { cents: 1 }, onPending: "cancel", ...body });
  expect((await kit.get("ana", path)).status).toBe(403);
  expect((await update("audit")).status).toBe(403);
  expect((await kit.get("bot", `${path}?checkpointId=none`)).body.code).toBe("unknown_checkpoint");
  expect((await update("bot", { checkpointId: "none" })).body.code).toBe("unknown_checkpoint");
  expect(await update("bot", { asNode: "drift" })).toMatchObject({
    status: 400,
    body: { detail: expect.stringContaining("drift") },
  });
  const command = new Command({ resume: true });
  await expect(service.updateState(id, command, { as, onPending: "cancel" })).rejects.toThrow(/Command/);
  expect((await kit.read(request)).status).toBe("pending");
});

test("the client reads and updates state", async () => {
  const { threads } = createClient({ url: (await service.listen({ port: 0 })).url, key: "bot" });
  const { id } = await kit.run("agent", createUserInput("Hello"));
  const config = await threads.updateState(id, { values: { messages: [{ role: "assistant", content: "Note" }] } });
  const state = await threads.getState(id, { subgraphs: true });
  expect(state).toMatchObject({ config, next: [], values: { messages: [{}, {}, { type: "ai", content: "Note" }] } });
});
