import { allow, budget, deny, review, rule, strictest } from "countersign";
import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { evaluatePolicy } from "../../nodes/domain/policy.js";
import { appendVote, isQuorumMet } from "../../nodes/domain/quorum.js";

const requester = { id: "bot", roles: ["agent"], tenant: "acme" };
const thread = { id: "t", graph: "g" };
const evaluate = (policy, args = {}, overrides = {}) =>
  evaluatePolicy(policy, {
    action: "refund",
    tier: "purchase",
    args,
    preview: undefined,
    requester,
    thread,
    ...overrides,
  });

/** Evaluates `match` through an allow rule and a deny rule. If it is indeterminate, only the deny rule applies. */
async function evaluateMatch(match, args, overrides = {}) {
  const allowed = (await evaluate(rule("r", match, allow()), args, overrides)).kind === "allow";
  const denied = (await evaluate(rule("r", match, deny()), args, overrides)).kind === "deny";
  return allowed === denied ? allowed : denied ? "in doubt" : "wrong";
}

describe("conditions", () => {
  test.each([
    [{}, true],
    [{ action: "refund" }, true],
    [{ action: ["charge", "refund"], tier: "purchase" }, true],
    [{ action: "refund", tier: ["send", "delete"] }, false],
    [{ action: "refunds", amount: { over: 1 } }, false],
    [{ requester: { id: "bot", role: ["agent", "x"], tenant: "acme" } }, true],
    [{ requester: { id: "bot", tenant: "other" } }, false],
    [{ requester: { role: "requester" } }, false],
    [{ when: ({ args }) => args.urgent }, false],
  ])("%j is %s", async (match, expected) => expect(await evaluateMatch(match, {})).toBe(expected));

  test.each([
    [{ under: 20 }, { amount: 19.99 }, true],
    [{ under: 20 }, { amount: 20 }, false],
    [{ atMost: 20, atLeast: 20 }, { amount: 20 }, true],
    [{ over: 20 }, { amount: 20 }, false],
    [{ over: 0 }, { amount: 0 }, false],
    [{ of: "order.cents", over: 5 }, { order: { cents: 6 } }, true],
    [{ of: ({ args }) => args.a * args.b, over: 5 }, { a: 2, b: 3 }, true],
    [{ of: ({ args }) => args.a * args.b, over: 5 }, { a: 2 }, "in doubt"],
    [{ under: 20, currency: "USD" }, { amount: 1, currency: " usd" }, true],
    [{ under: 20, currency: "usd" }, { amount: 1, currency: "kwd" }, "in doubt"],
    [{ under: 20, currency: "usd" }, { amount: 1 }, "in doubt"],
    ...[undefined, null, "5", "", -1, [5], {}, false].map((amount) => [{ under: 20 }, { amount }, "in doubt"]),
  ])("amount %j of %j is %s", async (amount, args, expected) =>
    expect(await evaluateMatch({ amount }, args)).toBe(expected),
  );

  test.each([
    [{ to: ["ana@example.com"] }, true],
    [{ to: " Ana@EXAMPLE.com\r\n", cc: "", bcc: null }, true],
    [{ to: "Ana Lima <ana@example.com>, ben@example.com" }, true],
    [{ to: ["ana@xn--bcher-kva.example", "ben@BÜCHER.example"] }, true],
    [{ to: ["ana@a.b.corp.example"] }, true],
    [{ to: ["ana@corp.example"] }, false],
    [{ to: ["ana@notcorp.example"] }, false],
    [{ to: ["ana@mail.example.com"] }, false],
    [{ to: ["ana@example.com.else.test"] }, false],
    [{ to: ["ana@ex\u0430mple.com"] }, false],
    [{ to: ["ana@example.com"], bcc: ["x@else.test"] }, false],
    [{ to: "x@else.test;ana@example.com" }, false],
    [{ to: ["ana@example.com <x@else.test>"] }, "in doubt"],
    [{ to: ['"x@else.test"@example.com'] }, "in doubt"],
    [{ to: ["x%else.test@example.com"] }, "in doubt"],
    [{ to: ["x@else.test@example.com"] }, "in doubt"],
    [{ to: ["ana@example.com\nBcc: x@else.test"] }, "in doubt"],
    [{ to: ["ana@example.com", { address: "x@else.test" }] }, "in doubt"],
    [{ to: ["ana@[127.0.0.1]"] }, "in doubt"],
    [{ to: [] }, "in doubt"],
    [{ recipient: "ana@example.com" }, "in doubt"],
  ])("%j are all internal: %s", async (args, expected) => {
    const ours = ["@Example.com ", "bücher.example", "*.corp.example"];
    expect(await evaluateMatch({ recipients: { only: ours } }, args)).toBe(expected);
    expect(await evaluateMatch({ recipients: { outside: ours } }, args)).toBe(
      expected === "in doubt" ? expected : !expected,
    );
  });

  test.each([
    ["x@RIVAL.test", true],
    ["x@mail.rival.test", "in doubt"],
    ["x@rival.test.", "in doubt"],
    ["x@arrival.test", false],
  ])("%s is at a blocked domain: %s", async (email, expected) => {
    expect(await evaluateMatch({ recipients: { of: "email", any: "rival.test" } }, { email })).toBe(expected);
  });

  test.each([
    [{ any: "email" }, { set: { note: 1, email: null } }, true],
    [{ any: "email" }, { set: { note: 1 } }, false],
    [{ any: "email" }, { set: { Email: 1 } }, "in doubt"],
    [{ any: "email" }, {}, "in doubt"],
    [{ only: ["note", "tag"] }, { set: { note: 1 } }, true],
    [{ only: "note" }, { set: { note: 1, email: 1 } }, false],
    [{ only: "note" }, { set: {} }, "in doubt"],
    [{ of: "field", any: "email" }, { field: "email" }, true],
  ])("changes %j of %j is %s", async (changes, args, expected) =>
    expect(await evaluateMatch({ changes }, args)).toBe(expected),
  );

  test.each([
    [{ count: 10 }, false],
    [{ count: 11, related: [] }, true],
    [{ count: 1, related: [{ count: 10 }] }, true],
    [{ count: "11" }, "in doubt"],
    [undefined, "in doubt"],
  ])("more than 10 rows in %j: %s", async (preview, expected) => {
    expect(await evaluateMatch({ rows: { over: 10 } }, {}, { preview })).toBe(expected);
  });

  test.each([
    [{ actions: "refund" }, /actions.*The options are: action, tier/],
    [{ action: undefined }, /action/],
    [{ action: [] }, /action/],
    [{ tier: "buy" }, /"buy" is not one of/],
    [{ amount: { of: "cents" } }, /amount: needs over or/],
    [{ amount: { over: "5" } }, /amount.over/],
    [{ requester: { id: undefined } }, /requester: needs id/],
    [{ recipients: { only: "ana@example.com" } }, /is not a domain/],
  ])("%j is refused at once", (match, message) => expect(() => rule("r", match, allow())).toThrow(message));

  test("an invalid ruling and an async condition both throw", async () => {
    expect(() => rule("r", {}, true)).toThrow(/expected allow\(\)/);
    await expect(evaluate(rule("r", { when: async () => false }, allow()))).rejects.toThrow(/must not be async/);
    await expect(evaluate(strictest(rule("r", {}, allow()), () => false))).rejects.toThrow(/it returned false/);
  });

  test("an indeterminate review gives its reason, and excludes self-approval", async () => {
    const ruling = await evaluate(rule("small", { amount: { under: 20 } }, review({ self: true })));
    expect(ruling).toMatchObject({ rule: "small", self: false, reason: expect.stringContaining("amount") });
  });
});

