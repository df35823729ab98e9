import { defineAction } from "countersign";
import { checkAction } from "countersign/testing";
import { expect, test } from "vitest";
import { z } from "zod";
import { createTestDatabase } from "../../support/database.js";

/** Checks an action whose options are made from the list that its receiver keeps. */
function check(options) {
  const keys = [];
  const execute = (_args, { idempotencyKey }) => keys.push(idempotencyKey);
  const action = defineAction({ name: "pay", tier: "purchase", schema: z.object({}), execute, ...options(keys) });
  return checkAction(action, { ...createTestDatabase(), args: {}, effects: () => keys.length });
}

test("a plain action is safe, and needs a person after a crash", async () => {
  const { problems, warnings, scenarios } = await check(() => ({}));
  expect(problems).toEqual([]);
  expect(warnings).toEqual(
    ["before", "after"].map((when) => expect.stringMatching(`${when} the effect, the outcome stays unknown`)),
  );
  expect(scenarios.map(({ effects }) => effects)).toEqual([0, 1, 1, 0, 1]);
});

test("a reconcile that lies is found out, either way", async () => {
  const { problems, warnings } = await check((keys) => ({
    reconcile: (_args, { idempotencyKey }) => ({ outcome: keys.includes(idempotencyKey) ? "failed" : "succeeded" }),
  }));
  expect([...problems, ...warnings]).toEqual([
    expect.stringMatching(/before the effect, it is reported as succeeded/),
    expect.stringMatching(/after the effect, it is reported as failed, but it happened/),
  ]);
});

test.each([
  [/after the effect, it took effect 2 times/, () => ({ idempotent: { window: "1h" } })],
  [/denial, it had an effect with no approval/, (keys) => ({ resolve: (args) => keys.push("early") && args })],
  [/double click, its preview changed by itself/, () => ({ preview: () => ({ at: performance.now() }) })],
  [/double click, it did not succeed.*No route/, () => ({ execute: () => Promise.reject(new Error("No route")) })],
])("it finds: %s", async (problem, options) => {
  expect((await check(options)).problems[0]).toMatch(problem);
});
