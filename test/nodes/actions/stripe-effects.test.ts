import { allow, defineAction } from "countersign";
import { stripeCharge, stripeRefund } from "countersign/actions";
import { afterAll, beforeEach, expect, test } from "vitest";
import { startKit } from "../../support/kit.js";
import { startStripe } from "../../support/providers/stripe.js";

const stripe = await startStripe();
afterAll(stripe.close);
const refund = stripeRefund({ stripe: stripe.client });
const charge = stripeCharge({ stripe: stripe.client });
const actions = [refund, charge, stripeRefund({ name: "allowed_refund", stripe: stripe.client })];
const notifications = [];
const kit = await startKit({
  actions,
  policy: ({ action }) => (action === "allowed_refund" ? allow() : undefined),
  notify: [{ name: "test", events: ["late"], send: (notification) => void notifications.push(notification) }],
});
const DESTINATION_CHARGE = { transfer: "tr_1", transfer_data: { destination: "acct_9" }, application_fee_amount: 500 };
const addCharge = (fields = {}) => Object.assign(stripe.addPayment().charge, fields).id;
const createChargeArgs = (unitAmount, currency = "usd") => ({
  customer: stripe.addCustomer().customer.id,
  items: [{ name: "Lamp", unitAmount }],
  currency,
});

beforeEach(() => {
  stripe.pending = false;
});

test("a Connect refund shows who pays, and sends the reviewer's choice", async () => {
  const request = await kit.propose(refund, { payment: addCharge(DESTINATION_CHARGE) });
  expect(request.args).toMatchObject({ reverseTransfer: false, refundApplicationFee: false });
  expect(request.display.facts.Transfer).toMatch(/acct_9 keeps.*platform pays/);
  const edited = await kit.edit(request, { ...request.args, reverseTransfer: true, refundApplicationFee: true });
  expect(edited.display.facts).toMatchObject({ Transfer: /^Reversed/, "Application fee": /^Refunded/ });
  await kit.approve(edited);
  expect(stripe.refunds().at(-1).form).toMatchObject({ reverse_transfer: "true", refund_application_fee: "true" });
});

test.each([
  [{}, { reverseTransfer: true }, /reverseTransfer: .* has no transfer/],
  [{}, { refundApplicationFee: true }, /refundApplicationFee: .* has no application fee/],
  [DESTINATION_CHARGE, { refundApplicationFee: true }, /requires reverseTransfer/],
])("a Connect option that cannot apply is refused: %#", async (fields, args, expected) => {
  await expect(kit.propose(refund, { payment: addCharge(fields), ...args })).rejects.toThrow(expected);
});

test.each([
  ["a destination charge", DESTINATION_CHARGE, {}, /platform pays/],
  ["a separate transfer", { transfer_group: "order_7" }, {}, /order_7/],
  ["a fraudulent refund", {}, { reason: "fraudulent" }, /block lists/],
])("a format 1 request for %s is reviewed again, with its consequence", async (_name, fields, args, expected) => {
  const format1Refund = defineAction({
    ...refund.definition,
    preview: async (...parameters) => {
      const { item, paid, refunded, seller, account, live } = await refund.definition.preview(...parameters);
      return { item, paid, refunded, seller, account, live };
    },
    display: () => ({}),
  });
  await kit.restart({ actions: [format1Refund] });
  const request = await kit.propose("stripe_refund", { payment: addCharge(fields), ...args });
  await kit.restart({ actions });
  const revised = await kit.approve(request);
  expect(revised).toMatchObject({ status: "pending", version: 2, outcome: null });
  expect(JSON.stringify(revised.display.facts)).toMatch(expected);
});

test("a refund that fails after it succeeded is corrected, logged and notified", async () => {
  const request = await kit.propose("allowed_refund", { payment: addCharge() });
  expect([request.outcome, (await kit.thread(request)).status]).toEqual(["succeeded", "done"]);
  await kit.clock.advance("20d");
  Object.assign(stripe.refunds().at(-1), { status: "failed", failure_reason: "expired_or_canceled_card" });
  await kit.restart();
  await kit.clock.advance("1d");
  expect(await kit.request(request)).toMatchObject({
    outcome: "failed",
    error: expect.stringContaining("expired_or_canceled_card"),
    deciders: { roles: ["reviewer"] },
  });
  expect((await kit.events(request)).at(-1)).toMatchObject({ type: "late", facts: { outcome: "failed" } });
  await expect.poll(() => notifications).toMatchObject([{ data: { id: request.id, outcome: "failed" } }]);
  expect(await kit.call("GET", `/v1/requests/${request.id}/record`, { as: "auditor" })).toMatchObject({ faults: [] });
});

test("a refund is not polled once it can no longer fail", async () => {
  const request = await kit.propose("allowed_refund", { payment: addCharge() });
  const countPolls = () => stripe.requests.filter(({ url }) => url.pathname.endsWith(request.providerId)).length;
  await kit.clock.advance("40d");
  expect(countPolls()).toBe(1);
  await kit.clock.advance("40d");
  expect([countPolls(), (await kit.request(request)).outcome]).toEqual([1, "succeeded"]);
});

test("an ACH charge is followed through settlement and a later return", async () => {
  stripe.pending = true;
  const request = await kit.approve(await kit.propose(charge, createChargeArgs(2500)));
  const getOutcomeAfter = async (duration) => {
    await kit.clock.advance(duration);
    return (await kit.request(request)).outcome;
  };
  expect(await getOutcomeAfter("6d")).toBe("executing");
  stripe.payments().at(-1).status = "succeeded";
  expect(await getOutcomeAfter("1h")).toBe("succeeded");
  stripe.add("du", "dispute", { payment_intent: request.providerId, reason: "insufficient_funds" });
  expect(await getOutcomeAfter("1d")).toBe("failed");
});

test("a charge outside Stripe's limits is refused, and a small refund is not", async () => {
  await expect(kit.propose(charge, createChargeArgs(49))).rejects.toThrow(/minimum of 0.50 USD/);
  await expect(kit.propose(charge, createChargeArgs(100_000_000))).rejects.toThrow(/maximum of 999,999.99 USD/);
  for (const args of [createChargeArgs(50), createChargeArgs(99_999_999), createChargeArgs(30, "gbp")]) {
    expect((await kit.propose(charge, args)).status).toBe("pending");
  }
  expect((await kit.propose(refund, { payment: addCharge(), amount: 1 })).status).toBe("pending");
});
