// A small shop's tables, and the custom actions on them.
import { defineAction, InvalidArguments } from "countersign";
import type { RowsPool } from "countersign/actions";
import { z } from "zod";

export const SHOP_TABLES = `
create table customers (
  email text primary key,
  name text not null,
  address text not null
);
create table orders (
  id integer primary key,
  customer text not null references customers on delete cascade,
  item text not null,
  status text not null,
  paid integer not null,
  refunded integer not null default 0 check (refunded between 0 and paid)
);
create table refunds (
  key text primary key,
  order_id integer not null references orders on delete cascade,
  cents integer not null
);
create table tickets (
  id integer primary key generated always as identity,
  email text not null,
  subject text not null,
  body text not null,
  draft text
);`;

export interface Ticket {
  id: number;
  email: string;
  subject: string;
  body: string;
}

/** Amounts are in cents. */
export interface Order {
  id: number;
  customer: string;
  item: string;
  status: string;
  paid: number;
  refunded: number;
}

export const formatDollars = (cents: number) => `$${(cents / 100).toFixed(2)}`;

const CHECK_VIOLATION = "23514";

export function createShopActions(database: RowsPool) {
  async function queryFirstRow<Row>(sql: string, ...values: (string | number)[]) {
    const client = await database.connect();
    const { rows } = await client.query(sql, values.map(String)).finally(() => client.release());
    return rows[0] as Row | undefined;
  }

  async function getOrder(id: number) {
    const order = await queryFirstRow<Order>("select * from orders where id = $1", id);
    if (order) return order;
    throw new InvalidArguments(`There is no order ${id}`);
  }

  const readOrder = defineAction({
    name: "read_order",
    description: "Look up an order by its number. Amounts are in cents.",
    tier: "read",
    schema: z.object({ orderId: z.int32() }),
    display: ({ orderId }) => ({ title: `Read order ${orderId}` }),
    execute: async ({ orderId }) =>
      (await queryFirstRow<Order>("select * from orders where id = $1", orderId)) ?? "There is no such order.",
  });

  const saveDraft = defineAction({
    name: "save_draft",
    description: "Keep a draft reply on a ticket. The customer does not see it.",
    tier: "draft",
    schema: z.object({ ticketId: z.int32(), text: z.string() }),
    display: ({ ticketId }) => ({ title: `Draft a reply to ticket ${ticketId}` }),
    async execute({ ticketId, text }) {
      const updatedRow = await queryFirstRow(
        "update tickets set draft = $2 where id = $1 returning id",
        ticketId,
        text,
      );
      return updatedRow ? "Saved." : "There is no such ticket.";
    },
  });

  const refundOrder = defineAction({
    name: "refund_order",
    description: "Give back all or part of what was paid for an order.",
    tier: "purchase",
    schema: z.object({ orderId: z.int32(), cents: z.int32().positive() }),
    editable: ["cents"],
    // Looked up, so that the model cannot spend another customer's budget.
    resolve: async (args) => ({ ...args, customer: (await getOrder(args.orderId)).customer }),
    async preview({ orderId, cents }) {
      const { item, paid, refunded } = await getOrder(orderId);
      if (cents > paid - refunded)
        throw new InvalidArguments(`Only ${formatDollars(paid - refunded)} is left to refund`);
      return { item, paid, refunded };
    },
    display: ({ orderId, cents, customer }, { item, paid, refunded }) => ({
      title: `Refund ${formatDollars(cents)} on order ${orderId}`,
      verb: "refund",
      view: {
        kind: "purchase",
        items: [{ name: `Refund: ${item}`, amount: cents }],
        total: cents,
        currency: "USD",
        account: customer,
      },
      facts: { Paid: formatDollars(paid), "Refunded before": formatDollars(refunded) },
    }),
    // The key is the refund's primary key, so after a crash a retry is safe.
    idempotent: { window: "30d" },
    notExecuted: (error) => error.code === CHECK_VIOLATION,
    async execute({ orderId, cents }, { idempotencyKey }) {
      await queryFirstRow(
        `with inserted as (insert into refunds values ($1, $2, $3) on conflict do nothing returning *)
         update orders set refunded = refunded + cents from inserted where id = order_id`,
        idempotencyKey,
        orderId,
        cents,
      );
      return { id: idempotencyKey, refunded: formatDollars(cents) };
    },
  });

  return [readOrder, saveDraft, refundOrder];
}