function hasQuorum(ruling, voters, requester) {
  const request = { requester, current: { ruling }, deciders: ruling, votes: [] };
  for (const user of voters) request.votes = appendVote(request, { user, at: 0 });
  return isQuorumMet(request);
}

test("approvers of small amounts cannot decide an unreadable amount alone", async () => {
  const small = rule("small", { amount: { under: 20, currency: "usd" } }, review({ roles: ["junior"] }));
  const ruling = await evaluate(small, { amount: 1_000_000, currency: "eur" });
  const [junior, reviewer] = ["junior", "reviewer"].map((id) => ({ id, roles: [id] }));
  const enough = (voters) => hasQuorum(ruling, voters, "bot");
  expect([[junior], [reviewer], [junior, reviewer]].map(enough)).toEqual([false, false, true]);
});

describe("strictest", () => {
  const always = (name, ruling) => rule(name, {}, ruling);
  const [yes, no, maybe] = [always("yes", allow()), always("no", deny("No.")), always("maybe", review())];

  test("deny takes precedence over review, and review over allow; no ruling gives the default", async () => {
    expect(await evaluate(strictest(yes, no, maybe))).toEqual({ kind: "deny", reason: "No.", rule: "no" });
    expect(await evaluate(strictest([yes, maybe]))).toMatchObject({ kind: "review", rule: "maybe" });
    expect(await evaluate(strictest(yes, () => {}))).toMatchObject({ kind: "allow", rule: "yes" });
    expect(await evaluate(strictest())).toEqual(review());
  });

  test("reviews with the same approvers merge to the larger quorum and the shorter durations", async () => {
    const escalate = { after: "1h", roles: ["cfo"] };
    const a = review({
      roles: ["finance"],
      self: true,
      expiresIn: "3h",
      escalate: { after: "2h", roles: ["cfo", "x"] },
    });
    const b = review({ roles: ["finance"], quorum: 2, executeWithin: "5m", remindEvery: "10m", escalate });
    const both = { roles: ["finance"], quorum: 2, expiresIn: "3h", executeWithin: "5m", remindEvery: "10m" };
    expect(await evaluate(strictest(always("a", a), always("b", b)))).toEqual(
      review({ ...both, escalate: { ...escalate, after: "2h" }, rule: "a; b" }),
    );
  });

  test("a set of approvers meets several reviews only by meeting each, however they are nested", async () => {
    const roles = fc.subarray(["finance", "legal", "support"], { minLength: 1 });
    const reviews = fc.array(fc.record({ roles, quorum: fc.integer({ min: 1, max: 2 }), self: fc.boolean() }), {
      minLength: 1,
      maxLength: 4,
    });
    const property = fc.asyncProperty(reviews, fc.array(roles, { maxLength: 4 }), async (options, held) => {
      const [first, ...rest] = options.map((one, at) => always(`r${at}`, review(one)));
      const combined = await evaluate(strictest(strictest(rest), first));
      const named = (ruling) =>
        held
          .map((own, at) => ({ id: `u${at}`, roles: own }))
          .filter((user) => user.roles.some((role) => ruling.roles.includes(role)));
      const met = (ruling) => hasQuorum(ruling, named(ruling), "u0");
      if (met(combined)) expect(options.map((one) => met(review(one)))).not.toContain(false);
      else if (options.every(({ self }) => !self)) expect(options.map((one) => met(review(one)))).toContain(false);
    });
    await fc.assert(property, { seed: 4, numRuns: 300 });
  });

  test("a thousand matching rules still give a ruling that can be stored", async () => {
    const many = Array.from({ length: 1000 }, (_, at) => always(`rule ${at}`, review({ roles: [`team ${at}`] })));
    const ruling = await evaluate(strictest(many));
    expect(ruling.each).toHaveLength(1000);
    expect(ruling.rule).toMatch(/^rule 0; .* and 990 more$/);
  });
});

