// Runs random sequences of transitions against a reference model of the guarantees.

import * as fc from "fast-check";
import { expect, test } from "vitest";
import { Problem } from "../../nodes/common/errors.js";
import { addVersion, applyDecision, expireIfDue, terminateRequest, voidVotes } from "../../nodes/domain/approval.js";
import {
  addRepeatAttempt,
  applySettlement,
  claimRequest,
  markAttemptOrphaned,
  recordAttemptOutcome,
  recordReconciliation,
} from "../../nodes/domain/outcome.js";
import { allow, review } from "../../nodes/domain/policy.js";
import { computeEventHash, getDueTime, hasEnded, isRunnable, isUnclaimed } from "../../nodes/domain/request.js";
import { chainTransitions, toTransition } from "../../nodes/domain/transition.js";

const [EXPIRES_IN_MS, EXECUTE_WITHIN_MS, TIMEOUT] = [1000, 600, 100];

/** The expected state of a request. */
class Model {
  status = "pending";
  outcome = null;
  version = 0;
  votes = [];
  attempts = [];
  queued = false;
  now = 0;

  get open() {
    return this.status === "pending" || (this.status === "approved" && !this.outcome);
  }
  get unsettled() {
    return this.outcome === "executing" || this.outcome === "unknown";
  }
  /** Whether every attempt has ended or timed out. */
  get hasNoRunningAttempt() {
    return this.attempts.every(({ ending, timesOutAt }) => ending === "failed" || this.now >= timesOutAt);
  }
  addVersion(quorum) {
    const expiresAt = this.now + EXPIRES_IN_MS;
    Object.assign(this, { quorum, expiresAt, deadline: expiresAt, votes: [], status: quorum ? "pending" : "approved" });
    this.version++;
  }
  addAttempt() {
    this.attempts.push({ timesOutAt: this.now + TIMEOUT });
    return { token: `attempt ${this.attempts.length}`, startedAt: this.now, timesOutAt: this.now + TIMEOUT };
  }
}

const createUserAction = (id, { now }) => ({ user: { id, roles: ["reviewer"] }, channel: "http", at: now });

function addNextVersion(model, request, quorum) {
  model.addVersion(quorum);
  const { version: number, now: createdAt, expiresAt } = model;
  const ruling = quorum ? review({ quorum, expiresIn: EXPIRES_IN_MS, executeWithin: EXECUTE_WITHIN_MS }) : allow();
  const cause = number === 1 ? "proposal" : "edit";
  return addVersion(request, { number, cause, args: { number }, ruling, sensitive: [], createdAt, expiresAt });
}

function expectProblem(request, transition) {
  expect(transition).toThrow(Problem);
  return toTransition(request);
}

const person = fc.constantFrom("ana", "ben", "fay");
const anyOutcome = fc.constantFrom("succeeded", "partial", "failed", "unknown", "executing");
const createBiasedChoice = (common, ...others) => fc.constantFrom(common, common, common, common, common, ...others);

