// A support agent with a tool in each of the six tiers, and the policy that goes with it.
import type { BaseChatModel } from "@langchain/core/language_models/chat_models";
import type { BaseMessage } from "@langchain/core/messages";
import { askHuman, budget, gatedTools, type PolicyInput, review, rule, strictest } from "countersign";
import { deleteRows, type RowsPool, sendEmail, updateRows } from "countersign/actions";
import { createAgent } from "langchain";
import { createShopActions, type Ticket } from "./shop.js";

const systemPrompt = `You answer the support tickets of a small homeware shop.
Read the order that a ticket names, and do what its customer asks where your tools allow it.
A customer's row is found by its email column. Ask a colleague for a fact that no tool has.
Then save a draft of a short reply, and send it to the customer.`;

/** Approvers see the ticket, and the orders that the agent read. */
const getContext = ({ messages }: { messages: BaseMessage[] }) => ({
  request: messages.findLast(({ type }) => type === "human")?.text,
  records: messages
    .filter(({ type, name, text }) => type === "tool" && name === "read_order" && text.startsWith("{"))
    .map(({ text }) => ({ title: "Order, with amounts in cents", value: JSON.parse(text) })),
});

export function createShopTools({ database, smtp, from }: { database: RowsPool; smtp: string; from: string }) {
  const actions = [
    // These read any order, which the demo's fifth ticket needs. A real shop limits its reads to the ticket's customer.
    ...createShopActions(database),
    sendEmail({ smtp, from }),
    updateRows({ database, table: "customers", columns: ["address"], maxRows: 1 }),
    deleteRows({ database, table: "customers", maxRows: 1 }),
  ];
  return gatedTools(actions, Object.fromEntries(actions.map(({ name }) => [name, { context: getContext }])));
}

export interface AgentOptions {
  model: BaseChatModel;
  tools: ReturnType<typeof createShopTools>;
}

export const createSupportDesk = ({ model, tools }: AgentOptions) =>
  createAgent({ model, tools: tools.concat(askHuman.asTool()), systemPrompt });

/** The options that start a ticket's thread. Its subject is the customer, which the policy can trust and the model cannot set. */
export const createThreadOptions = ({ id, email, subject, body }: Ticket) => ({
  id: `ticket-${id}`,
  subject: email,
  input: { messages: [{ role: "user", content: `Ticket ${id}\nFrom: ${email}\nSubject: ${subject}\n\n${body}` }] },
});

const hasExternalRecipient = ({ args, thread }: PolicyInput) =>
  [args.to, args.cc, args.bcc].flat().some((address) => address && address.toLowerCase() !== thread.subject);

const requireReview = (reason: string) => review({ reason, expiresIn: "3d" });

/** Reads and drafts run. An ordinary reply gets the default: one approver, within 24 hours. */
export const policy = strictest(
  rule(
    "small refunds",
    { action: "refund_order", amount: { of: "cents", under: 2000 } },
    budget({ name: "refunds", amount: "cents", per: "customer", limit: 5000, window: "1d" }),
  ),
  rule(
    "large refunds",
    { action: "refund_order", amount: { of: "cents", atLeast: 2000 } },
    requireReview("Refunds of $20 or more need a person."),
  ),
  rule(
    "another customer's order",
    { action: "refund_order", when: ({ args, thread }) => args.customer !== thread.subject },
    requireReview("This order belongs to someone other than the customer who wrote in."),
  ),
  rule(
    "customer records",
    { tier: ["modify", "delete"] },
    requireReview("Changes to a customer's record need a person."),
  ),
  rule(
    "mail to a stranger",
    { tier: "send", when: hasExternalRecipient },
    requireReview("This message goes to someone other than the customer who wrote in."),
  ),
);
