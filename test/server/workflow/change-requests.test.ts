import { allow, gatedTools, review } from "countersign";
import { createAgent } from "langchain";
import { expect, test } from "vitest";
import { startKit } from "../../support/kit.js";
import { createScriptedModel, createUserInput } from "../../support/model.js";
import { createRecordingAction } from "../../support/service.js";

const refund = createRecordingAction();
const credit = createRecordingAction({ name: "credit" });
const lookup = createRecordingAction({ name: "lookup", tier: "read" });
/** The latest user message lists the tool calls of each step. */
const model = createScriptedModel((messages) => {
  const turn = messages.slice(messages.findLastIndex(({ type }) => type === "human"));
  const calls = JSON.parse(turn[0].text)[turn.filter(({ type }) => type === "ai").length];
  return calls?.map(([name, cents]) => ({ name, args: { cents } })) ?? "done";
});
const kit = await startKit({
  graphs: { agent: createAgent({ model, tools: gatedTools([refund, credit, lookup]) }) },
  actions: [refund],
  users: { fay: { roles: ["finance"] }, otherAgent: { roles: ["agent"] } },
  policy: ({ args }) => (args.cents < 100 ? allow() : review({ roles: ["finance"] })),
});
const as = "fay";
const listPending = async (target) => (await kit.thread(target)).requests.filter(({ status }) => status === "pending");

async function startWithChangeRequest(...laterSteps) {
  refund.effects.length = 0;
  const { requests } = await kit.start("agent", createUserInput(JSON.stringify([[["refund", 500]], ...laterSteps])));
  return kit.requestChanges(requests[0], { as, reason: "Refund less" });
}

test("the agent is asked to propose again, and the same approvers review a call that the policy allows", async () => {
  const first = await startWithChangeRequest([["lookup", 1]], [["refund", 50]], [["refund", 7]]);
  expect(first).toMatchObject({ status: "denied", changesRequested: true, reason: "Refund less", outcome: null });
  expect(model.results[0]).toMatch(/^Changes requested\..*Propose the call again.*Refund less$/);
  await kit.restart();
  const [second] = await listPending(first);
  expect(second).toMatchObject({
    args: { cents: 50 },
    revises: { requestId: first.id, by: as },
    deciders: first.deciders,
  });
  expect(second.earlierDenial).toBeUndefined();
  expect((await kit.events(second))[0].facts.revises).toBe(first.id);
  expect(refund.effects).toEqual([]);
  await kit.approve(second, { as });
  // The approval closes the change request, so the policy decides the third call.
  expect(refund.effects).toEqual([{ cents: 50 }, { cents: 7 }]);
});

test.each([
  ["the same call", [["refund", 500]]],
  ["another action", [["credit", 50]]],
  [
    "a call that is split in two",
    [
      ["refund", 40],
      ["refund", 41],
    ],
  ],
])("%s is reviewed", async (_, calls) => {
  const first = await startWithChangeRequest(calls);
  expect((await listPending(first)).map(({ revises }) => revises.requestId)).toEqual(calls.map(() => first.id));
  expect([...refund.effects, ...credit.effects]).toEqual([]);
});

test("a change request applies to the same action in a later turn", async () => {
  const first = await startWithChangeRequest();
  const input = createUserInput(JSON.stringify([[["refund", 50]]]));
  await kit.call("POST", `/v1/threads/${first.threadId}/input`, { body: { input }, as: "agent" });
  await kit.idle();
  expect(await listPending(first)).toMatchObject([{ revises: { requestId: first.id } }]);
});

test("an external agent's next proposal is reviewed, and another agent's is not", async () => {
  const first = await kit.requestChanges(await kit.propose(refund, { cents: 500 }), { as, reason: "Less" });
  const answer = await kit.call("GET", `/v1/requests/${first.id}/answer`, { as: "agent" });
  expect(answer).toMatchObject({ status: "denied", changesRequested: true, reason: "Less" });
  expect(await kit.propose(refund, { cents: 1 }, { as: "otherAgent" })).toMatchObject({ outcome: "succeeded" });
  const second = await kit.propose(refund, { cents: 2 });
  expect(second).toMatchObject({ status: "pending", revises: { requestId: first.id } });
  await kit.approve(second, { as });
  expect(await kit.propose(refund, { cents: 3 })).toMatchObject({ outcome: "succeeded" });
});

test("it needs a reason, can be repeated, and excludes any other decision", async () => {
  const request = await kit.propose(refund, { cents: 500 }, { as: "requester" });
  await expect(kit.requestChanges(request, { as, reason: " " })).rejects.toMatchObject({ status: 400 });
  await kit.requestChanges(request, { as, reason: "Less" });
  await kit.requestChanges(request, { as, reason: "Less" });
  await expect(kit.deny(request, { as })).rejects.toMatchObject({ code: "already_decided" });
  await expect(kit.approve(request, { as })).rejects.toMatchObject({ code: "already_decided" });
  expect(await kit.events(request)).toMatchObject([{}, { type: "denied", facts: { changesRequested: true } }]);
});
