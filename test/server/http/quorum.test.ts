// Votes belong to people and count for each group, through the HTTP API and a custom identity.
import { review, strictest } from "countersign";
import { afterAll, beforeEach, describe, expect, test } from "vitest";
import { SealKey } from "../../../server/services/audit/key.js";
import { verifyAuditLog } from "../../../server/services/audit/verify.js";
import { createUserDirectory } from "../../support/people.js";
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";

const AUDIT_KEY = "a key that seals the audit log of these tests";
const action = createRecordingAction();
const policy = (call) => strictest(call.args.reviews.map((options) => () => review(options)))(call);
const { service, people, run, get, post, read, approve, until, events } = await startService({
  keep: true,
  graphs: { call: createSingleCallGraph(action) },
  policy,
  auditKey: AUDIT_KEY,
});
afterAll(async () => {
  expect((await verifyAuditLog(service.parts.db, new SealKey(AUDIT_KEY))).faults).toEqual([]);
  await service.close({ timeout: "2s" });
});
beforeEach(() => {
  for (const id of Object.keys(people)) delete people[id];
  Object.assign(people, createUserDirectory().people);
  action.effects.length = 0;
});

const TWO_REVIEWERS = { roles: ["reviewer"], quorum: 2 };
const ANA_AND_FINANCE = [{ users: ["ana"] }, { roles: ["finance"] }];

const proposeCall = async (reviews, as = "bot") =>
  (await run("call", { args: { cents: 1, reviews: [reviews].flat() } }, { as: people[as] })).request;
const reassignRequest = (request, body) => post("admin", `/v1/requests/${request.id}/reassign`, body);
const getTime = () => service.parts.clock.now();

function addUser(id, fields = {}) {
  people[id] = { id, roles: ["reviewer"], ...fields };
}

async function expectPending(request, voters) {
  expect(await read(request)).toMatchObject({ status: "pending", votes: voters.map((by) => ({ by })) });
  expect(action.effects).toEqual([]);
}

async function expectExecutedBy(request, voter) {
  await approve(request, voter);
  await until(request, { outcome: "succeeded" });
  expect(action.effects).toHaveLength(1);
}

describe.each([{ person: "ana" }, { email: " ANA@example.com" }])("a second credential with %o", (fields) => {
  test("casts no second vote", async () => {
    addUser("key", fields);
    const request = await proposeCall(TWO_REVIEWERS);
    await approve(request, "ana");
    await approve(request, "key");
    await expectPending(request, ["ana"]);
    expect(await read(request, "key")).toMatchObject({
      can: { decide: false },
      cannotApprove: "The same person has already voted.",
    });
    await expectExecutedBy(request, "ben");
  });

  test("cannot propose a call that the first credential approves", async () => {
    addUser("key", { ...fields, roles: ["requester"] });
    const request = await proposeCall({}, "key");
    expect((await approve(request, "ana")).body.detail).toBe(
      `User ana may not decide their own request ${request.id}.`,
    );
    const { items } = (await get("ana", `/v1/requests?thread=${request.threadId}`)).body;
    expect(items).toMatchObject([{ can: { decide: false, edit: false } }]);
    await expectExecutedBy(request, "ben");
  });
});

test("two users with distinct `person` values may share a mailbox", async () => {
  for (const id of ["ana", "ben"]) addUser(id, { person: id, email: "team@example.com" });
  const request = await proposeCall(TWO_REVIEWERS);
  await approve(request, "ana");
  await expectExecutedBy(request, "ben");
});

describe("access granted after the request was made", () => {
  test.each([
    ["ana", "new"],
    ["new", "ana"],
  ])("by a voter is not a second person: %s, then %s", async (...voters) => {
    const request = await proposeCall(TWO_REVIEWERS);
    addUser("new", { grants: [{ by: "ana", at: getTime() }] });
    for (const voter of voters) await approve(request, voter);
    await expectPending(request, ["ana"]);
    expect((await read(request, "new")).can.decide).toBe(false);
    await expectExecutedBy(request, "ben");
  });

  test("by the requester cannot approve", async () => {
    const request = await proposeCall({}, "rita");
    addUser("new", { grants: [{ by: "rita", at: getTime() }] });
    expect((await approve(request, "new")).status).toBe(403);
    await expectPending(request, []);
  });

  test("does not void an earlier vote, and earlier grants do not matter", async () => {
    addUser("old", { grants: [{ by: "ana", at: getTime() - 1000 }] });
    const request = await proposeCall(TWO_REVIEWERS);
    await approve(request, "old");
    people.old.grants = [{ by: "ana", at: getTime() + 1000 }];
    await expectExecutedBy(request, "ana");
  });
});

