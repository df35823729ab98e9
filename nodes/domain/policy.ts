import { z } from "zod";
import { Problem } from "../common/errors.js";
import { durationSchema, parseOptions } from "../common/options.js";
import type { Untyped } from "../common/types.js";
import { mergeDeciders } from "./groups.js";
import { type Deciders, Name, type Review, Ruling, type Tier, type User } from "./schemas.js";

/** The input of a policy: the final arguments, and no free text from the model's conversation. */
export interface PolicyInput {
  /** The action's name. */
  action: string;
  tier: Tier;
  args: Untyped;
  preview: Untyped;
  requester: User;
  thread: { id: string; graph: string; subject?: string };
}

// biome-ignore lint/suspicious/noConfusingVoidType: a policy may end without a `return`
type PolicyResult = Ruling | undefined | null | void;
/** Returns the ruling for a call. With no ruling, `read` and `draft` are allowed and other tiers are reviewed. */
export type Policy = (call: PolicyInput) => PolicyResult | Promise<PolicyResult>;

const DAY_MS = 24 * 60 * 60 * 1000;
const explanationFields = { reason: z.string().optional(), rule: z.string().optional() };
const nameList = z.array(Name).readonly().default([]);

export const reviewOptions = z.strictObject({
  roles: nameList,
  users: nameList,
  quorum: z.int().min(1).default(1),
  /** The requester may decide, if this ruling names them or names no approver. */
  self: z.boolean().default(false),
  expiresIn: durationSchema.default(DAY_MS),
  /** How long an approval may wait to be executed. */
  executeWithin: durationSchema.default(DAY_MS),
  remindEvery: durationSchema.optional(),
  escalate: z.strictObject({ after: durationSchema, roles: nameList, users: nameList }).optional(),
  ...explanationFields,
});
export type ReviewOptions = z.input<typeof reviewOptions>;

const allowOptions = z.strictObject({
  /** Each budget is charged when the call is claimed. A call that would exceed a limit is reviewed instead. */
  budgets: z
    .array(z.strictObject({ key: Name, amount: z.number().min(0), limit: z.number().min(0), window: durationSchema }))
    .optional(),
  /** The review that applies when a budget is exceeded. */
  otherwise: z.custom<Review>().optional(),
  ...explanationFields,
});
export type AllowOptions = z.input<typeof allowOptions>;

export function allow(options: AllowOptions = {}): Ruling {
  return { kind: "allow", ...parseOptions("allow()", allowOptions, options) };
}

/** The agent receives `reason`, unless the call has a sensitive value that the agent did not send. */
export function deny(reason = "The policy does not allow this call.", { rule }: { rule?: string } = {}): Ruling {
  return { kind: "deny", reason, rule };
}

export function review(options: ReviewOptions = {}): Review {
  const ruling = { kind: "review", ...parseOptions("review()", reviewOptions, options) } as Review;
  const hasApprovers = options.roles !== undefined || options.users !== undefined;
  // With `self` the list stays empty until `evaluatePolicy`, which receives the requester.
  if (!hasApprovers) return ruling.self ? ruling : { ...ruling, roles: ["reviewer"] };
  // An empty list, such as from a failed owner lookup, must not default to all reviewers or to none.
  if (ruling.roles.length || new Set(ruling.users).size >= ruling.quorum) return ruling;
  throw new Problem("invalid_option", {
    detail: `review() has quorum ${ruling.quorum}, but names ${new Set(ruling.users).size} users and no role.`,
    remedy: "Name more users or a role, or lower the quorum.",
  });
}

export const isReadOrDraftTier = (tier: Tier) => tier === "read" || tier === "draft";

export const DEFAULT_REVIEW = review();

function applyDefaultApprovers(ruling: Ruling, requester: User): Ruling {
  if (ruling.kind === "allow" && ruling.otherwise) {
    return { ...ruling, otherwise: applyDefaultApprovers(ruling.otherwise, requester) as Review };
  }
  if (ruling.kind !== "review") return ruling;
  const fillGroup = <Group extends Deciders & { self: boolean }>(group: Group): Group =>
    group.roles.length || group.users.length
      ? group
      : { ...group, roles: DEFAULT_REVIEW.roles, users: group.self ? [requester.id] : [] };
  const each = ruling.each?.map(fillGroup);
  return each ? { ...ruling, ...mergeDeciders(ruling, ...each), each } : fillGroup(ruling);
}

/** Returns the policy's ruling, or the default. Throws if the policy throws or returns an invalid value. */
export async function evaluatePolicy(policy: Policy | undefined, call: PolicyInput): Promise<Ruling> {
  const result = await policy?.(call);
  if (result === undefined || result === null) return isReadOrDraftTier(call.tier) ? { kind: "allow" } : DEFAULT_REVIEW;
  const ruling = Ruling.safeParse(result);
  if (ruling.success) return applyDefaultApprovers(ruling.data, call.requester);
  const description = typeof result === "boolean" ? result : `a value of type ${typeof result}`;
  // This Problem, unlike the policy's own errors, is quoted even where the action has sensitive fields.
  const detail = `it returned ${description}, and not allow(), deny() or review()`;
  throw new Problem("policy_failed", { detail, remedy: "" });
}

export const isNamed = (user: User, { roles, users }: Deciders) =>
  users.includes(user.id) || user.roles.some((role) => roles.includes(role));
