import { readFileSync } from "node:fs";
import { join } from "node:path";
import { START, StateGraph } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { advanceClock } from "../../../../server/store/testing.js";
import { root } from "../../../support/database.js";
import { CallState, createRecordingAction, createSingleCallGraph, startService } from "../../../support/service.js";
import { createLatch } from "./support.js";

const scrape = async ({ service }) =>
  (await service.app.request("/metrics", { headers: { authorization: "Bearer audit" } })).text();
const gauges = async (desk) =>
  Object.fromEntries(
    [...(await scrape(desk)).matchAll(/^countersign_(\w+) (.*)$/gm)].map(([, name, value]) => [name, Number(value)]),
  );

test("the metrics count pending requests, unknown outcomes and stranded threads, without labels", async () => {
  const refund = createRecordingAction({ execute: () => Promise.reject(new Error("no answer")) });
  const old = await startService({
    graphs: { desk: createSingleCallGraph(refund), legacy: createSingleCallGraph(refund) },
  });
  expect(await gauges(old)).toMatchObject({ requests_waiting: 0, oldest_wait_seconds: 0, outcomes_unknown: 0 });
  await old.run("legacy", { args: { cents: 5 } }, { as: old.people.stranger, subject: "customer-9" });
  await old.service.close();

  const desk = await startService({ graphs: { desk: createSingleCallGraph(refund) }, stored: old.stored });
  await desk.run("desk", { args: { cents: 6 } });
  const { request } = await desk.run("desk", { args: { cents: 7 } });
  await desk.approve(request);
  await desk.until(request, { outcome: "unknown" });
  await advanceClock(desk.service.parts.db, 600_000);
  await expect
    .poll(() => gauges(desk))
    .toMatchObject({ requests_waiting: 2, outcomes_unknown: 1, threads_stranded: 1, threads_running: 0, replicas: 1 });
  await expect.poll(async () => (await gauges(desk)).oldest_wait_seconds).toBeGreaterThan(599);
  expect(await scrape(desk)).not.toMatch(/elsewhere|customer-9|refund|legacy|\{/);

  const alerted = readFileSync(join(root, "deploy/alerts.yml"), "utf8").match(/(?<=countersign_)\w+/g);
  expect(Object.keys(await gauges(desk))).toEqual(expect.arrayContaining(alerted!));
});

test("the queue's delay and the outbox's lag grow while work is blocked", async () => {
  const { promise: held, release } = createLatch();
  const busy = new StateGraph(CallState).addNode("think", () => held).addEdge(START, "think");
  const notify = [{ name: "pager", send: () => Promise.reject(new Error("down")) }];
  const desk = await startService({
    graphs: { busy: busy.compile(), desk: createSingleCallGraph(createRecordingAction()) },
    concurrency: 1,
    notify,
  });
  await desk.run("desk", { args: { cents: 5 } });
  for (const _ of [1, 2]) await desk.post("bot", "/v1/threads", { graph: "busy", input: {} });
  for (const name of ["queue_delay_seconds", "outbox_lag_seconds"]) {
    await expect.poll(async () => (await gauges(desk))[name]).toBeGreaterThan(0);
  }
  release();
  await expect.poll(() => gauges(desk)).toMatchObject({ queue_delay_seconds: 0, threads_running: 0 });
});

test("metricsToken grants access, and a wrong one does not", async () => {
  const metricsToken = "a token for the scraper";
  const { service } = await startService({ metricsToken });
  const ask = (authorization) => service.app.request("/metrics", { headers: { authorization } });
  for (const wrong of ["", "Bearer ", "Bearer ana"]) expect((await ask(wrong)).status).toBe(401);
  expect((await ask(`Bearer ${metricsToken}`)).headers.get("content-type")).toMatch(/^text\/plain; version=0\.0\.4/);
});

test.each([undefined, "a token for the scraper"])(
  "with metricsToken %s, only admins and auditors need no token",
  async (metricsToken) => {
    const { service } = await startService({ metricsToken });
    const getStatus = async (as) =>
      (await service.app.request("/metrics", { headers: as && { authorization: `Bearer ${as}` } })).status;
    for (const as of [undefined, "unknown", "ana", "bot"]) expect(await getStatus(as)).toBe(401);
    for (const as of ["admin", "audit"]) expect(await getStatus(as)).toBe(200);
  },
);
