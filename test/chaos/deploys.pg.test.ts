// A run is interrupted, and a different deployment continues it.
import { setTimeout as sleep } from "node:timers/promises";
import { START, StateGraph } from "@langchain/langgraph";
import { gated } from "countersign";
import pg from "pg";
import { expect, onTestFinished, test, vi } from "vitest";
import { generateSchemaName, postgresUrl } from "../support/database.js";
import { CallState, createRecordingAction, createSingleCallGraph, startService } from "../support/service.js";
import { WRITES } from "./crash-points.js";

const never = () => new Promise(() => {});
const input = { args: { cents: 1 } };

function createPooledDatabase() {
  const [database, schema] = [new pg.Pool({ connectionString: postgresUrl }), generateSchemaName()];
  onTestFinished(() => database.end());
  const thread = async () =>
    (await database.query(`select *, extract(epoch from due_at - now())::float as lease from ${schema}.threads`))
      .rows[0];
  const expireLease = () => database.query(`update ${schema}.threads set due_at = now() where due_at is not null`);
  return { stored: { database, schema }, thread, expireLease };
}

test("a thread whose next node a deploy renamed is stranded, and does not end with its call unmade", async () => {
  const { stored, thread, expireLease } = createPooledDatabase();
  const graph = (name) =>
    new StateGraph(CallState)
      .addNode(name, never)
      .addNode("call", gated(createRecordingAction(), { args: ({ args }) => args }))
      .addEdge(START, name)
      .addEdge(name, "call")
      .compile();
  const old = await startService({ stored, graphs: { desk: graph("think") } });
  const { id } = (await old.post("bot", "/v1/threads", { graph: "desk", input })).body;
  await expect.poll(async () => (await thread()).needs).toContain("node think of desk");
  await old.service.close({ timeout: 1 });
  await expireLease();
  const { get } = await startService({ stored, graphs: { desk: graph("draft") } });
  const { body } = await get("bot", `/v1/threads/${id}?wait=10`);
  expect(body).toMatchObject({ status: "stranded", reason: expect.stringContaining("think") });
});

test("a thread is stranded whose finished branch leads to a renamed node, however often its other branches pause", async () => {
  const { stored } = createPooledDatabase();
  const action = createRecordingAction();
  const call = () => gated(action, { args: ({ args }) => args });
  const graph = (name) =>
    new StateGraph(CallState)
      .addNode({ load: () => ({}), one: call(), two: call(), [name]: call() })
      .addConditionalEdges(START, () => ["load", "one", "two"])
      .addEdge("load", name)
      .compile();
  const old = await startService({ stored, graphs: { desk: graph("pay") } });
  const { id, requests } = await old.run("desk", input);
  await old.approve(requests[0]);
  await old.service.wait(id);
  await old.service.close();
  const { get, approve } = await startService({ stored, graphs: { desk: graph("transfer") } });
  await approve(requests[1]);
  const { body } = await get("bot", `/v1/threads/${id}?wait=10`);
  expect(body).toMatchObject({ status: "stranded", reason: expect.stringContaining("pay") });
});

test("a call is not repeated under a key that the code which first made it did not declare", async () => {
  const { stored, expireLease } = createPooledDatabase();
  const [before, after] = [
    createRecordingAction({ execute: never }),
    createRecordingAction({ idempotent: { window: "1h" } }),
  ];
  const old = await startService({ stored, graphs: { desk: createSingleCallGraph(before) } });
  const { request } = await old.run("desk", input);
  await old.approve(request);
  await expect.poll(() => before.effects).toHaveLength(1);
  await old.service.close({ timeout: 1 });
  await expireLease();
  const { until } = await startService({ stored, graphs: { desk: createSingleCallGraph(after) } });
  await until(request, { outcome: "unknown" });
  const followedUp = `select from ${stored.schema}.requests where due_at is null`;
  await expect.poll(async () => (await stored.database.query(followedUp)).rowCount).toBe(1);
  expect(after.effects).toEqual([]);
});

test("a thread that keeps losing its lease gets a longer one, so that a step which blocks its process can end", async () => {
  const { stored, thread } = createPooledDatabase();
  const step = vi.fn(never);
  const desk = new StateGraph(CallState).addNode("step", step).addEdge(START, "step").compile();
  const { post, service } = await startService({ stored, graphs: { desk } });
  await post("bot", "/v1/threads", { graph: "desk", input });
  // A replica keeps an expired lease of its own live run, so the fence moves too, as when another replica takes it.
  const loseLease = `update ${stored.schema}.threads set due_at = now(), fence = fence + 1`;
  for (let runCount = 1; runCount <= 4; runCount++) {
    await expect.poll(() => step.mock.calls.length).toBe(runCount);
    await stored.database.query(loseLease);
  }
  await expect.poll(async () => (await thread()).lease).toBeGreaterThan(15);
  await service.close({ timeout: 1 });
});

test("a failed write does not bring back a breakpoint that was already resumed", async () => {
  const { stored, thread } = createPooledDatabase();
  const desk = new StateGraph(CallState)
    .addNode("first", () => ({}))
    .addNode("second", async () => {
      while ((await thread()).input) await sleep(50);
      return { end: "reached" };
    })
    .addEdge(START, "first")
    .addEdge("first", "second")
    .compile({ interruptBefore: ["first"] });
  const { run, post, get } = await startService({ stored, graphs: { desk } });
  const { id, interrupts } = await run("desk", input);

  const query = stored.database.query.bind(stored.database);
  const failing = vi.spyOn(stored.database, "query").mockImplementation((sql, values) => {
    if (!WRITES.end.test(values?.[0])) return query(sql, values);
    failing.mockRestore();
    return Promise.reject(new Error("The connection was reset."));
  });
  await post("bot", `/v1/threads/${id}/resume`, { interruptId: interrupts[0].id, value: true });
  expect((await get("bot", `/v1/threads/${id}?wait=30`)).body).toMatchObject({
    status: "done",
    values: { end: "reached" },
  });
  expect(vi.isMockFunction(stored.database.query)).toBe(false);
});
