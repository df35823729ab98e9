// Ordered and unordered votes under edits, change requests, reassignment, escalation, role changes and second
// credentials, against a model of sets of people.
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { Problem } from "../../nodes/common/errors.js";
import {
  addVersion,
  applyDecision,
  applyReassignment,
  remindOrEscalate,
  voidVotes,
} from "../../nodes/domain/approval.js";
import { review } from "../../nodes/domain/policy.js";
import { countVotes, isQuorumMet, mayDecide, validateVotes } from "../../nodes/domain/quorum.js";
import { reviewInOrder } from "../../nodes/domain/rules/in-order.js";
import { mergeReviews } from "../../nodes/domain/rules/strictest.js";

const PEOPLE = ["ana", "ben", "fay", "finn", "rita"];
const ROLES = ["legal", "finance"];
const REQUESTER = "rita";
const ESCALATION_USER = "finn";
/** Each person has an account, a key with `person`, and a key with only their email address. */
const CREDENTIALS = PEOPLE.flatMap((person) => [person, person, `${person}/key`, `${person}/mail`]);
const getPerson = (credential) => credential.split("/")[0];
/** As in the built-in identity, a person's id is their email address. */
const getAddress = (person) => `${person}@example.com`;

/** The directory that both sides read, and the expected request. A change of access voids votes at once. */
class Model {
  now = 0;
  votes = [];
  people = Object.fromEntries(
    PEOPLE.map((id, index) => [id, { roles: new Set([ROLES[index % 2]]), grants: [], revocations: [] }]),
  );

  constructor(groups, isOrdered) {
    this.isOrdered = isOrdered;
    this.groups = groups.map(({ name, quorum }) => ({ quorum, policy: new Set([name]), members: new Set([name]) }));
  }

  findUser(id) {
    const person = getPerson(id);
    const { roles, disabled, grants, revocations } = this.people[person];
    const link = id.endsWith("/key") ? { person: getAddress(person) } : { email: getAddress(person) };
    return disabled ? undefined : structuredClone({ id, roles: ["staff", ...roles], grants, revocations, ...link });
  }

  countGroup = (group) => this.votes.filter((vote) => vote.namesByGroup.has(group)).length;
  isApproved = () => this.groups.every((group) => this.countGroup(group) >= group.quorum);

  /** The groups that accept a vote or an escalation. In order, that is the first without its quorum. */
  listOpenGroups = () =>
    this.isOrdered ? this.groups.filter((group) => this.countGroup(group) < group.quorum).slice(0, 1) : this.groups;

  /** In order, a vote stands only while the steps before it do. */
  dropOutOfOrderVotes() {
    if (!this.isOrdered || this.isApproved()) return;
    const laterGroups = this.groups.slice(this.groups.indexOf(this.listOpenGroups()[0]) + 1);
    this.votes = this.votes.filter((vote) => !laterGroups.some((group) => vote.namesByGroup.has(group)));
  }

  /** A member may request changes, unless they have yet to vote and their only turn is still to come. */
  mayRequestChanges(id) {
    const person = getPerson(id);
    const { roles, grants } = this.people[person];
    if (person === REQUESTER || grants.some(({ by }) => by === getAddress(REQUESTER))) return false;
    const indexes = this.groups.flatMap(({ members }, index) =>
      [id, ...roles].some((name) => members.has(name)) ? index : [],
    );
    if (!indexes.length) return false;
    if (!this.isOrdered || this.votes.some((vote) => vote.person === person)) return true;
    const openIndex = this.groups.indexOf(this.listOpenGroups()[0]);
    return indexes.includes(openIndex) || indexes.at(-1) < openIndex;
  }