describe("a reassignment", () => {
  test.each(["ben", "fay"])("to %s counts in one group only", async (substitute) => {
    const request = await proposeCall(ANA_AND_FINANCE);
    expect((await reassignRequest(request, { group: 0, users: [substitute] })).status).toBe(200);
    expect((await events(request)).at(-1).facts).toEqual({ group: 0, roles: [], users: [substitute] });
    expect((await approve(request, "ana")).status).toBe(404);
    expect((await approve(request, substitute)).body.groups).toEqual([
      { index: 0, roles: [], users: [substitute], quorum: 1, votes: [substitute], met: true },
      { index: 1, roles: ["finance"], users: [], quorum: 1, votes: [], met: false },
    ]);
    await expectPending(request, [substitute]);
    await expectExecutedBy(request, "finn");
  });

  test.each([undefined, 2])("with the group %s, of two, is rejected", async (group) => {
    const { status, body } = await reassignRequest(await proposeCall(ANA_AND_FINANCE), { group, users: ["ben"] });
    expect([status, body.remedy]).toEqual([400, "Set `group` to one of: 0 (ana); 1 (finance)."]);
  });

  test("keeps a valid vote, and needs only the remaining approvers", async () => {
    const request = await proposeCall({ users: ["ana", "ben"], quorum: 2 });
    await approve(request, "ana");
    expect((await reassignRequest(request, { users: ["fay"] })).status).toBe(200);
    await expectExecutedBy(request, "fay");
    expect((await read(request)).votes).toMatchObject([{ by: "ana" }, { by: "fay" }]);
  });

  test("is rejected if its users have already voted, or are one person", async () => {
    const request = await proposeCall([{ users: ["ana"] }, { roles: ["finance"], quorum: 2 }]);
    await approve(request, "ana");
    addUser("key", { person: "ben" });
    for (const excluded of ["ana", "key"]) {
      const { status, body } = await reassignRequest(request, { group: 1, users: ["ben", excluded] });
      expect([status, body.detail]).toEqual([400, expect.stringContaining(`person: ${excluded}.`)]);
    }
  });

  test("does not apply to the admin's other credential, by id or by role", async () => {
    addUser("key", { person: "admin", roles: ["finance"] });
    const request = await proposeCall({});
    expect((await reassignRequest(request, { users: ["key"] })).status).toBe(403);
    await reassignRequest(request, { roles: ["finance"] });
    expect((await approve(request, "key")).status).toBe(403);
    await expectExecutedBy(request, "fay");
  });

  test.each([
    [{ users: [" BEN ", "Ben@Example.com", "Ben B. <ben@example.com>"] }, { roles: [], users: ["ben"] }],
    [{ roles: [" Finance"] }, { roles: ["finance"], users: [] }],
  ])("normalizes %o", async (body, deciders) => {
    expect((await reassignRequest(await proposeCall({}), body)).body.deciders).toEqual(deciders);
  });

  test("rejects and names each ineligible user or role", async () => {
    people.ben.name = "Ben Brown";
    const request = await proposeCall({}, "rita");
    const names = { users: ["Ben Brown", "nobody", "stranger", "bot", "rita"], roles: ["finanse", "agent"] };
    for (const [field, values] of Object.entries(names)) {
      for (const value of values) {
        const { status, body } = await reassignRequest(request, { [field]: [value] });
        expect([status, body.detail]).toEqual([400, expect.stringContaining(`"${value}"`)]);
      }
    }
    expect(await events(request)).toHaveLength(1);
  });

  test("has candidates, for admins only", async () => {
    const request = await proposeCall([TWO_REVIEWERS, { roles: ["finance"] }], "rita");
    await approve(request, "ana");
    const path = `/v1/requests/${request.id}/candidates`;
    expect((await get("admin", path)).body).toMatchObject({
      users: [{ id: "ben" }, { id: "fay" }, { id: "finn" }],
      roles: ["finance", "reviewer"],
    });
    expect((await get("admin", `${path}?q=FIN`)).body).toMatchObject({ users: [{ id: "finn" }], roles: ["finance"] });
    expect((await get("ben", path)).status).toBe(403);
  });
});

describe("a vote is void", () => {
  test("once its voter is deleted, and stays void if they are restored", async () => {
    const request = await proposeCall(TWO_REVIEWERS);
    await approve(request, "ana");
    const { ana } = people;
    delete people.ana;
    expect(await read(request)).toMatchObject({ votes: [], voidVotes: [{ by: "ana", reason: "access_lost" }] });
    people.ana = ana;
    await approve(request, "ben");
    await expectPending(request, ["ben"]);
    await expectExecutedBy(request, "ana");
  });

  test.each([undefined, "reviewer"])("after a revocation of the role %s that nothing observed", async (role) => {
    const request = await proposeCall(TWO_REVIEWERS);
    await approve(request, "ana");
    people.ana.revocations = [{ role, at: getTime() }];
    await approve(request, "ben");
    await expectPending(request, ["ben"]);
  });

  test("when a voter named by id loses every role, and they cannot vote again", async () => {
    const request = await proposeCall({ users: ["ana", "ben"], quorum: 2 });
    await approve(request, "ana");
    people.ana.roles = [];
    await approve(request, "ben");
    expect((await approve(request, "ana")).status).toBe(403);
    await expectPending(request, ["ben"]);
  });
});
