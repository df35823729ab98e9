import { setTimeout as sleep } from "node:timers/promises";
import { accepted, NotExecuted, partial } from "countersign";
import { expect, test } from "vitest";
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";

/** Approves one call to an action with these options. */
async function approved(options) {
  const refund = createRecordingAction(options);
  const started = await startService({ graphs: { desk: createSingleCallGraph(refund) } });
  const { id, request } = await started.run("desk", { args: { cents: 1 } });
  await started.approve(request);
  const end = async () => {
    await expect.poll(async () => (await started.service.wait(id)).status).toBe("done");
    return (await started.service.wait(id)).values.end;
  };
  const settle = (outcome, as = "ana") =>
    started.post(as, `/v1/requests/${request.id}/resolution`, { outcome, note: "I looked" });
  return { ...started, id, request, end, settle, effects: refund.effects };
}

const rejectWithHangUp = () => Promise.reject(new Error("socket hang up"));
const circular = {};
circular.self = circular;

test.each([
  [() => ({ id: "re_1" }), { outcome: "succeeded", providerId: "re_1", result: { id: "re_1" } }],
  [() => undefined, { outcome: "succeeded" }],
  [() => circular, { outcome: "succeeded", error: expect.stringMatching(/not stored/) }],
  [() => partial({ sent: 1 }), { outcome: "partial", result: { sent: 1 } }],
  [() => Promise.reject(new NotExecuted("Card declined")), { outcome: "failed", error: "Card declined" }],
])("what execute does is recorded (%#)", async (execute, expected) => {
  const { request, read, end } = await approved({ execute });
  expect((await end()).outcome).toBe(expected.outcome);
  expect(await read(request)).toMatchObject({ status: "approved", ...expected });
});

test.each([rejectWithHangUp, () => ({ isError: true, content: "boom" })])(
  "an unknown outcome waits for a person, and is not retried (%#)",
  async (execute) => {
    const { id, request, until, service, settle, end, effects, post, events } = await approved({ execute });
    await until(request, { outcome: "unknown" });
    expect((await service.wait(id)).status).toBe("waiting");
    expect((await post("admin", `/v1/requests/${request.id}/cancel`)).status).toBe(409);
    expect((await post("bot", `/v1/threads/${id}/input`, { input: {}, onPending: "cancel" })).status).toBe(409);
    expect((await settle("failed")).body.code).toBe("too_early");
    expect((await settle("succeeded", "bot")).status).toBe(403);
    expect((await settle("succeeded")).status).toBe(200);
    expect((await end()).outcome).toBe("succeeded");
    expect((await events(request)).at(-1)).toMatchObject({ actor: "ana", content: { note: "I looked" } });
    expect(effects).toHaveLength(1);
  },
);

test("reconcile resolves an unknown outcome, and is called before any repeat", async () => {
  const reconcile = (_, { idempotencyKey }) => ({ outcome: "succeeded", result: idempotencyKey });
  const { request, end, effects } = await approved({
    execute: rejectWithHangUp,
    reconcile,
    idempotent: { window: "1h" },
  });
  expect(await end()).toMatchObject({ outcome: "succeeded", result: `${request.id}-v1` });
  expect(effects).toHaveLength(1);
});

test("nothing is failed before the attempt's timeout has passed", async () => {
  const { request, end, events, read } = await approved({
    execute: rejectWithHangUp,
    timeout: 1200,
    reconcile: () => ({ outcome: "failed" }),
  });
  expect((await end()).outcome).toBe("failed");
  expect((await events(request)).at(-1).at >= (await read(request)).attempts[0].timesOutAt).toBe(true);
});

test("a repeat uses the same key, and its refusal says nothing about the first attempt", async () => {
  const keys = [];
  const responses = [rejectWithHangUp, () => Promise.reject(new NotExecuted("429")), () => "ok"];
  const execute = (_, { idempotencyKey }) => responses[keys.push(idempotencyKey) - 1]();
  const { end } = await approved({ execute, idempotent: { window: "1h" } });
  expect(await end()).toMatchObject({ outcome: "succeeded", result: "ok" });
  expect([keys.length, new Set(keys).size]).toEqual([3, 1]);
});

test("there is no repeat once the window has closed, or the approver has lost the permission", async () => {
  const closed = await approved({ execute: rejectWithHangUp, idempotent: { window: 1 } });
  const revoked = await approved({
    execute: () => revoked.people.ana.roles.pop() && rejectWithHangUp(),
    preview: () => sleep(50),
    idempotent: { window: "1h" },
  });
  await revoked.until(revoked.request, { outcome: "unknown" });
  await sleep(2500);
  expect([closed.effects.length, revoked.effects.length]).toEqual([1, 1]);
});

test("a provider that queues is polled to its end, while the thread waits", async () => {
  let state = "executing";
  const reconcile = (_, { providerId }) => ({ outcome: state, result: providerId });
  const { id, request, service, end, read } = await approved({ execute: () => accepted("send_1"), reconcile });
  expect((await service.wait(id)).status).toBe("waiting");
  expect(await read(request)).toMatchObject({ outcome: "executing", providerId: "send_1" });
  state = "succeeded";
  expect(await end()).toMatchObject({ outcome: "succeeded", result: "send_1" });
});

test("a timeout is unknown, and a late success overrides a person's failed", async () => {
  let resolveExecute;
  let signal;
  const execute = (_, info) => new Promise((resolve) => ([resolveExecute, signal] = [resolve, info.signal]));
  const { request, until, settle, end, events } = await approved({ execute, timeout: 50 });
  await until(request, { outcome: "unknown" });
  expect(signal.aborted).toBe(true);
  await expect.poll(async () => (await settle("failed")).status).toBe(200);
  await end();
  resolveExecute("sent");
  await until(request, { outcome: "succeeded", result: "sent" });
  expect((await events(request)).at(-1).type).toBe("late");
});

test("a late success wakes the thread that waits for it", async () => {
  const { end } = await approved({ execute: () => sleep(60, "sent"), timeout: 50 });
  expect(await end()).toMatchObject({ outcome: "succeeded", result: "sent" });
});

test("cancelling the thread neither aborts nor cancels a call in flight", async () => {
  let resolveExecute;
  let signal;
  const execute = (_, info) => new Promise((resolve) => ([resolveExecute, signal] = [resolve, info.signal]));
  const { id, request, post, until } = await approved({ execute });
  await expect.poll(() => resolveExecute).toBeDefined();
  expect((await post("bot", `/v1/threads/${id}/cancel`)).body.status).toBe("cancelled");
  expect(signal.aborted).toBe(false);
  resolveExecute("sent");
  await until(request, { status: "approved", outcome: "succeeded" });
});

test("close waits for a call in flight", async () => {
  const { service, stored, request } = await approved({ execute: () => sleep(300, "sent") });
  await service.close();
  expect(await (await startService({ stored })).read(request)).toMatchObject({ outcome: "succeeded" });
});
