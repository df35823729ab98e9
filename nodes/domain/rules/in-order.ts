import { z } from "zod";
import { parseOptions } from "../../common/options.js";
import { type Review, type ReviewGroup, Ruling } from "../schemas.js";
import { combineGroups } from "./strictest.js";

const MAX_STEPS = 20;
const stepsSchema = z
  .array(z.custom<Review>((input) => Ruling.safeParse(input).data?.kind === "review", "expected review()"))
  .min(1)
  .max(MAX_STEPS);

/**
 * Requires each review in turn. A later step is notified, and may decide, only when the earlier ones have their
 * quorums. One person counts in one step, and a new version restarts the order.
 */
export function reviewInOrder(...steps: Review[]): Review {
  const reviews = parseOptions("reviewInOrder()", stepsSchema, steps);
  const groups: ReviewGroup[] = [];
  for (const review of reviews) {
    const stepCount = Math.max(0, ...groups.map(({ order }) => order?.step ?? 0));
    const reviewGroups: ReviewGroup[] = review.each ?? [review];
    for (const { roles, users, quorum, self, rule, order, escalate = review.escalate } of reviewGroups) {
      const step = stepCount + (order?.step ?? 1);
      groups.push({ roles, users, quorum, self, rule, escalate, order: { sequence: 0, step } });
    }
  }
  return combineGroups(reviews, groups);
}