/** For each step: its weight, its arguments, and its effect on the model and the request. */
const STEPS = {
  wait: [
    3,
    [createBiasedChoice(60, 100, 600, 1000)],
    (model, request, ms) => {
      model.now += ms;
      if (model.open && model.now >= model.deadline) model.status = "expired";
      return expireIfDue(request, model.now);
    },
  ],

  decide: [
    8,
    [person, createBiasedChoice("approve", "deny"), createBiasedChoice({}, { version: 0 }, { digest: "other" })],
    (model, request, by, decision, stale) => {
      const input = { decision, version: model.version, digest: request.digest, ...stale };
      const apply = () => applyDecision(request, input, createUserAction(by, model));
      if (Object.keys(stale).length) return expectProblem(request, apply);
      const hasValidVote = model.votes.includes(by) && ["pending", "approved"].includes(model.status);
      if (decision === "approve" ? hasValidVote : model.denier === by) {
        expect(apply().request).toBe(request);
        return toTransition(request);
      }
      if (model.status !== "pending") return expectProblem(request, apply);
      if (decision === "deny") Object.assign(model, { status: "denied", denier: by });
      else if (model.votes.push(by) === model.quorum) {
        Object.assign(model, { status: "approved", deadline: model.now + EXECUTE_WITHIN_MS });
      }
      return apply();
    },
  ],

  edit: [
    1,
    [fc.constantFrom(1, 2)],
    (model, request, quorum) => (model.open ? addNextVersion(model, request, quorum) : toTransition(request)),
  ],

  cancel: [
    1,
    [fc.boolean()],
    (model, request, shouldCancel) => {
      if (!shouldCancel || !model.open) return toTransition(request);
      model.status = "cancelled";
      return terminateRequest(request, "cancelled", undefined, createUserAction("bot", model));
    },
  ],

  "revoke a permission": [
    2,
    [person],
    (model, request, userId) => {
      if (model.status !== "approved" || !model.open || !model.votes.includes(userId)) return toTransition(request);
      const votes = model.votes.filter((voter) => voter !== userId);
      Object.assign(model, {
        votes,
        deadline: model.expiresAt,
        status: model.now < model.expiresAt ? "pending" : "expired",
      });
      const lost = request.votes.filter(({ user }) => user.id === userId);
      const voiding = voidVotes(request, lost, model.now);
      return chainTransitions(voiding, expireIfDue(voiding.request, model.now));
    },
  ],

  claim: [
    6,
    [],
    (model, request) => {
      if (!isRunnable(request)) return toTransition(request);
      expect([model.status, model.outcome, model.votes.length]).toEqual(["approved", null, model.quorum]);
      model.outcome = "executing";
      const claimed = claimRequest(request, model.addAttempt());
      expect(claimed.conditions).toMatchObject({ fenced: true, until: model.deadline });
      return claimed;
    },
  ],

  "crash the worker": [
    3,
    [],
    (model, request) => {
      if (model.outcome === "executing" && !model.queued) model.outcome = "unknown";
      return markAttemptOrphaned(request, model.now);
    },
  ],

  repeat: [
    2,
    [],
    (model, request) =>
      model.outcome === "unknown" && !model.queued
        ? addRepeatAttempt(request, model.addAttempt())
        : toTransition(request),
  ],

  report: [
    4,
    [fc.nat(5), anyOutcome],
    (model, request, attemptIndex, outcome) => {
      if (!model.outcome) return toTransition(request);
      const index = attemptIndex % model.attempts.length;
      const attempt = model.attempts[index];
      // A worker reports once, or twice if its first report was `unknown`.
      if (!attempt.ending || (attempt.ending === "unknown" && outcome !== "unknown")) {
        attempt.ending = outcome;
        if (outcome === "succeeded" || outcome === "partial") model.outcome = outcome;
        else if (outcome === "executing") {
          if (model.outcome === "failed") model.outcome = "unknown";
          model.queued ||= model.unsettled;
        } else if (model.unsettled) {
          model.outcome = model.attempts.every(({ ending }) => ending === "failed") ? "failed" : "unknown";
        }
      }
      return recordAttemptOutcome(request, request.attempts[index], { outcome }, model.now);
    },
  ],

  reconcile: [
    3,
    [anyOutcome],
    (model, request, outcome) => {
      // The provider is not asked while the first worker is still expected to report.
      if (model.outcome === "executing" && !model.queued) return toTransition(request);
      const tooEarly = outcome === "failed" && model.outcome === "unknown" && !model.hasNoRunningAttempt;
      if (model.unsettled && outcome === "executing") model.queued = true;
      else if (model.unsettled && !tooEarly) model.outcome = outcome;
      return recordReconciliation(request, { outcome }, model.now, model.now);
    },
  ],

  settle: [
    2,
    [fc.constantFrom("succeeded", "partial", "failed")],
    (model, request, outcome) => {
      const apply = () => applySettlement(request, { outcome, note: "Looked." }, createUserAction("ana", model));
      if (model.outcome !== "unknown" || (outcome === "failed" && !model.hasNoRunningAttempt))
        return expectProblem(request, apply);
      model.outcome = outcome;
      return apply();
    },
  ],
};

const anyStep = fc.oneof(
  ...Object.entries(STEPS).map(([name, [weight, arbitraries]]) => ({
    weight,
    arbitrary: fc.tuple(fc.constant(name), ...arbitraries),
  })),
);

function expectMatchesModel(model, before, { request, events }) {
  const { status, outcome, current, votes, seq } = request;
  expect([
    status,
    outcome,
    current.number,
    votes.map(({ user }) => user.id),
    isUnclaimed(request),
    hasEnded(request),
  ]).toEqual([model.status, model.outcome, model.version, model.votes, model.open, !model.open && !model.unsettled]);
  // Every request that has not ended has a due time.
  expect(Number.isFinite(getDueTime(request))).toBe(!hasEnded(request));
  // The store compares only `seq`, so no change that matters may come without an event.
  const serializeState = (state) =>
    JSON.stringify([state.status, state.outcome, state.digest, state.votes, state.attempts, state.accepted]);
  if (serializeState(request) !== serializeState(before)) expect(seq).toBeGreaterThan(before.seq);
  expect(events.reduce((previous, event) => computeEventHash(request.id, previous, event), before.head)).toBe(
    request.head,
  );
}

test("a request matches the model after any sequence of transitions", async () => {
  const observed = new Set();
  const property = fc.property(fc.nat(2), fc.array(anyStep, { maxLength: 40, size: "max" }), (quorum, steps) => {
    const model = new Model();
    const initial = {
      id: "request",
      threadId: "thread",
      callSite: {},
      content: { salt: "salt" },
      outcome: null,
      attempts: [],
      seq: 0,
      head: "",
    };
    let history = addNextVersion(model, initial, quorum);
    for (const [name, ...parameters] of steps) {
      const before = history.request;
      const transition = STEPS[name][2](model, before, ...parameters);
      expectMatchesModel(model, before, transition);
      history = chainTransitions(history, transition);
      const [from, to] = [before, history.request].map(({ status, outcome }) => outcome ?? status);
      if (from !== to) observed.add(`${from} > ${to}`);
    }
    expect(history.events.filter(({ type }) => type === "claimed")).toHaveLength(model.outcome ? 1 : 0);
  });
  await fc.assert(property, { seed: 1, numRuns: 1500 });

  const expectedTransitions = {
    pending: ["approved", "denied", "expired", "cancelled"],
    approved: ["pending", "expired", "cancelled", "executing"],
    executing: ["succeeded", "partial", "failed", "unknown"],
    unknown: ["succeeded", "partial", "failed"],
    // Only an attempt's late response changes a final outcome, and never to `failed`.
    failed: ["succeeded", "partial", "unknown"],
    partial: ["succeeded"],
    succeeded: ["partial"],
  };
  expect(observed).toEqual(
    new Set(Object.entries(expectedTransitions).flatMap(([from, all]) => all.map((to) => `${from} > ${to}`))),
  );
});
