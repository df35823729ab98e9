import { advanceClock } from "../../../../server/store/testing.js";

/** A promise with its resolve function. */
export function createLatch() {
  let release = () => {};
  const promise = new Promise<void>((resolve) => {
    release = resolve;
  });
  return { promise, release };
}

/** A mock provider whose state survives a restore. `canReconcile` adds a `reconcile` hook. */
export function createMockProvider({ canReconcile = true } = {}) {
  const keys: string[] = [];
  const execute = (_, { idempotencyKey }) => ({ id: `paid-${keys.push(idempotencyKey)}` });
  const reconcile = (_, { idempotencyKey }) =>
    keys.includes(idempotencyKey) ? { outcome: "succeeded", result: { found: true } } : { outcome: "failed" };
  return { keys, action: { execute, ...(canReconcile && { reconcile }) } };
}

/** Moves the database's clock past the timeout of any attempt lost in a restore. */
export async function advancePastAttemptTimeout({ db, parts }) {
  await advanceClock(db, 60_000);
  await parts.clock.sync(db);
}

export const listEventTypes = async ({ events }, request) => (await events(request)).map(({ type }) => type);
