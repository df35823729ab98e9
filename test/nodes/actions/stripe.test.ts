import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { stripeCharge, stripeRefund } from "countersign/actions";
import { afterAll, beforeEach, describe, expect, test } from "vitest";
import { root } from "../../support/database.js";
import { checkCrashOutcomes, startKit } from "../../support/kit.js";
import { createStripeError, startStripe } from "../../support/providers/stripe.js";

const stripe = await startStripe();
afterAll(stripe.close);
const refund = stripeRefund({ stripe: stripe.client });
const charge = stripeCharge({ stripe: stripe.client, seller: "Sample Shop" });
const discreet = stripeCharge({ name: "discreet", stripe: stripe.client, sensitive: ["items", "customer"] });
const kit = await startKit({ actions: [refund, charge, discreet] });
const runAction = async (action, args) => kit.approve(await kit.propose(action, args));
const items = [{ name: "Lamp", quantity: 2, unitAmount: 1250 }];
const NO_RETRY = { "stripe-should-retry": "false" };
const busy = { instead: createStripeError(429, "rate_limit_error", "Too many requests") };

beforeEach(() => {
  stripe.pending = false;
  stripe.faults.length = 0;
});

describe.each([
  ["refund", refund, () => ({ payment: stripe.addPayment().charge.id, amount: 2000 }), stripe.refunds],
  ["charge", charge, () => ({ customer: stripe.addCustomer().customer.id, items, currency: "usd" }), stripe.payments],
])("a %s", (_kind, action, args, all) => {
  const madeBy = ({ id }) => all().filter(({ metadata }) => metadata.countersign_request === id);

  test.each([
    ["a rate limit", [busy, busy], "succeeded", 1],
    ["a rate limit that forbids a retry", [{ instead: { ...busy.instead, headers: NO_RETRY } }], "failed", 0],
    ["a lost answer, then only rate limits", [{ after: "drop" }, ...Array(9).fill(busy)], "succeeded", 1],
    ["a lost answer", [{ after: "drop" }, { after: "drop" }], "succeeded", 1],
    ["a lost answer, then a rate limit on the SDK's own resend", [{ after: "drop" }, busy], "succeeded", 1],
    ["a gateway that never passed it on", [{ instead: { status: 502 } }], "succeeded", 1],
    ["a 500 that took effect", [{ stored: "with effect" }], "succeeded", 1],
    ["a 500 that has not, so far", [{ stored: "without effect" }], "unknown", 0],
  ])("records the correct outcome after %s", async (_name, faults, outcome, effects) => {
    stripe.faults.push(...faults);
    const request = await kit.follow(await runAction(action, args()));
    expect([request.outcome, madeBy(request).length]).toEqual([outcome, effects]);
  });

  test.each([
    ["succeeded", "succeeded"],
    ["canceled", "failed"],
  ])("that is pending is polled until it has %s", async (status, outcome) => {
    stripe.pending = true;
    const request = await runAction(action, args());
    await kit.clock.advance("2h");
    const [made] = madeBy(request);
    expect(await kit.request(request)).toMatchObject({ outcome: "executing", providerId: made.id });
    made.status = status;
    expect(await kit.follow(request)).toMatchObject({ outcome, attempts: [{}] });
  });

  test("is not repeated after Stripe's idempotency window", async () => {
    stripe.faults.push(...Array(10).fill({ instead: { status: 502 } }));
    const request = await runAction(action, args());
    await kit.clock.advance("23h");
    stripe.faults.length = 0;
    expect((await kit.follow(request)).outcome).toBe("unknown");
    expect(madeBy(request)).toEqual([]);
  });

  test("is created once after a crash, with no manual step", async () => {
    expect(await checkCrashOutcomes(action, { args, effects: () => all().length })).toEqual({
      "crash before the effect": ["succeeded", 1],
      "crash after the effect": ["succeeded", 1],
    });
  });
});

