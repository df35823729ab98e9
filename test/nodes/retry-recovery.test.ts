import { interrupt, START, StateGraph } from "@langchain/langgraph";
import { defineAction, gated, NotExecuted, succeeded } from "countersign";
import { expect, test } from "vitest";
import { z } from "zod";
import { declareRestore } from "../../server/store/origin.js";
import { startKit } from "../support/kit.js";

const attemptCounts = new Map();
const pay = defineAction({
  name: "pay",
  schema: z.object({ isRateLimited: z.boolean() }),
  execute: ({ isRateLimited }, { requestId, attempt }) => {
    attemptCounts.set(requestId, attempt);
    if (isRateLimited && attempt === 1) throw new NotExecuted("Rate limited", { retry: { after: "1m" } });
    return succeeded("paid", { monitorMs: 3_600_000 });
  },
  reconcile: (_, { outcome }) => ({ outcome: outcome === "succeeded" ? "succeeded" : "unknown" }),
});
const createPayNode = (isRateLimited) => gated(pay, { args: () => ({ isRateLimited }) });
const parallel = new StateGraph(z.object({}))
  .addNode("limited", createPayNode(true))
  .addNode("sibling", createPayNode(false))
  .addEdge(START, "limited")
  .addEdge(START, "sibling")
  .compile();
let questionRunCount = 0;
const survey = new StateGraph(z.object({}))
  .addNode("pay", createPayNode(false))
  .addNode("question", () => void interrupt(++questionRunCount))
  .addEdge(START, "pay")
  .addEdge("pay", "question")
  .compile();
const kit = await startKit({ graphs: { parallel, survey }, actions: [pay] });

test("waking a thread for a sibling call does not affect a scheduled retry", async () => {
  const { requests } = await kit.start("parallel", {});
  const [limited, sibling] = [true, false].map((flag) => requests.find(({ args }) => args.isRateLimited === flag));
  await kit.approve(limited);
  await kit.approve(sibling);
  expect((await kit.request(limited)).outcome).toBe("executing");
  expect((await kit.follow(limited)).outcome).toBe("succeeded");
  expect((await kit.thread(limited)).status).toBe("done");
});

test("monitoring a success does not run its thread again", async () => {
  await kit.approve((await kit.start("survey", {})).requests[0]);
  await kit.clock.advance("10m");
  expect(questionRunCount).toBe(1);
});

test("after a restore, a scheduled retry may already have run, and is unknown", async () => {
  const request = await kit.approve(await kit.propose(pay, { isRateLimited: true }));
  await kit.clock.advance("1s");
  await declareRestore(kit.db);
  await kit.restart();
  expect(await kit.follow(request)).toMatchObject({ outcome: "unknown", error: expect.stringContaining("restored") });
  expect(attemptCounts.get(request.id)).toBe(1);
});
