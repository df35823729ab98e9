import type Stripe from "stripe";
import { z } from "zod";
import { InvalidArguments } from "../../common/errors.js";
import { parseOptions } from "../../common/options.js";
import type { ProviderOutcome } from "../../domain/request.js";
import { defineAction } from "../../execution/action.js";
import { type CommonOptions, withDefaults } from "../common.js";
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
import { amountSchema, checkAmount, currencySchema, formatStripeAmount, getStripeDecimals, UNITS } from "./money.js";
import {
  describeSideEffects,
  type RefundSideEffects,
  readSideEffects,
  resolveConnectOptions,
} from "./refund-effects.js";
import { getId, type StripeOptions, type StripePreview } from "./types.js";

const refundSchema = z.strictObject({
  payment: z
    .string()
    .trim()
    .regex(/^(pi|ch|py)_\w+$/, "expected the id of a PaymentIntent (pi_…) or a charge (ch_…)"),
  amount: amountSchema.optional().describe(`How much, ${UNITS}. Default: all that is left`),
  currency: currencySchema.optional().describe("If given, it must be the payment's"),
  reason: z
    .enum(["duplicate", "fraudulent", "requested_by_customer"])
    .optional()
    .describe("fraudulent also adds the customer's card and email to the block lists"),
  reverseTransfer: z
    .boolean()
    .optional()
    .describe("Connect: take the refund back from the connected account. Default: false"),
  refundApplicationFee: z.boolean().optional().describe("Connect: return the platform's fee too. Default: false"),
});

type RefundInput = z.output<typeof refundSchema>;
export type RefundArgs = RefundInput & { charge: string; amount: number; currency: string; customer?: string };

export interface RefundPreview extends StripePreview, RefundSideEffects {
  item: string;
  paid: number;
  /** The amount of earlier refunds. When it changes, a second approved refund is reviewed again. */
  refunded: number;
}

export interface StripeRefundOptions extends StripeOptions, CommonOptions<RefundInput, RefundArgs, RefundPreview> {}

const OUTCOMES: Record<string, ProviderOutcome["outcome"]> = {
  pending: "executing",
  requires_action: "executing",
  succeeded: "succeeded",
  failed: "failed",
  canceled: "failed",
};

/** A bank can reject a refund up to 30 days after Stripe has reported success. */
const FAILURE_WINDOW_MS = 35 * 24 * 3_600_000;

function toStripeOutcome({ id, status: stripeStatus, amount, currency, failure_reason }: Stripe.Refund): StripeOutcome {
  const status = stripeStatus ?? "unknown";
  const outcome = OUTCOMES[status] ?? "unknown";
  const error = outcome === "failed" ? `The refund ended as ${status}: ${failure_reason ?? "no reason"}` : undefined;
  return { outcome, providerId: id, result: { id, status, amount, currency }, error, monitorMs: FAILURE_WINDOW_MS };
}

function getRefundableAmount(charge: Stripe.Charge): number {
  const refundable = charge.amount_captured - charge.amount_refunded;
  if (charge.status === "succeeded" && refundable > 0) return refundable;
  throw new InvalidArguments(`Nothing is left to refund of ${charge.id}`);
}

/** Refunds all or part of one Stripe payment. */
export function stripeRefund(options: StripeRefundOptions) {
  parseOptions("stripeRefund()", stripeOptions, options);
  const { stripe, request, lookUp, seller, create } = createStripeAccount(options);
  const readCharge = (id: string) => lookUp("payment", stripe.charges.retrieve(id, {}, request));

  async function findCharge(payment: string) {
    if (!payment.startsWith("pi_")) return readCharge(payment);
    const id = getId((await lookUp("payment", stripe.paymentIntents.retrieve(payment, {}, request))).latest_charge);
    if (!id) throw new InvalidArguments(`${payment} has not been paid`);
    return readCharge(id);
  }

  return defineAction({
    ...withDefaults(options, {
      name: "stripe_refund",
      description: "Refund a Stripe payment.",
      tier: "purchase",
      derived: { payment: ["charge", "customer"] },
    }),
    schema: refundSchema,
    resolve: async (input): Promise<RefundArgs> => {
      const charge = await findCharge(input.payment);
      const { amount = getRefundableAmount(charge), currency = charge.currency } = input;
      if (currency !== charge.currency) throw new InvalidArguments(`currency: the payment is in ${charge.currency}`);
      checkAmount(amount, currency);
      return {
        ...input,
        ...resolveConnectOptions(input, charge),
        charge: charge.id,
        amount,
        currency,
        customer: getId(charge.customer),
      };
    },
    preview: async (args): Promise<RefundPreview> => {
      const [charge, name] = await Promise.all([readCharge(args.charge), seller()]);
      if (args.amount > getRefundableAmount(charge)) {
        throw new InvalidArguments(
          `amount: only ${formatStripeAmount(getRefundableAmount(charge), args.currency)} is left to refund`,
        );
      }
      return {
        item: charge.description ?? args.payment,
        paid: charge.amount_captured,
        refunded: charge.amount_refunded,
        seller: name,
        account: describeMethod(charge.payment_method_details),
        live: charge.livemode,
        ...readSideEffects(args, charge),
      };
    },
    display: ({ amount, currency, ...choices }, { item, paid, refunded, seller, account, live, ...effects }) => ({
      title: `Refund ${formatStripeAmount(amount, currency)} for ${item}${live ? "" : " (test mode)"}`,
      verb: "refund",
      view: {
        kind: "purchase",
        items: [{ name: `Refund for ${item}`, amount }],
        total: amount,
        currency,
        decimals: getStripeDecimals(currency),
        seller,
        account,
      },
      facts: {
        Paid: formatStripeAmount(paid, currency),
        "Refunded before": formatStripeAmount(refunded, currency),
        ...describeSideEffects(choices, effects, currency),
        Receipt: RECEIPT_NOTICE,
      },
    }),
    execute: ({ charge, amount, reason, reverseTransfer, refundApplicationFee }, info) =>
      create(info, async (metadata, requestOptions) => {
        const connect = { reverse_transfer: reverseTransfer, refund_application_fee: refundApplicationFee };
        return toStripeOutcome(
          await stripe.refunds.create({ charge, amount, reason, ...connect, metadata }, requestOptions),
        );
      }),
    reconcile: async ({ charge }, { providerId, idempotencyKey }) => {
      const refund = providerId
        ? await stripe.refunds.retrieve(providerId, {}, request)
        : await findByKey(stripe.refunds.list({ charge, limit: 100 }, request), idempotencyKey);
      return refund ? toStripeOutcome(refund) : { outcome: "unknown" };
    },
    idempotent: KEY_WINDOW,
    pendingTimeout: PENDING_TIMEOUT,
  });
}
