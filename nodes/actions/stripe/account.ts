// The code that refunds and charges share. `stripe` is an optional peer, so public types must not reference it.
import type Stripe from "stripe";
import { z } from "zod";
import { getErrorMessage, InvalidArguments, NotExecuted, Problem } from "../../common/errors.js";
import { isTransientNetworkError, parseRetryAfter } from "../../common/network.js";
import { requireExternal } from "../../common/require-external.js";
import type { ProviderOutcome } from "../../domain/request.js";
import { accepted, succeeded } from "../../execution/action.js";
import { type CommonOptions, commonOptions, getProviderTimeoutMs } from "../common.js";
import type { StripeOptions, StripeResult } from "./types.js";

const isStripe = (stripe: unknown) =>
  typeof stripe === "string" ? /^[sr]k_\w+$/.test(stripe.trim()) : typeof Object(stripe).refunds === "object";

export const stripeOptions = commonOptions.extend({
  stripe: z.custom(isStripe, "expected a Stripe client, or a secret or restricted key"),
  seller: z.string().min(1).optional(),
});

/** Stripe keeps a key for 24 hours. After that it would make a second payment, so repeats end well before. */
export const KEY_WINDOW = { window: "23h" };

/** A bank debit settles in up to 14 business days, and a refund waits up to 45 days for the customer's details. */
export const PENDING_TIMEOUT = "60d";

export const RECEIPT_NOTICE = "Stripe emails the customer a receipt if the account has receipts enabled";

function createClient(stripe: StripeOptions["stripe"]): Stripe {
  if (typeof stripe !== "string") return stripe as Stripe;
  try {
    const Client: typeof Stripe = requireExternal("stripe");
    return new Client(stripe.trim());
  } catch (cause) {
    const problem = { detail: "The package stripe could not be loaded.", remedy: "Run: npm install stripe", cause };
    throw new Problem("invalid_option", problem);
  }
}

/** Such as `visa ending in 4242`. */
export function describeMethod(method: { type: string } | null): string {
  if (!method) return "the original payment method";
  const { brand = method.type, last4 } = Object(Object(method)[method.type]);
  return last4 ? `${brand} ending in ${last4}` : brand;
}

type StripeObject = { id: string; metadata: Stripe.Metadata | null };
type Call = { requestId: string; idempotencyKey: string };
export type StripeOutcome = ProviderOutcome & { result: StripeResult; providerId: string };

export function createStripeAccount(options: StripeOptions & Pick<CommonOptions, "timeout">) {
  const stripe = createClient(options.stripe);
  const request = { timeout: getProviderTimeoutMs(options) };
  // Even with retries disabled, the SDK resends after a connection reset, and reports only the second response.
  const sendCounts = new Map<string, number>();
  stripe.on("request", ({ idempotency_key: key = "" }: Stripe.RequestEvent) => {
    if (sendCounts.has(key)) sendCounts.set(key, (sendCounts.get(key) ?? 0) + 1);
  });

  return {
    stripe,
    request,

    /** Rethrows a 404 for the id in `field` as `InvalidArguments`. */
    lookUp: <T>(field: string, lookup: Promise<T>) =>
      lookup.catch((error) => {
        throw error?.statusCode === 404 ? new InvalidArguments(`${field}: ${getErrorMessage(error)}`) : error;
      }),

    async seller(): Promise<string> {
      if (options.seller) return options.seller;
      const { id, business_profile, settings } = await stripe.accounts.retrieveCurrent({}, request);
      const name = business_profile?.name ?? settings?.dashboard?.display_name;
      return name ? `${name} (${id})` : id;
    },

    async create(
      { requestId, idempotencyKey }: Call,
      createObject: (metadata: Stripe.MetadataParam, options: Stripe.RequestOptions) => Promise<StripeOutcome>,
    ) {
      sendCounts.set(idempotencyKey, 0);
      try {
        const metadata = { countersign_request: requestId, countersign_key: idempotencyKey };
        const created = await createObject(metadata, { ...request, idempotencyKey, maxNetworkRetries: 0 });
        const { outcome, result, providerId, monitorMs } = created;
        // The SDK treats any JSON with no `error` as a success, even a gateway's 502.
        if (!providerId) throw new Error("The response has no object id, so it is not from Stripe");
        return outcome === "succeeded" ? succeeded(result, { providerId, monitorMs }) : accepted(providerId);
      } catch (cause) {
        const error = cause as Stripe.errors.StripeError;
        if (!provesNoEffect(error, sendCounts.get(idempotencyKey) === 1)) throw cause;
        throw new NotExecuted(getErrorMessage(cause), { cause, retry: getRetryOption(error) });
      } finally {
        sendCounts.delete(idempotencyKey);
      }
    },
  };
}

function provesNoEffect(error: Stripe.errors.StripeError, sentOnce: boolean): boolean {
  const { statusCode = 0, type, detail } = error;
  // A decline is stored under the idempotency key, so it applies to every send. Other errors precede that layer.
  if (statusCode === 402) return true;
  if (!sentOnce || type === "StripeIdempotencyError") return false;
  const { syscall, errors: [first] = [] } = Object(detail);
  return [400, 401, 403, 404, 429].includes(statusCode) || /^(connect|getaddrinfo)$/.test(syscall ?? first?.syscall);
}

/** Returns whether, and when, to retry an error that proves that nothing happened. */
function getRetryOption({ type, headers = {}, detail }: Stripe.errors.StripeError) {
  const shouldRetryHeader = headers["stripe-should-retry"];
  const isTransient = shouldRetryHeader
    ? shouldRetryHeader === "true"
    : type === "StripeRateLimitError" || isTransientNetworkError(detail);
  return isTransient && { after: parseRetryAfter(headers["retry-after"]) };
}

/** Finds the object created with idempotency `key`. Absence proves nothing: after a 500, Stripe may still create it. */
export async function findByKey<T extends StripeObject>(list: AsyncIterable<T>, key: string): Promise<T | undefined> {
  for await (const created of list) if (created.metadata?.countersign_key === key) return created;
}