test("a refund shows item, total, currency, seller and account, and does not store the API key", async () => {
  const { intent, charge: paid } = stripe.addPayment();
  const request = await kit.propose(refund, { payment: intent.id });
  expect(request.display).toMatchObject({
    title: "Refund 50.00 USD for Order 7 (test mode)",
    view: { total: 5000, currency: "usd", seller: "Sample Shop (acct_1)", account: "visa ending in 4242" },
  });
  const done = await kit.approve(request);
  expect(stripe.refunds().at(-1)).toMatchObject({ id: done.providerId, charge: paid.id, amount: 5000 });
  expect(stripe.requests.findLast(({ method }) => method === "POST").headers["idempotency-key"]).toBe(
    done.idempotencyKey,
  );
  expect(JSON.stringify([done, await kit.events(done), await kit.thread(done)])).not.toContain(stripe.key);
});

test("a second refund of one payment is reviewed again after the first succeeds", async () => {
  const { charge: paid } = stripe.addPayment();
  const propose = () => kit.propose(refund, { payment: paid.id, amount: 2000 });
  const [first, second] = [await propose(), await propose()];
  await kit.approve(first);
  expect(await kit.approve(second)).toMatchObject({ status: "pending", cause: "drift", preview: { refunded: 2000 } });
  expect(paid.amount_refunded).toBe(2000);
});

test("a charge uses the displayed card, even if the default changes", async () => {
  const { customer, method } = stripe.addCustomer();
  const request = await kit.propose(charge, { customer: customer.id, items, currency: " EUR" });
  expect(request.display.view).toMatchObject({ items: [{ name: "Lamp", quantity: 2, amount: 2500 }], total: 2500 });
  customer.invoice_settings.default_payment_method = "pm_other";
  await kit.approve(request);
  expect(stripe.payments().at(-1)).toMatchObject({ amount: 2500, currency: "eur", payment_method: method.id });
});

test("a field derived from a sensitive field is redacted too", async () => {
  const request = await kit.propose(discreet, { customer: stripe.addCustomer().customer.id, items, currency: "usd" });
  expect((await kit.request(request, { as: "auditor" })).args).toEqual({ currency: "usd" });
});

test("a declined card has failed", async () => {
  const { customer } = stripe.addCustomer({ last4: "0002" });
  const request = await runAction(charge, { customer: customer.id, items, currency: "usd" });
  expect(request).toMatchObject({ outcome: "failed", error: "Your card was declined." });
});

test.each([
  ["jpy", "1,500 JPY"],
  ["kwd", "1.500 KWD"],
  ["ugx", "15.00 UGX"],
])("1500 %s is shown as %s", async (currency, expectedText) => {
  const request = await kit.propose(refund, { payment: stripe.addPayment({ currency }).charge.id, amount: 1500 });
  expect(request.display.title).toContain(expectedText);
});

test("a call that Stripe would reject is rejected before review", async () => {
  const payment = stripe.addPayment().charge.id;
  const { customer } = stripe.addCustomer();
  const sale = { customer: customer.id, items, currency: "usd" };
  for (const [action, args, why] of [
    [refund, { payment, amount: 5001 }, /only 50.00 USD is left/],
    [refund, { payment, amount: 10.5 }, /amount:/],
    [refund, { payment, currency: "eur" }, /the payment is in usd/],
    [refund, { payment: "ch_none" }, /payment: No such/],
    [charge, { ...sale, currency: "dollars" }, /currency:/],
    [charge, { ...sale, currency: "isk", items: [{ name: "Lamp", unitAmount: 150 }] }, /multiple of 100/],
    [charge, { ...sale, paymentMethod: stripe.addCustomer().method.id }, /does not belong/],
  ]) {
    await expect(kit.propose(action, args)).rejects.toThrow(why);
  }
});

test("the package stripe is loaded only when a key is given", async () => {
  const refusing = `export const resolve = (name, context, next) =>
    /^stripe($|\\/)/.test(name) ? Promise.reject(new Error("stripe was imported")) : next(name, context);`;
  const program = `
    import { createRequire, register } from "node:module";
    register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(refusing)}`)});
    const loaded = () => Object.keys(createRequire(import.meta.url).cache).some((file) => /node_modules.stripe/.test(file));
    const { stripeRefund } = await import("./nodes/actions/index.ts");
    console.log(loaded(), stripeRefund({ stripe: "sk_test_1" }).name, loaded());`;
  const flags = ["--import", "tsx", "--input-type=module", "--eval", program];
  const { stdout } = await promisify(execFile)(process.execPath, flags, {
    cwd: root,
    env: { ...process.env, FORCE_COLOR: "0" },
  });
  expect(stdout).toBe("false stripe_refund true\n");
});
