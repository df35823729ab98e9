import { allow, review, reviewInOrder, strictest } from "countersign";
import { afterAll, expect, test } from "vitest";
import { startMailHarness } from "../notifications/support.js";

const [manager, finance] = [review({ roles: ["reviewer"] }), review({ roles: ["finance"] })];
const ordered = reviewInOrder(manager, finance);
const POLICIES = {
  ordered: () => ordered,
  combined: strictest(
    () => ordered,
    () => review({ users: ["fay"] }),
    () => ordered,
  ),
  escalating: () => reviewInOrder(manager, review({ roles: ["finance"], escalate: { after: "1h", users: ["ben"] } })),
  self: () => reviewInOrder(review({ self: true }), finance),
};
const harness = await startMailHarness({ keep: true, policy: (call) => POLICIES[call.args.policy](call) });
const { approve, deny, read, post, people, until, waitForDelivery } = harness;
afterAll(async () => {
  await harness.service.close({ timeout: "2s" });
  await harness.inbox.close();
});
const createRequest = (policy = "ordered") => harness.createRequest({ policy });
const listRecipients = async (request) =>
  (await waitForDelivery(request))
    .filter(({ status }) => status === "sent")
    .map(({ recipient }) => recipient)
    .sort();

test("a later step is notified and may decide only after the earlier one", async () => {
  const request = await createRequest();
  expect(await listRecipients(request)).toEqual(["ana", "ben", "rita"]);
  expect(await read(request, "fay")).toMatchObject({
    can: { decide: false },
    groups: [
      { step: 1, waiting: false },
      { step: 2, waiting: true },
    ],
  });
  for (const decide of [approve, deny]) expect((await decide(request, "fay")).status).toBe(403);
  expect((await approve(request, "ana")).body.status).toBe("pending");
  expect(await listRecipients(request)).toEqual(["ana", "ben", "fay", "finn", "rita"]);
  expect((await approve(request, "ben")).body.detail).toMatch(/already has its approvals/);
  await approve(request, "fay");
  await until(request, { outcome: "succeeded" });
});

test("one person counts in one step, and an edit restarts the order", async () => {
  people.both = { id: "both", roles: ["reviewer", "finance"] };
  const request = await createRequest();
  await approve(request, "both");
  expect((await approve(request, "both")).body.groups).toMatchObject([{ votes: ["both"] }, { votes: [] }]);
  const { body: edited } = await post("fay", `/v1/requests/${request.id}/versions`, {
    version: 1,
    args: { ...request.args, cents: 6 },
  });
  expect((await approve(edited, "fay")).status).toBe(403);
  await approve(edited, "ana");
  await approve(edited, "both");
  await until(request, { outcome: "succeeded" });
  delete people.both;
});

test("with strictest, a member of a step and of an unordered group votes once, in the step's turn", async () => {
  const request = await createRequest("combined");
  expect(request.groups.map(({ step }) => step)).toEqual([1, 2, undefined]);
  expect((await approve(request, "fay")).status).toBe(403);
  await approve(request, "ana");
  await approve(request, "fay");
  await until(request, { outcome: "succeeded" });
});

test("a substitute waits for the step's turn", async () => {
  const request = await createRequest();
  people.sub = { id: "sub", roles: ["staff"] };
  expect((await post("admin", `/v1/requests/${request.id}/reassign`, { group: 1, users: ["sub"] })).status).toBe(200);
  expect((await approve(request, "sub")).status).toBe(403);
  expect((await waitForDelivery(request)).filter(({ status }) => status === "failed")).toEqual([]);
  await approve(request, "ana");
  await approve(request, "sub");
  await until(request, { outcome: "succeeded" });
});

test("a step escalates after its own delay, counted from its start", async () => {
  const request = await createRequest("escalating");
  await harness.advanceTime(2 * 3_600_000);
  expect((await approve(request, "ana")).body.groups[1].users).toEqual([]);
  expect((await approve(request, "ben")).status).toBe(403);
  await harness.advanceTime(3_600_000);
  await until(request, { groups: [{ users: [] }, { users: ["ben"] }] });
  await approve(request, "ben");
  await until(request, { outcome: "succeeded" });
});

test("a step with `self` and no names includes the requester", async () => {
  const { request } = await harness.run("refunds", { args: { cents: 1, policy: "self" } }, { as: people.rita });
  expect((await approve(request, "rita")).body.groups).toMatchObject([{ met: true }, { met: false }]);
});

test("steps must be reviews, and nested orders are flattened", () => {
  expect(() => reviewInOrder()).toThrow(/reviewInOrder/);
  expect(() => reviewInOrder(manager, allow())).toThrow(/expected review/);
  expect(reviewInOrder(ordered, ordered).each.map(({ order }) => order.step)).toEqual([1, 2, 3, 4]);
});
