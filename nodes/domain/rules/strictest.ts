import { z } from "zod";
import { toCanonicalJson } from "../../common/json.js";
import { functionSchema, parseOptions } from "../../common/options.js";
import { DEFAULT_REVIEW, evaluatePolicy, type Policy, type PolicyInput } from "../policy.js";
import type { Deciders, Review, ReviewGroup, Ruling } from "../schemas.js";

type Allow = Extract<Ruling, { kind: "allow" }>;

const policies = z.array(functionSchema<Policy>());
const listUnique = <T>(items: T[]) => [...new Set(items)];

/** Returns the validated ruling of `policy`, or `undefined` if it gives none. */
export async function evaluateRule(policy: Policy, call: PolicyInput): Promise<Ruling | undefined> {
  const ruling = await policy(call);
  return ruling === undefined || ruling === null ? undefined : evaluatePolicy(() => ruling, call);
}

/** Joins the distinct `texts`, truncated so that the result can be stored however many rules match. */
function joinTexts(texts: (string | undefined)[], separator = "; "): string | undefined {
  const distinct = listUnique(texts).filter(Boolean);
  const rest = distinct.length > 10 ? `${separator}and ${distinct.length - 10} more` : "";
  return distinct.slice(0, 10).join(separator).slice(0, 4000) + rest || undefined;
}

/**
 * Combines policies, in any order. Deny takes precedence over review, and review over allow. All reviews and all
 * budgets must be satisfied.
 */
export function strictest(...rules: (Policy | readonly Policy[])[]): Policy {
  const validated = parseOptions("strictest()", policies, rules.flat());
  const combined: Policy = async (call) => {
    const rulings = await Promise.all(validated.map((policy) => evaluateRule(policy, call)));
    const denial = rulings.find((ruling) => ruling?.kind === "deny");
    const reviews = rulings.filter((ruling) => ruling?.kind === "review");
    const allowRulings = rulings.filter((ruling) => ruling?.kind === "allow");
    if (denial) return denial;
    if (reviews.length) return mergeReviews(reviews);
    return allowRulings.length ? mergeAllowRulings(allowRulings) : undefined;
  };
  return Object.assign(combined, { rules: validated });
}

/** Lists the leaf rules of a policy, at any nesting depth. */
export const listRules = (policy: Policy & { rules?: Policy[] }): Policy[] =>
  policy.rules?.flatMap(listRules) ?? [policy];

function mergeAllowRulings(allowRulings: Allow[]): Allow {
  const limited = allowRulings.filter(({ budgets, otherwise }) => budgets?.length || otherwise);
  const deciding = limited.length ? limited : allowRulings;
  const explanation = {
    rule: joinTexts(deciding.map(({ rule }) => rule)),
    reason: joinTexts(deciding.map(({ reason }) => reason)),
  };
  if (!limited.length) return { kind: "allow", ...explanation };
  // Two rules with the same budget charge it once. If one rule lists a budget twice, both amounts count.
  const budgets = new Map<string, NonNullable<Allow["budgets"]>[number]>();
  for (const { budgets: ruleBudgets = [] } of limited) {
    const totals = new Map<string, number>();
    for (const { amount, ...budget } of ruleBudgets) {
      const name = toCanonicalJson(budget);
      const total = (totals.get(name) ?? 0) + amount;
      totals.set(name, total);
      budgets.set(name, { ...budget, amount: Math.max(total, budgets.get(name)?.amount ?? 0) });
    }
  }
  const otherwise = mergeReviews(limited.map((ruling) => ruling.otherwise ?? DEFAULT_REVIEW));
  return { kind: "allow", ...explanation, budgets: [...budgets.values()], otherwise };
}

