import { allow, budget, defineAction, NotExecuted, partial, review, rule, strictest } from "countersign";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { startKit } from "../support/kit.js";

const paid = [];
const refund = defineAction({
  name: "refund",
  tier: "purchase",
  schema: z.object({ customer: z.string(), amount: z.number(), ends: z.string().optional() }),
  execute: (args) => {
    if (args.ends === "failed") throw new NotExecuted("Declined");
    paid.push(args);
    if (args.ends === "unknown") throw new Error("No answer");
    return args.ends === "partial" ? partial({}) : {};
  },
});
const search = defineAction({ name: "search", tier: "read", schema: z.object({}), execute: () => "found" });
const publish = defineAction({
  name: "publish",
  tier: "send",
  schema: z.object({ kind: z.array(z.string()) }),
  execute: (_args, { requestId }) => paid.push({ customer: requestId }),
});

const matchKind = (kind) => ({ action: "publish", when: ({ args }) => args.kind.includes(kind) });
const daily = { name: "refunds", amount: "amount", per: "customer", limit: 200, window: "1d" };
const patient = {
  roles: ["finance"],
  expiresIn: "4h",
  remindEvery: "1h",
  escalate: { after: "150m", users: ["cleo"] },
};
const kit = await startKit({
  actions: [refund, search, publish],
  users: {
    fay: { roles: ["finance"] },
    finn: { roles: ["finance"] },
    lea: { roles: ["legal"] },
    cleo: { roles: [] },
    elsewhere: { roles: ["agent"], tenant: "other" },
  },
  policy: strictest(
    rule("small refunds", { action: "refund" }, budget({ ...daily, otherwise: review({ roles: ["finance"] }) })),
    rule(
      "weekly",
      { action: "refund" },
      budget({ ...daily, limit: 300, window: "7d", otherwise: review({ roles: ["finance"] }) }),
    ),
    rule("searches", { action: "search" }, budget({ name: "searches", amount: () => 1, limit: 1, window: "1h" })),
    rule("money", matchKind("money"), review({ roles: ["finance"] })),
    rule("contract", matchKind("contract"), review({ roles: ["legal"] })),
    rule("slow", matchKind("slow"), review(patient)),
    rule("anything goes", {}, allow()),
  ),
});
const countPayments = (customer) => paid.filter((call) => call.customer === customer).length;
const proposeRefund = (customer, amount, ends?, as?) => kit.propose(refund, { customer, amount, ends }, { as });
const listEventTypes = async (request) => (await kit.events(request)).map(({ type }) => type);

describe("a budget", () => {
  test("is enforced when two replicas claim calls concurrently, and the excess is reviewed", async () => {
    await kit.addReplica();
    // Delays each claim between summing and committing, where a concurrent claim could miss it.
    await kit.db.script(`
      create function {schema}.linger() returns trigger language plpgsql as 'begin perform pg_sleep(0.05); return null; end';
      create trigger linger after insert on {schema}.spends for each row execute function {schema}.linger()`);
    const body = { action: "refund", args: { customer: "split", amount: 19 } };
    const made = await Promise.all(
      Array.from({ length: 30 }, (_, at) => kit.call("POST", "/v1/requests", { body, replica: at % 2 })),
    );
    await kit.idle();
    const requests = await Promise.all(made.map((request) => kit.request(request)));
    const held = requests.filter(({ status }) => status === "pending");
    expect([countPayments("split"), held.length]).toEqual([10, 20]);
    expect(held[0]).toMatchObject({
      deciders: { roles: ["finance"] },
      ruling: { rule: "small refunds; weekly", reason: expect.stringContaining("budget") },
    });

    // A reviewed call does not charge the budget, and each customer and tenant has its own.
    expect((await kit.approve(held[0], { as: "fay" })).outcome).toBe("succeeded");
    expect((await proposeRefund("split", 10)).outcome).toBe("succeeded");
    expect((await proposeRefund(" SPLIT", 1)).status).toBe("pending");
    expect((await proposeRefund("another", 200)).outcome).toBe("succeeded");
    expect((await proposeRefund("split", 200, undefined, "elsewhere")).outcome).toBe("succeeded");
  });

  test.each([
    ["failed", "approved"],
    ["partial", "pending"],
    ["unknown", "pending"],
  ])("after a call that is %s, the next is %s", async (ends, status) => {
    expect((await proposeRefund(ends, 200, ends)).outcome).toBe(ends);
    expect((await proposeRefund(ends, 200)).status).toBe(status);
  });

  test("is released when an unknown outcome is settled as failed", async () => {
    const lost = await proposeRefund("lost", 200, "unknown");
    await kit.clock.advance("1m");
    await kit.settle(lost, "failed", { as: "fay" });
    expect((await proposeRefund("lost", 200)).outcome).toBe("succeeded");
  });

  test("is released as its window slides, while a longer window still applies", async () => {
    await proposeRefund("regular", 200);
    await kit.clock.advance("23h");
    expect((await proposeRefund("regular", 1)).status).toBe("pending");
    await kit.clock.advance("2h");
    expect((await proposeRefund("regular", 101)).status).toBe("pending");
    expect((await proposeRefund("regular", 100)).outcome).toBe("succeeded");
  });

  test("also limits reads", async () => {
    expect([(await kit.propose(search, {})).result, (await kit.propose(search, {})).status]).toEqual([
      "found",
      "pending",
    ]);
  });
});

