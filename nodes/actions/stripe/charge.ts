import type Stripe from "stripe";
import { z } from "zod";
import { InvalidArguments } from "../../common/errors.js";
import { parseOptions } from "../../common/options.js";
import type { ProviderOutcome } from "../../domain/request.js";
import { defineAction } from "../../execution/action.js";
import { type CommonOptions, singleLineText, withDefaults } from "../common.js";
import {
  createStripeAccount,
  describeMethod,
  findByKey,
  KEY_WINDOW,
  PENDING_TIMEOUT,
  RECEIPT_NOTICE,
  type StripeOutcome,
  stripeOptions,
} from "./account.js";
import {
  amountSchema,
  checkAmount,
  checkChargeLimits,
  currencySchema,
  formatStripeAmount,
  getStripeDecimals,
  UNITS,
} from "./money.js";
import { getId, type StripeOptions, type StripePreview } from "./types.js";

const item = z.strictObject({
  name: singleLineText.min(1).max(200),
  quantity: z.int().positive().default(1),
  unitAmount: amountSchema.describe(`The price of one, ${UNITS}`),
});

const chargeSchema = z.strictObject({
  customer: z
    .string()
    .trim()
    .regex(/^\w[\w-]*$/, "expected the id of a customer (cus_…)"),
  items: z.array(item).min(1).max(100),
  currency: currencySchema,
  paymentMethod: z
    .string()
    .trim()
    .regex(/^\w+$/, "expected the id of a payment method (pm_…)")
    .optional()
    .describe("One that the customer has saved. Default: their default"),
});

type ChargeInput = z.output<typeof chargeSchema>;
export type ChargeArgs = ChargeInput & { paymentMethod: string; amount: number; description: string };

export interface ChargePreview extends StripePreview {
  /** The customer's name, email address or id in Stripe. */
  payer: string;
}

export interface StripeChargeOptions extends StripeOptions, CommonOptions<ChargeInput, ChargeArgs, ChargePreview> {}

/** A bank can return a debit after Stripe has reported success. Stripe records that as a dispute with these reasons. */
const RETURN_REASONS = ["insufficient_funds", "incorrect_account_details", "bank_cannot_process"];
const RETURN_WINDOW_MS = 60 * 24 * 3_600_000;

function toStripeOutcome(intent: Stripe.PaymentIntent): StripeOutcome {
  const { id, status, amount, currency, last_payment_error: declined } = intent;
  // A PaymentIntent also lacks a payment method before it is confirmed, so only a decline ends it.
  const failed = status === "canceled" || (status === "requires_payment_method" && declined);
  const running: ProviderOutcome["outcome"] = status === "processing" ? "executing" : "unknown";
  const identifiers = { providerId: id, result: { id, status, amount, currency } };
  if (failed) return { ...identifiers, outcome: "failed", error: declined?.message ?? "The payment was cancelled." };
  return { ...identifiers, outcome: status === "succeeded" ? "succeeded" : running };
}

/** Charges a Stripe customer's saved payment method off-session. */
export function stripeCharge(options: StripeChargeOptions) {
  parseOptions("stripeCharge()", stripeOptions, options);
  const { stripe, request, lookUp, seller, create } = createStripeAccount(options);

  async function readCustomer(id: string) {
    const customer = await lookUp("customer", stripe.customers.retrieve(id, {}, request));
    if (customer.deleted) throw new InvalidArguments(`customer: ${id} has been deleted`);
    return customer;
  }

  async function readDefaultMethod(customer: string) {
    const id = getId((await readCustomer(customer)).invoice_settings.default_payment_method);
    if (id) return id;
    throw new InvalidArguments(`paymentMethod is required: ${customer} has no default`);
  }

  async function checkForReturn(paymentIntent: string): Promise<ProviderOutcome> {
    const { data } = await stripe.disputes.list({ payment_intent: paymentIntent }, request);
    const returned = data.find(({ reason }) => RETURN_REASONS.includes(reason));
    if (!returned) return { outcome: "succeeded" };
    return { outcome: "failed", error: `The bank returned the payment: ${returned.reason} (${returned.id}).` };
  }

  return defineAction({
    ...withDefaults(options, {
      name: "stripe_charge",
      description: "Charge a Stripe customer.",
      tier: "purchase",
      derived: { items: ["amount", "description"], customer: ["paymentMethod"] },
    }),
    schema: chargeSchema,
    resolve: async (input): Promise<ChargeArgs> => {
      const { items, customer, currency } = input;
      const amount = items.reduce((sum, { quantity, unitAmount }) => sum + quantity * unitAmount, 0);
      checkAmount(amount, currency);
      checkChargeLimits(amount, currency);
      const itemList = items.map(({ name, quantity }) => (quantity > 1 ? `${quantity} × ${name}` : name)).join(", ");
      // Stripe limits a description to 1,000 characters.
      const description = [...itemList].slice(0, 1000).join("");
      return {
        ...input,
        amount,
        description,
        paymentMethod: input.paymentMethod ?? (await readDefaultMethod(customer)),
      };
    },
    preview: async (args): Promise<ChargePreview> => {
      const [{ id, name, email, livemode }, method, sellerName] = await Promise.all([
        readCustomer(args.customer),
        lookUp("paymentMethod", stripe.paymentMethods.retrieve(args.paymentMethod, {}, request)),
        seller(),
      ]);
      if (getId(method.customer) !== id) throw new InvalidArguments(`paymentMethod does not belong to ${id}`);
      return { payer: name ?? email ?? id, seller: sellerName, account: describeMethod(method), live: livemode };
    },
    display: ({ items, amount, currency }, { payer, seller, account, live }) => ({
      title: `Charge ${payer} ${formatStripeAmount(amount, currency)}${live ? "" : " (test mode)"}`,
      verb: "charge",
      view: {
        kind: "purchase",
        items: items.map(({ name, quantity, unitAmount }) => ({ name, quantity, amount: quantity * unitAmount })),
        total: amount,
        currency,
        decimals: getStripeDecimals(currency),
        seller,
        account: `${payer}, ${account}`,
      },
      facts: { Receipt: RECEIPT_NOTICE },
    }),
    execute: ({ customer, paymentMethod, amount, currency, description }, info) =>
      create(info, async (metadata, requestOptions) => {
        const payment = { customer, payment_method: paymentMethod, amount, currency, description, metadata };
        // The customer is not present to authenticate, so a challenge counts as a decline.
        const offSession = { confirm: true, off_session: true, error_on_requires_action: true };
        const methods = { automatic_payment_methods: { enabled: true, allow_redirects: "never" } } as const;
        return toStripeOutcome(
          await stripe.paymentIntents.create({ ...payment, ...offSession, ...methods }, requestOptions),
        );
      }),
    reconcile: async ({ customer }, { providerId, idempotencyKey, startedAt, outcome }) => {
      if (outcome === "succeeded" && providerId) return checkForReturn(providerId);
      // Allows one hour of clock skew.
      const created = { gte: Math.floor(startedAt.getTime() / 1000) - 3600 };
      const intent = providerId
        ? await stripe.paymentIntents.retrieve(providerId, {}, request)
        : await findByKey(stripe.paymentIntents.list({ customer, created, limit: 100 }, request), idempotencyKey);
      // A bank debit never succeeds synchronously, so only a success that is found here is monitored.
      return intent ? { ...toStripeOutcome(intent), monitorMs: RETURN_WINDOW_MS } : { outcome: "unknown" };
    },
    idempotent: KEY_WINDOW,
    pendingTimeout: PENDING_TIMEOUT,
  });
}