/** Rules that name the same people become one group, with the largest quorum. */
function mergeGroups(reviews: Review[]): ReviewGroup[] {
  const groups = new Map<string, ReviewGroup>();
  for (const { roles, users, quorum, self, rule } of reviews.flatMap((review) => review.each ?? review)) {
    const membersKey = toCanonicalJson([listUnique(roles).sort(), listUnique(users).sort()]);
    const other = groups.get(membersKey) ?? { quorum: 0, self: true, rule };
    const largest = quorum > other.quorum ? { quorum, rule } : other;
    groups.set(membersKey, { roles, users, quorum: largest.quorum, self: self && other.self, rule: largest.rule });
  }
  return [...groups.values()];
}

/** An escalation target can vote in every group, so only the targets that all rules name are kept. */
function intersectEscalations(reviews: Review[]): Review["escalate"] {
  const intersectNames = (kind: keyof Deciders) =>
    reviews.map(({ escalate }) => escalate?.[kind] ?? []).reduce((a, b) => a.filter((name) => b.includes(name)));
  const [roles, users] = [intersectNames("roles"), intersectNames("users")];
  const after = Math.max(...reviews.map(({ escalate }) => escalate?.after ?? 0));
  return roles.length || users.length ? { roles, users, after } : undefined;
}

const isOrdered = ({ each }: Review) => each?.some(({ order }) => order) ?? false;

/** Keeps the steps of each ordered review as a sequence of its own. Reviews with equal steps share one. */
function mergeSequences(reviews: Review[]): ReviewGroup[] {
  const distinct = new Map(reviews.map((review) => [toCanonicalJson(review.each), review]));
  const groups: ReviewGroup[] = [];
  for (const { each = [], rule } of distinct.values()) {
    const offset = Math.max(-1, ...groups.map(({ order }) => order?.sequence ?? -1)) + 1;
    for (const { order, ...group } of each) {
      groups.push({
        ...group,
        rule: group.rule ?? rule,
        order: order && { ...order, sequence: order.sequence + offset },
      });
    }
  }
  return groups;
}

export function mergeReviews(reviews: Review[]): Review {
  const { ordered = [], unordered = [] } = Object.groupBy(reviews, (review) =>
    isOrdered(review) ? "ordered" : "unordered",
  );
  const groups = mergeGroups(unordered);
  const escalate = unordered.length ? intersectEscalations(unordered) : undefined;
  if (!ordered.length) return { ...combineGroups(reviews, groups), escalate };
  // The escalation of the unordered reviews must not add members to a step.
  return combineGroups(reviews, [...mergeSequences(ordered), ...groups.map((group) => ({ ...group, escalate }))]);
}

/** Returns the review that requires all `groups`, with the shortest durations of `reviews` and no escalation. */
export function combineGroups(reviews: Review[], groups: ReviewGroup[]): Review {
  const each = groups.length > 1 || groups[0]?.order ? groups : undefined;
  const getMinimum = (field: "expiresIn" | "executeWithin" | "remindEvery") =>
    Math.min(...reviews.map((review) => review[field] ?? Infinity));
  // An ordered review already lists its steps as groups.
  const requirements = groups.some(({ order }) => order)
    ? undefined
    : each?.map(({ quorum, roles, users }) => `${quorum} of ${[...roles, ...users].join(" or ")}`);
  return {
    kind: "review",
    rule: joinTexts(reviews.map(({ rule }) => rule)),
    reason: joinTexts(
      [requirements && `It needs ${joinTexts(requirements, ", and ")}.`, ...reviews.map(({ reason }) => reason)],
      " ",
    ),
    roles: listUnique(groups.flatMap(({ roles }) => roles)),
    users: listUnique(groups.flatMap(({ users }) => users)),
    quorum: Math.max(...groups.map(({ quorum }) => quorum)),
    self: groups.some(({ self }) => self),
    each,
    expiresIn: getMinimum("expiresIn"),
    executeWithin: getMinimum("executeWithin"),
    remindEvery: Number.isFinite(getMinimum("remindEvery")) ? getMinimum("remindEvery") : undefined,
  };
}
