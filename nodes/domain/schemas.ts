// The schemas of the domain's values.
import { z } from "zod";

export const boundedText = z.string().max(10_000);
/** A database key. Postgres cannot round-trip a NUL or a lone surrogate. */
export const Name = z
  .string()
  .min(1)
  .max(256)
  .refine((name) => !/[\p{Cc}\p{Cs}]/u.test(name), "must not contain control characters");

export const TIERS = ["read", "draft", "send", "modify", "purchase", "delete"] as const;
export const Tier = z.enum(TIERS, {
  error: ({ input }) => `${JSON.stringify(input)} is not one of ${TIERS.join(", ")}`,
});
export type Tier = z.infer<typeof Tier>;

/** The approval status. Until the claim, `approved` can still change to any other. */
export const Status = z.enum(["pending", "approved", "denied", "expired", "cancelled"]);
export type Status = z.infer<typeof Status>;

/** The execution outcome. `unknown` may have had an effect, and waits for reconciliation or settlement. */
export const Outcome = z.enum(["executing", "succeeded", "partial", "failed", "unknown"]);
export type Outcome = z.infer<typeof Outcome>;

export const ThreadStatus = z.enum(["running", "waiting", "done", "failed", "cancelled", "stranded"]);
export type ThreadStatus = z.infer<typeof ThreadStatus>;

export const User = z
  .object({
    id: Name,
    roles: z.array(Name).readonly(),
    tenant: Name.nullish(),
    email: z.string().nullish(),
    name: z.string().nullish(),
    person: Name.optional().describe("The id of the person behind this credential. Defaults to `id`"),
    grants: z
      .array(z.object({ by: Name, at: z.number() }))
      .readonly()
      .optional()
      .describe("Who granted this credential or its person access, directly or transitively, and when (epoch ms)"),
    revocations: z
      .array(z.object({ role: Name.optional(), at: z.number() }))
      .readonly()
      .optional()
      .describe("When each role was last removed (epoch ms). An entry with no `role` is when it was last disabled"),
  })
  .meta({ id: "User" });
export type User = z.infer<typeof User>;

export const Deciders = z.object({ roles: z.array(Name), users: z.array(Name) });
export type Deciders = z.infer<typeof Deciders>;

const explanationFields = { reason: boundedText.optional(), rule: boundedText.optional() };
const Escalation = Deciders.extend({ after: z.number().positive() });
const ReviewGroup = Deciders.extend({
  quorum: z.int().min(1),
  self: z.boolean(),
  rule: boundedText.optional(),
  order: z
    .object({ sequence: z.int().min(0), step: z.int().min(1) })
    .optional()
    .describe("The group decides after the groups of the same `sequence` with a lower `step`"),
  escalate: Escalation.optional().describe("Adds members to this group only"),
});
export type ReviewGroup = z.infer<typeof ReviewGroup>;

const Review = Deciders.extend({
  kind: z.literal("review"),
  ...explanationFields,
  quorum: z.int().min(1),
  self: z.boolean(),
  expiresIn: z.number().positive(),
  executeWithin: z.number().positive(),
  remindEvery: z.number().positive().optional(),
  escalate: Escalation.optional(),
  each: z
    .array(ReviewGroup)
    .optional()
    .describe("Where several rules name different people, each must reach its own quorum"),
});
export type Review = z.infer<typeof Review>;

const Budget = z.object({
  key: Name,
  amount: z.number().min(0),
  limit: z.number().min(0),
  window: z.number().positive(),
});
export type Budget = z.infer<typeof Budget>;

/** The result of a policy. Durations are in milliseconds. */
export const Ruling = z
  .discriminatedUnion("kind", [
    z.object({
      kind: z.literal("allow"),
      ...explanationFields,
      budgets: z.array(Budget).optional(),
      otherwise: Review.optional(),
    }),
    z.object({ kind: z.literal("deny"), ...explanationFields, reason: boundedText }),
    Review,
  ])
  .meta({ id: "Ruling" });
export type Ruling = z.infer<typeof Ruling>;

/** The origin of a call: the user's message, and the records that the author chose to display. */
export const CallContext = z.object({
  request: z.string().optional(),
  records: z.array(z.object({ title: z.string(), value: z.unknown() })).optional(),
});
export type CallContext = z.infer<typeof CallContext>;

export const VoidReason = z.enum(["access_lost", "same_person", "requester", "granted_by_voter", "earlier_step"]);
export type VoidReason = z.infer<typeof VoidReason>;

export const EventType = z.enum([
  ...["proposed", "revised", "voted", "approved", "denied", "expired", "cancelled", "voided", "deferred"],
  ...["reminded", "escalated", "reassigned", "claimed", "repeated", "accepted", "unknown", "finished", "late"],
  ...["noted", "cleared", "erased", "ignored", "commented"],
] as const);
export type EventType = z.infer<typeof EventType>;

export const VersionCause = z.enum(["proposal", "edit", "drift", "policy", "action"]);
export type VersionCause = z.infer<typeof VersionCause>;
