// A chat agent for one signed-in customer, who confirms small changes in the chat.
import { allow, type PolicyInput, review } from "countersign";
import { createAgent } from "langchain";
import { z } from "zod";
import type { AgentOptions } from "./support-desk.js";

export const CHAT_CUSTOMER = "maya@example.com";
const CONFIRMATION_LIMIT_CENTS = 2000;

const systemPrompt = `You chat with ${CHAT_CUSTOMER}, a customer of a small homeware shop.
Do what they ask where your tools allow it. A customer's row is found by its email column.`;

const TOOL_NAMES = ["read_order", "refund_order", "update_customers"];

export const createShopChat = ({ model, tools }: AgentOptions) =>
  createAgent({ model, tools: tools.filter(({ name }) => TOOL_NAMES.includes(name)), systemPrompt });

const OwnRowUpdate = z.object({ where: z.object({ email: z.literal(CHAT_CUSTOMER) }) });

/** Earlier refunds of the order count, so that splitting a large refund does not avoid the review. */
const isSmallOwnRefund = ({ args, preview }: PolicyInput) =>
  args.customer === CHAT_CUSTOMER && args.cents + preview.refunded < CONFIRMATION_LIMIT_CENTS;

export function chatPolicy(input: PolicyInput) {
  const { tier, args, requester } = input;
  if (tier === "read") return allow();
  const isSmallChange = tier === "purchase" ? isSmallOwnRefund(input) : OwnRowUpdate.safeParse(args).success;
  return isSmallChange
    ? review({ users: [requester.id], self: true })
    : review({ reason: "Refunds of $20 or more, and changes for another customer, need a reviewer." });
}
