import { Annotation, Send, START, StateGraph } from "@langchain/langgraph";
import { gated } from "countersign";
import { expect, test, vi } from "vitest";
import { advanceClock } from "../../../server/store/testing.js";
import { createRecordingAction, startService } from "../../support/service.js";

const State = Annotation.Root({ order: Annotation });
const charge = createRecordingAction();
const createChargeNode = () => gated(charge, { args: () => ({ cents: 1 }) });
const createSingleNodeGraph = (name, node) => new StateGraph(State).addNode(name, node).addEdge(START, name).compile();
const createPayment = (name) => createSingleNodeGraph(name, createChargeNode());
const hideBehindFunction = (graph) => (state) => graph.invoke(state);

const createJoin = (name, options?) =>
  new StateGraph(State)
    .addNode({ load: () => ({}), prepare: () => ({}), charge: createChargeNode() })
    .addNode(name, () => ({}), options)
    .addEdge(START, "load")
    .addEdge(START, "prepare")
    .addEdge("prepare", "charge")
    .addEdge(["load", "charge"], name)
    .compile();

const createSend = (name) =>
  new StateGraph(State)
    .addNode(name, createChargeNode())
    .addConditionalEdges(START, (state) => [new Send(name, state)])
    .compile();

const payments = {
  "a subgraph's node": createPayment,
  "a node three graphs deep": (name) => createSingleNodeGraph("a", createSingleNodeGraph("b", createPayment(name))),
  "a subgraph's join": createJoin,
  "a subgraph's deferred join": (name) => createJoin(name, { defer: true }),
  "the target of a subgraph's Send": createSend,
  "a node behind a plain function": (name) => hideBehindFunction(createPayment(name)),
  "a join behind a plain function": (name) => hideBehindFunction(createJoin(name)),
};

async function denyAfterRename(createGraph, { isFormat1 = false } = {}) {
  const start = (name, stored?) =>
    startService({ graphs: { desk: createGraph(name) }, internalActions: [charge], stored });
  const before = await start("original");
  const { id, request } = await before.run("desk", { order: "A7" });
  // Format 1 listed only the nodes of the root graph.
  const sql = "update {schema}.threads set needs = array(select n from unnest(needs) n where n !~ '^join |\\|')";
  if (isFormat1) await before.service.parts.db.query(sql);
  await before.service.close();

  const after = await start("renamed", before.stored);
  expect((await after.deny(request)).status).toBe(200);
  const { body } = await after.get("bot", `/v1/threads/${id}?wait=20`);
  expect(body).toMatchObject({ status: "stranded", reason: expect.stringContaining("original") });
  expect((await after.get("admin", "/v1/threads?status=stranded")).body.items).toMatchObject([{ id }]);
  await after.service.close();

  return async function rollBack() {
    const { service, get } = await start("original", before.stored);
    await advanceClock(service.parts.db, 60_000);
    await expect.poll(async () => (await get("bot", `/v1/threads/${id}`)).body.status).toBe("done");
  };
}

const createOrder = (payment, ship) =>
  new StateGraph(State).addNode({ payment, ship }).addEdge(START, "payment").addEdge("payment", "ship").compile();

test.each(Object.keys(payments))("renaming %s strands the thread until a rollback", async (kind) => {
  const ship = vi.fn(() => ({}));
  const rollBack = await denyAfterRename((name) => createOrder(payments[kind](name), ship));
  expect(ship).not.toHaveBeenCalled();
  if (!kind.startsWith("a node")) return;
  await rollBack();
  expect(ship).toHaveBeenCalledOnce();
});

test("renaming a join of the root graph strands the thread", () => denyAfterRename(createJoin).then(() => {}));

test.each([
  ["subgraph", (name) => createOrder(createPayment(name), () => ({}))],
  ["join", createJoin],
])("a thread paused in format 1 is stranded by a rename in its %s", async (_, createGraph) => {
  await denyAfterRename(createGraph, { isFormat1: true });
});

test("renaming a subgraph's node that the thread has passed strands nothing", async () => {
  const createGraph = (name) => {
    const payment = new StateGraph(State)
      .addNode({ [name]: createChargeNode(), capture: createChargeNode() })
      .addEdge(START, name)
      .addEdge(name, "capture");
    return createSingleNodeGraph("payment", payment.compile());
  };
  const before = await startService({ graphs: { desk: createGraph("original") } });
  const { id, request } = await before.run("desk", { order: "A7" });
  await before.approve(request);
  const [capture] = (await before.service.wait(id)).requests;
  await before.service.close();
  const after = await startService({ graphs: { desk: createGraph("renamed") }, stored: before.stored });
  await after.approve(capture);
  expect((await after.service.wait(id)).status).toBe("done");
});