  vote(id) {
    const person = getPerson(id);
    const granters = this.people[person].grants.map(({ by }) => by.split("@")[0]);
    const related = [person, ...granters];
    if (related.includes(REQUESTER) || this.votes.some((vote) => related.includes(vote.person))) return;
    const matchNames = (names) => [id, ...this.people[person].roles].filter((name) => names.has(name));
    const listEligible = () => this.listOpenGroups().filter(({ members }) => matchNames(members).length);
    if (!listEligible().length) return;
    // Displacing a vote can reopen an earlier step. The voter then counts there, or is refused.
    const previousVotes = this.votes;
    this.votes = this.votes.filter((vote) => !vote.granters.includes(person));
    const eligible = listEligible();
    if (!eligible.length) {
      this.votes = previousVotes;
      return;
    }
    this.dropOutOfOrderVotes();
    const [own, other] = [true, false].map((isOwn) =>
      eligible.filter(({ policy }) => matchNames(policy).length > 0 === isOwn),
    );
    const unmet = other.filter((group) => this.countGroup(group) < group.quorum);
    const counted = [unmet.slice(0, 1), own, other.slice(0, 1)].find((groups) => groups.length);
    const namesByGroup = new Map(counted.map((group) => [group, new Set(matchNames(group.members))]));
    this.votes.push({ id, person, granters, namesByGroup });
  }
}

function addNextVersion(model, request, ruling) {
  model.votes = [];
  const number = (request.current?.number ?? 0) + 1;
  const cause = number === 1 ? "proposal" : "edit";
  return addVersion(request, { number, cause, args: {}, ruling, createdAt: model.now - 1, expiresAt: 1e9 }).request;
}

function validateRequest(model, request) {
  const voters = request.votes.map(({ user }) => model.findUser(user.id));
  const { voided } = validateVotes(request, voters);
  return voided.length ? voidVotes(request, voided, model.now).request : request;
}

const person = fc.constantFrom(...PEOPLE);
const name = fc.constantFrom(...ROLES, ...ROLES, ...PEOPLE);
const toDeciders = (names) => ({
  roles: names.filter((item) => ROLES.includes(item)),
  users: names.filter((item) => !ROLES.includes(item)),
});

/** For each step: its weight, its arguments, and its effect on the model and the request. */
const STEPS = {
  vote: [
    10,
    [fc.constantFrom(...CREDENTIALS)],
    (model, stored, id) => {
      const [user, request] = [model.findUser(id), validateRequest(model, stored)];
      if (!user || model.isApproved()) return request;
      model.vote(id);
      if (!mayDecide(user, request)) return request;
      const decision = { decision: "approve", version: request.current.number, digest: request.digest };
      try {
        return applyDecision(request, decision, { user, channel: "http", at: model.now }).request;
      } catch (error) {
        if (error instanceof Problem && error.code === "forbidden") return request;
        throw error;
      }
    },
  ],
  // The denied request is checked and discarded, so that the sequence continues.
  requestChanges: [
    2,
    [fc.constantFrom(...CREDENTIALS)],
    (model, stored, id) => {
      const [user, request] = [model.findUser(id), validateRequest(model, stored)];
      if (!user) return request;
      const applyTo = (target, decision) =>
        applyDecision(
          target,
          { decision, version: request.current.number, digest: request.digest, reason: "Less" },
          { user, channel: "http", at: model.now },
        ).request;
      if (model.mayRequestChanges(id)) {
        const denied = applyTo(request, "request_changes");
        expect([mayDecide(user, request), denied.status, denied.changesRequested]).toEqual([true, "denied", true]);
        expect(() => applyTo(denied, "approve")).toThrow(/already denied/);
      } else if (mayDecide(user, request)) expect(() => applyTo(request, "request_changes")).toThrow(/earlier step/);
      return request;
    },
  ],
  edit: [1, [], (model, request) => addNextVersion(model, request, request.current.ruling)],
  reassign: [
    2,
    [fc.nat(2), fc.uniqueArray(name, { minLength: 1, maxLength: 2 })],
    (model, request, index, names) => {
      const group = index % model.groups.length;
      model.groups[group].members = new Set(names);
      const action = { user: { id: "admin", roles: [] }, at: model.now };
      return applyReassignment(request, toDeciders(names), action, { group }).request;
    },
  ],
  escalate: [
    1,
    [],
    (model, stored) => {
      const request = validateRequest(model, stored);
      for (const group of model.listOpenGroups().filter(({ escalated }) => !escalated)) {
        group.escalated = true;
        for (const names of [group.policy, group.members]) names.add(ESCALATION_USER);
      }
      return remindOrEscalate(request, model.now).request;
    },
  ],
  addRole: [
    2,
    [person, fc.constantFrom(...ROLES), fc.option(person, { freq: 2 })],
    (model, request, id, role, by) => {
      model.people[id].roles.add(role);
      if (by && by !== id) model.people[id].grants.push({ by: getAddress(by), at: model.now });
      return request;
    },
  ],
  removeRole: [
    2,
    [person, fc.constantFrom(...ROLES)],
    (model, request, id, role) => {
      if (model.people[id].roles.delete(role)) model.people[id].revocations.push({ role, at: model.now });
      model.votes = model.votes.filter(
        (vote) =>
          vote.person !== id ||
          [...vote.namesByGroup.values()].map((names) => (names.delete(role) ? names.size : 1)).every(Boolean),
      );
      return request;
    },
  ],
  setDisabled: [
    2,
    [person, fc.boolean()],
    (model, request, id, disabled) => {
      model.people[id].disabled = disabled;
      if (!disabled) return request;
      model.people[id].revocations.push({ at: model.now });
      model.votes = model.votes.filter((vote) => vote.person !== id);
      return request;
    },
  ],
};

