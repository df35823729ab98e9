import { tool } from "@langchain/core/tools";
import { START, StateGraph } from "@langchain/langgraph";
import { defineAction, gated, gatedTools, review } from "countersign";
import { standIn, testService } from "countersign/testing";
import { beforeEach, expect, test } from "vitest";
import { z } from "zod";
import { createTestDatabase } from "../../support/database.js";
import { startKit } from "../../support/kit.js";

const real = [];
const refund = defineAction({
  name: "refund",
  tier: "purchase",
  schema: z.object({ cents: z.int() }),
  execute: (args) => real.push(args),
  reconcile: (args) => ({ outcome: real.push(args) ? "failed" : "unknown" }),
});
const [wipe] = gatedTools([tool((args) => real.push(args), { name: "wipe", schema: z.object({}) })]);
const desk = new StateGraph(z.object({ cents: z.int(), end: z.any() }))
  .addNode("refund", gated(refund, { args: ({ cents }) => ({ cents }), update: (end) => ({ end }) }))
  .addEdge(START, "refund")
  .compile();

const refunds = standIn(refund, { execute: () => ({ id: "re_1" }) });
const wipes = standIn("wipe");
const kit = await startKit({ graphs: { desk }, standIns: [refunds], users: { fay: { roles: ["reviewer"] } } });
const propose = async () => (await kit.start("desk", { cents: 500 })).requests[0];

beforeEach(() => {
  refunds.calls.length = 0;
  return () => expect(real).toEqual([]);
});

test("a stand-in takes the action's place inside a compiled graph, and logs the call", async () => {
  const request = await kit.approve(await propose());
  expect(refunds.calls).toEqual([
    { args: { cents: 500 }, requestId: request.id, idempotencyKey: request.idempotencyKey },
  ]);
  expect(await kit.thread(request)).toMatchObject({ status: "done", values: { end: { result: { id: "re_1" } } } });
});

test("a stand-in hides a second call only where the provider would drop it", async () => {
  const twice = async ({ definition, calls }) => {
    for (const attempt of [1, 2]) await definition.execute({}, { idempotencyKey: "k", attempt });
    return calls.length;
  };
  expect([await twice(standIn(refund)), await twice(standIn(refund, { idempotent: { window: "1h" } }))]).toEqual([
    2, 1,
  ]);
});

test("denial and expiry run nothing, and a late answer is refused", async () => {
  const [denied, ignored] = [await kit.deny(await propose(), { reason: "No" }), await propose()];
  expect((await kit.thread(denied)).values.end).toMatchObject({ status: "denied", reason: "No" });
  const before = await kit.clock.now();
  await kit.clock.advance("23h");
  expect((await kit.request(ignored)).status).toBe("pending");
  await kit.clock.advance("1h");
  expect((await kit.clock.now()) - before).toBeGreaterThanOrEqual(24 * 3600_000);
  expect((await kit.thread(ignored)).values.end.status).toBe("expired");
  await expect(kit.approve(ignored)).rejects.toMatchObject({ code: "expired" });
  expect(refunds.calls).toEqual([]);
});

test("a repeated approval, a double click and a restart run it once", async () => {
  const request = await propose();
  await kit.restart();
  await kit.doubleClick(request);
  expect(await kit.approve(request)).toMatchObject({ outcome: "succeeded", votes: [{ by: "reviewer" }] });
  expect(refunds.calls).toHaveLength(1);
});

test.each([
  ["before the effect", "unknown", 0],
  ["after the effect", "succeeded", 1],
])("a crash %s leaves it %s", async (point, outcome, calls) => {
  const [request, first] = [await propose(), kit.service];
  expect(await kit.crash(request, point)).toMatchObject({
    outcome,
    attempts: [expect.not.objectContaining({ ending: expect.anything() })],
  });
  expect((await kit.events(request)).map(({ type }) => type)).toContain("unknown");
  expect(kit.service).not.toBe(first);
  expect(refunds.calls).toHaveLength(calls);
});

test("an approver who loses the right just after approving has approved nothing", async () => {
  kit.users.leaver = { roles: ["reviewer"] };
  const request = await kit.approve(await propose(), { as: "leaver", meanwhile: () => kit.users.leaver.roles.pop() });
  expect((await kit.events(request)).map(({ type }) => type)).toEqual(["proposed", "approved", "voided"]);
  expect(refunds.calls).toEqual([]);
});

test("a deploy can change the policy, and a vote is lost with its right", async () => {
  await kit.restart({ policy: () => review({ quorum: 2 }) });
  const request = await kit.approve(await propose(), { as: "fay" });
  await expect(kit.crash(request, "after the effect", { as: "fay" })).rejects.toThrow(/no execution/);
  kit.users.fay = { roles: [] };
  expect(await kit.approve(request)).toMatchObject({ status: "pending", votes: [{ by: "reviewer" }] });
  expect(refunds.calls).toEqual([]);
});

test("a tool is replaced by its name", async () => {
  const tools = new StateGraph(z.object({ said: z.any() }))
    .addNode("wipe", async (_state, config) => ({ said: await wipe.invoke({}, config) }))
    .addEdge(START, "wipe")
    .compile();
  await kit.restart({ graphs: { tools }, internalActions: [wipe], standIns: [wipes], policy: undefined });
  await kit.approve((await kit.start("tools", {})).requests[0]);
  expect(wipes.calls).toHaveLength(1);
});

test("a misspelt stand-in stops the test before the real action can run", async () => {
  const starting = testService({ ...createTestDatabase(), graphs: { desk }, standIns: [standIn("refnud")] });
  await expect(starting).rejects.toThrow(/mock is defined for refnud/);
});
