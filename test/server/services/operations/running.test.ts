import { START, StateGraph } from "@langchain/langgraph";
import { gated } from "countersign";
import { createService } from "countersign/server";
import { expect, onTestFinished, test } from "vitest";
import { postgresUrl } from "../../../support/database.js";
import { createUserDirectory } from "../../../support/people.js";
import { CallState, createRecordingAction, createSingleCallGraph, startService } from "../../../support/service.js";
import { createLatch } from "./support.js";

const many = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));

test("a thread's tracing metadata survives the pause, and a restart during it", async () => {
  const traced = {};
  const tracer = { handleChainStart: (...[, , , , , metadata, , name]) => Object.assign(traced, { [name]: metadata }) };
  const refund = createRecordingAction({ execute: (_, { config }) => config.metadata });
  const desk = new StateGraph(CallState)
    .addSequence({
      call: gated(refund, { args: (state) => state.args, update: (end) => ({ end }) }),
      after: () => ({}),
    })
    .addEdge(START, "call")
    .compile()
    .withConfig({ callbacks: [tracer] });
  const metadata = { traceparent: "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01", ticket: 7 };
  const first = await startService({ graphs: { desk } });
  const { id, request } = await first.run("desk", { args: { cents: 5 } }, { metadata });
  await first.service.close();

  const second = await startService({ graphs: { desk }, stored: first.stored });
  await second.approve(request);
  expect((await second.service.wait(id)).values).toMatchObject({ end: { result: metadata } });
  expect(traced).toMatchObject({ after: { ...metadata, thread_id: id } });
});

test("an action that hangs, in execute or in reconcile, starves no other", async () => {
  const { promise: held, release } = createLatch();
  let asked = 0;
  const stuck = createRecordingAction({ name: "stuck", timeout: "5m", execute: () => held });
  const lost = () => Promise.reject(new Error("no answer"));
  const silent = createRecordingAction({ name: "silent", execute: lost, reconcile: () => ++asked && held });
  const quick = createRecordingAction({ name: "quick", execute: lost, reconcile: () => ({ outcome: "succeeded" }) });
  const { post, run, until } = await startService({
    graphs: {
      stuck: createSingleCallGraph(stuck),
      silent: createSingleCallGraph(silent),
      quick: createSingleCallGraph(quick),
    },
    policy: () => ({ kind: "allow" }),
    concurrency: 5,
  });
  onTestFinished(release);
  const start = (graph) => post("bot", "/v1/threads", { graph, input: { args: { cents: 1 } } });
  // Exceeds a replica's concurrency limits, for one tenant's threads and for reconciliation.
  await Promise.all([many(12, () => start("stuck")), many(210, () => start("silent"))]);
  await expect.poll(() => [stuck.effects.length, silent.effects.length], { timeout: 50_000 }).toEqual([12, 210]);
  await expect.poll(() => asked).toBeGreaterThan(0);

  await until((await run("quick", { args: { cents: 1 } })).request, { outcome: "succeeded" });
  expect(asked).toBeLessThan(100);
}, 120_000);

test("a tenant that reaches its concurrency limit starves no other", async () => {
  const { promise: held, release } = createLatch();
  let thinking = 0;
  const think = async ({ args }) => (args === "slow" && ++thinking ? held : undefined);
  const graphs = { think: new StateGraph(CallState).addNode("think", think).addEdge(START, "think").compile() };
  const { service, post, stored } = await startService({ graphs, concurrency: 3 });
  onTestFinished(release);
  await many(60, () => post("bot", "/v1/threads", { graph: "think", input: { args: "slow" } }));

  // A service that is not started only stores the thread, so it is queued last.
  const door = postgresUrl
    ? await createService({ ...stored, graphs, identity: createUserDirectory().identity, log: "silent" })
    : service;
  onTestFinished(() => door.close({ timeout: "1s" }));
  const body = JSON.stringify({ graph: "think", input: { args: "quick" } });
  const started = await door.app.request("/v1/threads", {
    method: "POST",
    headers: { authorization: "Bearer stranger" },
    body,
  });
  expect((await service.wait((await started.json()).id)).status).toBe("done");
  expect(thinking).toBe(3);
  release();
  await expect.poll(() => thinking).toBe(60);
});
