import { z } from "zod";

const Message = z.object({
  kind: z.literal("message"),
  from: z.string(),
  to: z.array(z.string()),
  cc: z.array(z.string()).optional(),
  bcc: z.array(z.string()).optional(),
  replyTo: z.string().optional(),
  subject: z.string().optional(),
  text: z.string().optional(),
  html: z.string().optional(),
  attachments: z.array(z.object({ name: z.string(), size: z.number(), sha256: z.string() })).optional(),
});

const Change = z.object({
  kind: z.literal("change"),
  /** What kind of record changes, such as a table. */
  of: z.string(),
  records: z.array(
    z.object({ id: z.string(), fields: z.array(z.object({ name: z.string(), old: z.unknown(), new: z.unknown() })) }),
  ),
  consequences: z.array(z.string()).optional(),
});

/** Amounts are whole numbers of the currency's smallest unit. */
const Purchase = z.object({
  kind: z.literal("purchase"),
  items: z.array(z.object({ name: z.string(), quantity: z.number().optional(), amount: z.number() })),
  total: z.number(),
  currency: z.string(),
  /** How many digits of an amount are decimals, where the provider departs from ISO 4217. */
  decimals: z.int().optional(),
  seller: z.string().optional(),
  account: z.string().optional(),
});

const Deletion = z.object({
  kind: z.literal("deletion"),
  of: z.string(),
  ids: z.array(z.string()),
  related: z.array(z.object({ of: z.string(), count: z.number(), effect: z.string() })).optional(),
});

const Http = z.object({
  kind: z.literal("http"),
  method: z.string(),
  url: z.string(),
  headers: z.record(z.string(), z.string()).optional(),
  body: z.string().optional(),
});

/** `diff` holds the hunks of a unified diff. */
const File = z.object({ kind: z.literal("file"), path: z.string(), diff: z.string() });

/** A structured view of a call's effect, by kind. */
export const EffectView = z.discriminatedUnion("kind", [Message, Change, Purchase, Deletion, Http, File]);
export type EffectView = z.infer<typeof EffectView>;

/** How a call is displayed to an approver. It supplements the exact arguments, and is not compared for drift. */
export interface Display {
  /** The effect in one line: "Refund $20.00 on order 7". */
  title?: string;
  /** The suffix of the approve button's label, such as " and send". */
  verb?: string;
  view?: EffectView;
  /** Additional values, by label. */
  facts?: Record<string, unknown>;
  [key: string]: unknown;
}
