import { DEFAULT_REVIEW } from "../../nodes/domain/policy.js";
import type { Deciders, Review, ReviewGroup, Ruling } from "../../nodes/domain/schemas.js";

const UNITS = Object.entries({ d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 });

/** Uses the largest exact unit, so that different durations never format equally. */
export function formatDuration(ms: number): string {
  const [unit, unitMs] = UNITS.find(([, length]) => ms % length === 0) ?? ["ms", 1];
  return `${ms / unitMs}${unit}`;
}

const formatApprovers = ({ roles, users }: Deciders) =>
  [...roles.map((role) => `role ${role}`), ...users].sort().join(" or ");

const describeEscalation = (escalate: NonNullable<Review["escalate"]>) =>
  `escalates to ${formatApprovers(escalate)} after ${formatDuration(escalate.after)}`;

function describeGroup(group: ReviewGroup | Review): string {
  const step = "order" in group && group.order ? `step ${group.order.step}: ` : "";
  const escalation = !("kind" in group) && group.escalate ? ` (${describeEscalation(group.escalate)})` : "";
  return `${step}${group.quorum} of ${formatApprovers(group)}${group.self ? " (requester too)" : ""}${escalation}`;
}

/** Formats a ruling on one line, omitting its rule name and reason. */
export function describeRuling(ruling: Ruling): string {
  if (ruling.kind !== "review") return ruling.kind;
  const { each = [ruling], expiresIn, executeWithin, remindEvery, escalate } = ruling;
  const groups = each.map(describeGroup);
  const parts = [
    `review by ${groups.sort().join(" and ")}`,
    expiresIn !== DEFAULT_REVIEW.expiresIn && `expires in ${formatDuration(expiresIn)}`,
    executeWithin !== DEFAULT_REVIEW.executeWithin && `runs within ${formatDuration(executeWithin)}`,
    remindEvery && `reminds every ${formatDuration(remindEvery)}`,
    escalate && describeEscalation(escalate),
  ];
  return parts.filter(Boolean).join(", ");
}