const anyStep = fc.oneof(
  ...Object.entries(STEPS).map(([step, [weight, parameters]]) => ({
    weight,
    arbitrary: fc.tuple(fc.constant(step), ...parameters),
  })),
);
const anyGroups = fc.uniqueArray(
  name.chain((item) =>
    fc.record({ name: fc.constant(item), quorum: fc.integer({ min: 1, max: ROLES.includes(item) ? 2 : 1 }) }),
  ),
  { minLength: 1, maxLength: 3, selector: (group) => group.name },
);

test.each([false, true])("each group counts the people that the model counts, in order: %s", async (isOrdered) => {
  const observed = new Set();
  const property = fc.property(anyGroups, fc.array(anyStep, { maxLength: 30, size: "max" }), (groups, steps) => {
    const model = new Model(groups, isOrdered);
    const escalate = { after: 1, users: [ESCALATION_USER] };
    const reviews = groups.map(({ name, quorum }) => review({ ...toDeciders([name]), quorum, escalate }));
    const requesterPerson = { id: `${REQUESTER}/key`, person: getAddress(REQUESTER) };
    const initial = {
      id: "request",
      threadId: "thread",
      tenant: "",
      requester: requesterPerson.id,
      requesterPerson,
      createdAt: 0,
    };
    const state = { callSite: {}, content: { salt: "salt" }, outcome: null, seq: 0, head: "" };
    let request = addNextVersion(
      model,
      { ...initial, ...state },
      isOrdered ? reviewInOrder(...reviews) : mergeReviews(reviews),
    );

    for (const [step, ...parameters] of steps) {
      model.now++;
      request = STEPS[step][2](model, request, ...parameters);
      model.dropOutOfOrderVotes();
      // Not kept, so that access can be lost and restored before the request sees it.
      const validated = validateRequest(model, request);
      expect({
        voters: countVotes(validated).map(({ votes }) => votes.map(({ user }) => user.id)),
        approved: validated.status === "approved",
        met: isQuorumMet(validated),
      }).toEqual({
        voters: model.groups.map((group) =>
          model.votes.filter((vote) => vote.namesByGroup.has(group)).map(({ id }) => id),
        ),
        approved: model.isApproved(),
        met: model.isApproved(),
      });
      for (const { reason } of validated.voidVotes ?? []) observed.add(reason);
      if (validated.status === "approved") {
        observed.add(`approved by ${groups.length} groups`);
        break;
      }
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 1000 });
  const approvals = [1, 2, 3].map((count) => `approved by ${count} groups`);
  const voidReasons = ["access_lost", isOrdered ? "earlier_step" : "granted_by_voter"];
  expect([...observed]).toEqual(expect.arrayContaining([...voidReasons, ...approvals]));
});
