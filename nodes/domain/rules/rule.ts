import { z } from "zod";
import { computeDigest } from "../../common/json.js";
import { durationSchema, parseOptions } from "../../common/options.js";
import { allow, DEFAULT_REVIEW, isReadOrDraftTier, type Policy, type PolicyInput } from "../policy.js";
import { Name, type Review, Ruling } from "../schemas.js";
import { currencyCode, readAmount, sourceSchema } from "./facts.js";
import { conditions, type Match } from "./match.js";
import { evaluateRule, mergeReviews } from "./strictest.js";

const describeUnchecked = (facts: string, name: string) =>
  `The call's ${facts} could not be checked against "${name}", so it is not allowed automatically.`;

/** Returns the ruling for an indeterminate match, which can deny or review a call but never allow it. */
function toIndeterminateRuling(ruling: Ruling, reason: string, call: PolicyInput): Ruling | undefined {
  if (ruling.kind === "deny") return { ...ruling, reason: `${ruling.reason} ${reason}` };
  // Returning no ruling would let a broader rule allow the call outside the budget.
  if (ruling.kind === "allow") {
    return ruling.budgets?.length ? toIndeterminateRuling(ruling.otherwise ?? DEFAULT_REVIEW, reason, call) : undefined;
  }
  const review = { ...ruling, self: false, each: ruling.each?.map((group) => ({ ...group, self: false })), reason };
  // The default review may apply instead, so both are required: approvers of small amounts must not decide alone.
  return isReadOrDraftTier(call.tier) ? review : mergeReviews([review, DEFAULT_REVIEW]);
}

const rulingOrPolicy = z.custom(
  (input) => typeof input === "function" || Ruling.safeParse(input).success,
  "expected allow(), deny(), review(), or a function that returns one",
);

/**
 * Returns a policy that gives `ruling`, labelled `name`, for the calls that satisfy `match`, and no ruling for others.
 */
export function rule(name: string, match: Match, ruling: Ruling | Policy): Policy {
  const owner = `The rule ${JSON.stringify(parseOptions("A rule's name", Name, name))}`;
  const tests = Object.entries(parseOptions(owner, conditions, match));
  parseOptions(owner, rulingOrPolicy, ruling);
  const policy = typeof ruling === "function" ? ruling : () => ruling;

  async function applyRule(call: PolicyInput, uncheckedNames: string[]) {
    const result = await evaluateRule(policy, call);
    const final =
      result && uncheckedNames.length
        ? toIndeterminateRuling(result, describeUnchecked(uncheckedNames.join(" and "), name), call)
        : result;
    if (!final) return undefined;
    const label = { rule: final.rule ? `${name}: ${final.rule}` : name };
    if (final.kind !== "allow" || !final.budgets?.length) return { ...final, ...label };
    return { ...final, ...label, otherwise: { ...(final.otherwise ?? DEFAULT_REVIEW), ...label } };
  }

  return (call) => {
    const uncheckedNames = [];
    for (const [conditionName, test] of tests) {
      const isMatch = test(call);
      if (isMatch === false) return undefined;
      if (isMatch === undefined) uncheckedNames.push(conditionName);
    }
    return applyRule(call, uncheckedNames);
  };
}

const budgetOptions = z.strictObject({
  /** Budgets with the same name share their total. */
  name: Name.max(200),
  /** The amount that a call charges. `() => 1` counts calls. */
  amount: sourceSchema,
  /** If set, a call in another `currency` is reviewed. */
  currency: currencyCode.optional(),
  limit: z.number().min(0),
  /** The sliding window over which amounts are summed. */
  window: durationSchema,
  /** Each distinct value has its own budget. Default: one budget for the tenant. */
  per: sourceSchema.optional(),
  /** The review that applies when the limit is exceeded. */
  otherwise: z
    .custom<Review>((input) => Ruling.safeParse(input).data?.kind === "review", "expected review()")
    .optional(),
});
export type BudgetOptions = z.input<typeof budgetOptions>;

/** Normalizes a `per` value, so that another spelling of one customer does not get a separate budget. */
function normalizeGroupKey(value: unknown): string | undefined {
  const text = typeof value === "string" || typeof value === "number" ? String(value) : "";
  const folded = text
    .normalize("NFKC")
    .replace(/[\s\p{Cf}]/gu, "")
    .toLowerCase();
  return (/^\+?\d+$/.test(folded) ? folded.replace(/^\+?0*(?=\d)/, "") : folded) || undefined;
}

/** Returns a policy that allows calls until their amounts reach `limit`, and requires a review of the rest. */
export function budget(options: BudgetOptions): Policy {
  const {
    name,
    per,
    limit,
    window,
    otherwise = DEFAULT_REVIEW,
    ...input
  } = parseOptions("budget()", budgetOptions, options);
  return (call) => {
    const amount = readAmount(call, input.amount, input.currency);
    const groupKey = per ? normalizeGroupKey(per(call)) : "";
    if (amount === undefined || groupKey === undefined) {
      return {
        ...otherwise,
        self: false,
        reason: describeUnchecked(amount === undefined ? "amount" : "budget holder", name),
      };
    }
    // The key is not erased, so it contains only a digest of the holder.
    const key = groupKey ? `${name} ${computeDigest([name, groupKey]).slice(0, 32)}` : name;
    return allow({ budgets: [{ key, amount, limit, window }], otherwise });
  };
}
