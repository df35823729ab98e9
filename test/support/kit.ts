// The testing kit, on this run's Postgres where there is one.
import { checkAction, testService } from "countersign/testing";
import { afterAll, expect } from "vitest";
import { createTestDatabase } from "./database.js";

/** Starts a service that is shared by a test file. */
export async function startKit(options) {
  const kit = await testService({ ...createTestDatabase(), log: "silent", ...options });
  afterAll(() => kit.close());
  return kit;
}

/** Runs every scenario on `action`, and returns the outcome and the number of effects after each crash. */
export async function checkCrashOutcomes(action, options) {
  const { problems, scenarios } = await checkAction(action, { ...createTestDatabase(), ...options });
  expect(problems).toEqual([]);
  const crashes = scenarios.filter(({ name }) => name.startsWith("crash"));
  return Object.fromEntries(crashes.map(({ name, outcome, effects }) => [name, [outcome, effects]]));
}