describe("two rules that name different people", () => {
  const both = { kind: ["money", "contract"] };

  test("each need their own approval", async () => {
    const request = await kit.propose(publish, both);
    expect(request.ruling).toMatchObject({ rule: "money; contract", reason: "It needs 1 of finance, and 1 of legal." });
    await kit.approve(request, { as: "fay" });
    expect((await kit.approve(request, { as: "finn" })).status).toBe("pending");
    expect((await kit.approve(request, { as: "lea" })).outcome).toBe("succeeded");
    expect(countPayments(request.id)).toBe(1);
  });

  test("are not satisfied by a voter who has since moved from one group to the other", async () => {
    kit.users.mover = { roles: ["legal"] };
    const request = await kit.propose(publish, both);
    await kit.approve(request, { as: "mover" });
    kit.users.mover = { roles: ["finance"] };
    expect(await kit.approve(request, { as: "fay" })).toMatchObject({ status: "pending", outcome: null });
    expect((await kit.approve(request, { as: "lea" })).outcome).toBe("succeeded");
  });
});

describe("a request with no decision", () => {
  test("triggers reminders and an escalation, and then expires", async () => {
    const request = await kit.propose(publish, { kind: ["slow"] });
    for (let hour = 1; hour <= 3; hour++) {
      await expect(kit.approve(request, { as: "cleo" })).rejects.toMatchObject({ status: 404 });
      await kit.clock.advance("1h");
    }
    expect(await kit.request(request)).toMatchObject({
      ...{ status: "pending", votes: [], digest: request.digest, expiresAt: request.expiresAt },
      deciders: { roles: ["finance"], users: ["cleo"] },
    });
    await kit.clock.advance("1h");
    expect(await listEventTypes(request)).toEqual([
      "proposed",
      "reminded",
      "reminded",
      "escalated",
      "reminded",
      "expired",
    ]);
    expect(countPayments(request.id)).toBe(0);
  });

  test("can be approved by the escalation target", async () => {
    const request = await kit.propose(publish, { kind: ["slow"] });
    await kit.clock.advance("3h");
    expect((await kit.approve(request, { as: "cleo" })).outcome).toBe("succeeded");
  });

  test("can be reassigned by an admin, which approves nothing and removes the original approvers", async () => {
    const request = await kit.propose(publish, { kind: ["money"] });
    const reassign = (as) =>
      kit.call("POST", `/v1/requests/${request.id}/reassign`, { as, body: { users: ["cleo"], note: "Fay is away" } });
    for (const as of ["agent", "fay"]) await expect(reassign(as)).rejects.toMatchObject({ status: 403 });
    expect(await reassign("admin")).toMatchObject({ status: "pending", votes: [], expiresAt: request.expiresAt });
    expect((await kit.events(request)).at(-1)).toMatchObject({
      type: "reassigned",
      actor: "admin",
      facts: { users: ["cleo"] },
    });
    await expect(kit.approve(request, { as: "fay" })).rejects.toMatchObject({ status: 404 });
    expect(countPayments(request.id)).toBe(0);
    expect((await kit.approve(request, { as: "cleo" })).outcome).toBe("succeeded");
  });
});
