// Stripe's v1 API for refunds and off-session payments, as its documentation describes it, failures included.
import Stripe from "stripe";
import { type RecordedRequest, type Reply, startHttp } from "./http.js";

/**
 * `instead` responds before the idempotency layer, as a 429 or 401 does. `after` loses or replaces the response.
 * `stored` is a 500 that is replayed for its key, whether or not the call took effect.
 */
export type StripeFault = { instead: Reply } | { after: Reply } | { stored: "with effect" | "without effect" };

export const createStripeError = (status: number, type: string, message: string, details = {}) => ({
  status,
  body: { error: { type, message, ...details } },
});

// biome-ignore lint/suspicious/noExplicitAny: the objects are untyped JSON
type Item = Record<string, any>;

export async function startStripe() {
  const objects = new Map<string, Item>();
  const replays = new Map<string, { request: string; reply: Reply }>();
  const listObjects = (kind: string) => [...objects.values()].filter(({ object }) => object === kind);
  const add = (prefix: string, object: string, fields: Item) => {
    const created = Math.floor(Date.now() / 1000);
    const item: Item = { id: `${prefix}_${objects.size + 1}`, object, created, livemode: false, ...fields };
    objects.set(item.id, item);
    return item;
  };
  const createMissingError = (id: unknown) =>
    createStripeError(404, "invalid_request_error", `No such object: '${id}'`, { code: "resource_missing" });
  const createCard = (last4: string) => ({ type: "card", card: { brand: "visa", last4 } });

  function createRefund(form: Item, metadata: Item): Reply {
    const charge = objects.get(form.charge);
    if (!charge) return createMissingError(form.charge);
    const amount = Number(form.amount);
    if (amount > charge.amount_captured - charge.amount_refunded) {
      return createStripeError(
        400,
        "invalid_request_error",
        "Refund amount is greater than unrefunded amount on charge",
      );
    }
    charge.amount_refunded += amount;
    const status = stripe.pending ? "pending" : "succeeded";
    const fields = { charge: charge.id, amount, currency: charge.currency, reason: form.reason, form };
    return { body: add("re", "refund", { ...fields, metadata, status }) };
  }

  function createPayment(form: Item, metadata: Item): Reply {
    const method = objects.get(form.payment_method);
    if (method?.customer !== form.customer) return createMissingError(form.payment_method);
    const confirmed = stripe.pending ? "processing" : "succeeded";
    const status = form.confirm === "true" ? confirmed : "requires_confirmation";
    const intent = add("pi", "payment_intent", { ...form, amount: Number(form.amount), metadata, status });
    if (method?.card.last4 !== "0002") return { body: intent };
    const message = "Your card was declined.";
    Object.assign(intent, { status: "requires_payment_method", last_payment_error: { message } });
    return createStripeError(402, "card_error", message, { code: "card_declined", payment_intent: intent });
  }

  function handlePost({ url, headers, body }: RecordedRequest, fault?: StripeFault): Reply {
    const key = String(headers["idempotency-key"]);
    const existing = replays.get(key);
    if (existing && existing.request !== body) return createStripeError(400, "idempotency_error", "Other parameters");
    if (existing) return { ...Object(existing.reply), headers: { "idempotent-replayed": "true" } };
    const form = Object.fromEntries(new URLSearchParams(body));
    const metadata = Object.fromEntries(
      Object.entries(form).flatMap(([name, value]) =>
        name.startsWith("metadata[") ? [[name.slice(9, -1), value]] : [],
      ),
    );
    const stored = fault && "stored" in fault ? fault.stored : undefined;
    const handler = url.pathname === "/v1/refunds" ? createRefund : createPayment;
    const result = stored === "without effect" ? undefined : handler(form, metadata);
    const reply = result && !stored ? result : createStripeError(500, "api_error", "Something went wrong");
    replays.set(key, { request: body, reply: structuredClone(reply) });
    return reply;
  }

  function handleGet({ url: { pathname, searchParams: query } }: RecordedRequest): Reply {
    const [, , kind = "", id] = pathname.split("/");
    if (kind === "account") return { body: { id: "acct_1", business_profile: { name: "Sample Shop" } } };
    if (id) return objects.has(id) ? { body: objects.get(id) } : createMissingError(id);
    const matchesQuery = (item: Item) =>
      ["charge", "customer", "payment_intent"].every((by) => !query.has(by) || item[by] === query.get(by));
    const matches = listObjects(kind.slice(0, -1)).filter(matchesQuery).reverse();
    const remaining = matches.slice(matches.findIndex((item) => item.id === query.get("starting_after")) + 1);
    const limit = Number(query.get("limit") ?? 10);
    return {
      body: { object: "list", url: pathname, data: remaining.slice(0, limit), has_more: remaining.length > limit },
    };
  }

  const key = "sk_test_standin";
  const server = await startHttp((request) => {
    if (request.headers.authorization !== `Bearer ${key}`)
      return createStripeError(401, "invalid_request_error", "Bad key");
    if (request.method === "GET") return handleGet(request);
    const fault = stripe.faults.shift();
    if (fault && "instead" in fault) return fault.instead;
    const reply = handlePost(request, fault);
    return fault && "after" in fault ? fault.after : reply;
  });

  const stripe = {
    ...server,
    key,
    /** Stripe's own SDK, pointed here. */
    client: new Stripe(key, { host: "127.0.0.1", port: server.port, protocol: "http", telemetry: false }),
    /** Each POST consumes one. */
    faults: [] as StripeFault[],
    /** Whether new refunds and payments are left pending. Set their `status` to finish them. */
    pending: false,
    refunds: () => listObjects("refund"),
    /** The PaymentIntents that were made through the API. */
    payments: () => listObjects("payment_intent").filter(({ metadata }) => metadata),
    add,
    /** A payment that can be refunded. */
    addPayment({ amount = 5000, currency = "usd", description = "Order 7" } = {}) {
      const paid = { amount_captured: amount, amount_refunded: 0, payment_method_details: createCard("4242") };
      const charge = add("ch", "charge", { status: "succeeded", currency, description, customer: "cus_0", ...paid });
      return { charge, intent: add("pi", "payment_intent", { status: "succeeded", latest_charge: charge.id }) };
    },
    /** A customer with a default card. One that ends in 0002 is declined. */
    addCustomer({ last4 = "4242" } = {}) {
      const customer = add("cus", "customer", { name: "Sample Customer" });
      const method = add("pm", "payment_method", { customer: customer.id, ...createCard(last4) });
      customer.invoice_settings = { default_payment_method: method.id };
      return { customer, method };
    },
  };
  return stripe;
}
