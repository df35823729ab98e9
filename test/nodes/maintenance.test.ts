import { expect, test } from "vitest";
import { recordAttemptOutcome } from "../../nodes/domain/outcome.js";
import { getDueTime } from "../../nodes/domain/request.js";
import { processDueRequest } from "../../nodes/execution/maintenance.js";
import { createRecordingAction } from "../support/service.js";

test("a retry that the worker schedules during a reconciliation stays due", async () => {
  const now = 10_000;
  const attempt = { token: "first", startedAt: 1000, timesOutAt: 7000 };
  let stored = {
    id: "request",
    status: "approved",
    outcome: "unknown",
    checkAt: now,
    executeBy: 100_000,
    attempts: [attempt],
    current: { number: 1, ruling: { kind: "allow" } },
    content: { salt: "salt" },
    deciders: { roles: ["reviewer"], users: [] },
    seq: 4,
    head: "",
  };
  let updateCount = 0;
  const ledger = {
    now: () => now,
    async update(_, transition) {
      // The worker's report arrives after the maintainer has read the request.
      const lateReport = { outcome: "failed", retryAfterMs: 900 };
      if (++updateCount === 2) stored = recordAttemptOutcome(stored, attempt, lateReport, now).request;
      stored = (await transition(stored)).request;
      return stored;
    },
  };
  await processDueRequest(ledger, createRecordingAction(), stored);
  expect([updateCount, stored.outcome, getDueTime(stored)]).toEqual([2, "executing", now + 900]);
});
