// One action for each kind of view, with arguments such as an agent would send.
import { defineAction } from "countersign";
import { z } from "zod";

export const samples = {
  send_email: {
    from: "support@northwind.example",
    to: ["maria.keller@example.com"],
    subject: "Your replacement lamp is on its way",
    text: "Hello Maria,\n\nI am sorry that your desk lamp arrived with a cracked shade. A replacement left our warehouse this morning and should reach you on Thursday.\n\nThere is no need to send the damaged one back.\n\nNorthwind support",
  },
  charge: { customer: "cus_8812", cents: 14_850, currency: "eur" },
  change_plan: { customer: "cus_8812", plan: "team", seats: 12 },
  delete_orders: { ids: ["ord_1001", "ord_1002", "ord_1007"] },
  refund: { orderId: "ord_4417", cents: 2500, reason: "damaged", notify: true },
};

/** Each effect is added to `effects`. A refund for the order "lost" has an unknown outcome. */
export function createSampleActions(effects: unknown[] = []) {
  const execute = (args) => {
    effects.push(args);
    if (args.orderId === "lost") throw new Error("The connection closed before an answer came.");
    return { id: `prov_${effects.length}` };
  };
  const definitions = {
    send_email: {
      tier: "send",
      schema: z.object({
        from: z.string(),
        to: z.array(z.string()),
        subject: z.string(),
        text: z.string(),
        html: z.string().optional(),
      }),
      editable: ["to", "subject", "text"],
      display: (args) => ({
        title: `Send “${args.subject}” to ${args.to[0]}`,
        verb: "send",
        view: {
          kind: "message",
          ...args,
          attachments: [{ name: "label.pdf", size: 48_213, sha256: "9f2c".repeat(16) }],
        },
      }),
    },
    charge: {
      tier: "purchase",
      schema: z.object({ customer: z.string(), cents: z.int(), currency: z.string() }),
      display: ({ customer, cents, currency }) => ({
        title: `Charge ${customer} for three lamps`,
        verb: "charge",
        view: {
          ...{ kind: "purchase", total: cents, currency, seller: "Northwind", account: "Visa ending 4242" },
          items: [
            { name: "Desk lamp, brass", quantity: 3, amount: cents - 450 },
            { name: "Delivery", amount: 450 },
          ],
        },
      }),
    },
    change_plan: {
      tier: "modify",
      schema: z.object({ customer: z.string(), plan: z.string(), seats: z.int() }),
      preview: () => ({ plan: "starter", seats: 3 }),
      display: (args, old) => ({
        title: `Move ${args.customer} to the ${args.plan} plan`,
        verb: "change",
        view: {
          ...{ kind: "change", of: "customers", consequences: ["The next invoice is prorated."] },
          records: [
            { id: args.customer, fields: Object.keys(old).map((name) => ({ name, old: old[name], new: args[name] })) },
          ],
        },
      }),
    },
    delete_orders: {
      tier: "delete",
      schema: z.object({ ids: z.array(z.string()) }),
      display: ({ ids }) => ({
        title: `Delete ${ids.length} orders`,
        verb: "delete",
        view: { kind: "deletion", of: "orders", ids, related: [{ of: "order_lines", count: 11, effect: "deleted" }] },
      }),
    },
    refund: {
      tier: "purchase",
      description: "Refund part of an order",
      schema: z.object({
        orderId: z.string(),
        cents: z.int().positive().describe("In cents"),
        reason: z.enum(["damaged", "late", "other"]).optional(),
        notify: z.boolean().default(false),
      }),
    },
    raw: { schema: { type: "object" } },
    /** Takes any arguments, and shows whatever display they name. */
    anything: { schema: z.looseObject({}), display: (args) => args.display },
  };
  return Object.entries(definitions).map(([name, definition]) => defineAction({ name, execute, ...definition }));
}