describe("budget", () => {
  const otherwise = review({ roles: ["finance"] });
  const daily = budget({ name: "refunds", amount: "cents", per: "customer", limit: 200, window: "1d", otherwise });
  const keyOf = async (customer) => (await evaluate(daily, { cents: 1, customer })).budgets[0].key;

  test("all spellings of a holder share one budget, whose key does not contain the holder", async () => {
    expect(await keyOf(" Ana@Example.com\u200b")).toBe(await keyOf("ana@example.com"));
    expect(await keyOf("007")).toBe(await keyOf(7));
    // A pattern that backtracks would take minutes over this.
    expect(await keyOf(`${"0".repeat(900_000)}x`)).not.toBe(await keyOf("x"));
    expect(await keyOf("ben")).not.toBe(await keyOf("ana"));
    expect(await keyOf("ana@example.com")).not.toContain("ana@");
  });

  test("a broader allow rule does not bypass it, and two rules charge it once", async () => {
    const ruling = await evaluate(strictest(rule("all", {}, allow()), rule("a", {}, daily), rule("b", {}, daily)), {
      cents: 5,
      customer: 1,
    });
    expect(ruling).toMatchObject({
      rule: "a; b",
      budgets: [{ amount: 5, limit: 200 }],
      otherwise: { roles: ["finance"], rule: "a; b" },
    });
  });

  test.each([
    { customer: 1 },
    { cents: -5, customer: 1 },
    { cents: "5", customer: 1 },
    { cents: 5 },
    { cents: 5, customer: {} },
  ])("%j cannot be counted, so it is reviewed", async (args) => {
    const small = rule("small", { amount: { of: "cents", under: 20 } }, daily);
    expect(await evaluate(strictest(rule("all", {}, allow()), small), args)).toMatchObject({
      kind: "review",
      roles: expect.arrayContaining(["finance"]),
      rule: "small",
    });
  });
});
