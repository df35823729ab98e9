import { beforeAll, expect, test } from "vitest";
import { checkGuarantees } from "./checker.js";
import { runChaos } from "./run.js";

let run;
beforeAll(async () => {
  run = await runChaos({ seed: 1, approvals: 150, faults: 11, threads: 12 });
}, 400_000);

test("three replicas keep every guarantee through faults of every family", () => {
  expect(run.findings).toEqual([]);
  expect(Object.keys(run.statistics.faultsByFamily)).toHaveLength(11);
  expect(run.statistics.approvals).toBeGreaterThanOrEqual(150);
  expect(run.evidence.clientLog).toContainEqual(expect.objectContaining({ operation: "respond", status: 200 }));
});

/** What went on in one reviewed call that succeeded, in a thread that finished. */
function findSucceededCall({ clientLog, threads, effects, record }) {
  const request = record.requests.find(
    ({ outcome, events, thread_id }) =>
      outcome === "succeeded" &&
      events[1].actor &&
      events.some(({ type }) => type === "claimed") &&
      threads.some(({ id, callResults }) => id === thread_id && callResults),
  );
  return {
    request,
    effect: effects.find(({ requestId }) => requestId === request.id),
    approvals: clientLog.filter((one) => one.request === request.id && one.operation === "approve"),
    thread: record.threads.find(({ id }) => id === request.thread_id),
    callResults: threads.find(({ id }) => id === request.thread_id).callResults,
  };
}

const { assign } = Object;

test.for([
  ["an effect twice", "second effect", ({ effect }, { effects }) => effects.push({ ...effect, id: "again" })],
  ["other arguments", "not approved as shown", ({ effect }) => effect.args.cents++],
  ["a refused approval", "not approved as shown", (call) => call.approvals.map((one) => assign(one, { status: 409 }))],
  ["an effect with no claim", "missing from audit log", ({ effect }) => assign(effect, { key: "other-v1" })],
  [
    "a dropped vote",
    "decision lost",
    (call, { clientLog }) => clientLog.push({ ...call.approvals[0], as: "fay", status: 200 }),
  ],
  [
    "a success with no effect",
    "wrong outcome",
    ({ effect }, { effects }) => effects.splice(effects.indexOf(effect), 1),
  ],
  [
    "a thread that was misled",
    "wrong outcome",
    ({ callResults }) => callResults.map((one) => assign(one, { ending: "error" })),
  ],
  ["a thread left waiting", "stuck", ({ thread }) => assign(thread, { status: "waiting" })],
  ["a changed version", "invalid audit log", ({ request }) => request.versions[0].body.expiresAt++],
  ["a changed event", "invalid audit log", ({ request }) => request.events[0].at++],
  ["a dropped event", "invalid audit log", ({ request }) => request.events.pop()],
])("the checker finds %s in that run's evidence", ([, kind, corruptEvidence]) => {
  const evidence = structuredClone(run.evidence);
  corruptEvidence(findSucceededCall(evidence), evidence);
  expect(checkGuarantees(evidence).map((finding) => finding.kind)).toContain(kind);
});
