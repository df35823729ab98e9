import type { Deciders, Review } from "../../../nodes/domain/schemas.js";
import type { RequestView } from "../../common/schemas/requests.js";
import { truncateToLine } from "../../common/truncate.js";

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** An agent may name a field `constructor` or `__proto__`. */
export const getOwnProperty = (object: unknown, name: string): unknown =>
  typeof object === "object" && object !== null && Object.hasOwn(object, name) ? Reflect.get(object, name) : undefined;

export const toNonEmptyString = (value: unknown) => (typeof value === "string" && value.trim() ? value : undefined);

export const formatNumber = (value: number) => value.toLocaleString("en");

export const formatCount = (quantity: number, noun: string) =>
  `${formatNumber(quantity)} ${noun}${quantity === 1 ? "" : "s"}`;

/** `sendEmail` and `send_email` as "send email". */
export const humanizeName = (name: string) =>
  name
    .replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2")
    .replace(/[_-]+/g, " ")
    .toLowerCase();

export const capitalizeText = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

export function getRequestTitle({ display, action }: RequestView): string {
  const title = toNonEmptyString(display?.title);
  return title ? truncateToLine(title, 300) : capitalizeText(humanizeName(action));
}

export const getActorName = (userAction: { by: string; name?: string }) => userAction.name ?? userAction.by;

export const formatApprovers = ({ roles, users }: Deciders) =>
  [...roles.map((role) => `the role ${role}`), ...users].join(" or ");

const formatStep = (step?: number) => (step ? `Step ${step}: ` : "");

export const describeGroup = (
  group: Deciders & { quorum: number; rule?: string; step?: number; order?: { step: number } },
) =>
  `${formatStep(group.step ?? group.order?.step)}${formatCount(group.quorum, "vote")} from ${formatApprovers(group)}${group.rule ? ` (${group.rule})` : ""}`;

/** One line for each group that must approve. */
export const formatRequirements = (review: Review) =>
  (review.each ?? [{ ...review, rule: undefined }]).map(describeGroup).join("\n");

/** `quorum` is null if several groups must approve, because one vote can count for more than one. */
export const formatVoteCount = (votes: number, quorum: number | null) =>
  quorum ? `${votes} of ${quorum}` : `${votes} so far`;

/** Parses comma-separated input. */
export const parseList = (input: string | undefined) =>
  (input ?? "").split(/[,，、;]/).flatMap((item) => item.trim() || []);

const UNITS = { d: 86_400_000, h: 3_600_000, min: 60_000, s: 1000 };

/** Uses the largest unit, and the next one too below 5 of it: "3 h 20 min", "17 h". `round` applies to the last unit. */
export function formatDuration(ms: number, round = Math.floor): string {
  const units = Object.entries(UNITS);
  const index = units.findIndex(([, size]) => ms >= size);
  const [[unit, size] = ["s", 1000], next] = units.slice(index);
  const [nextUnit, step] = next && ms < 5 * size ? next : [unit, size];
  const roundedMs = round(Math.max(ms, 0) / step) * step;
  const remainder = (roundedMs % size) / step;
  return `${Math.floor(roundedMs / size)} ${unit}${remainder ? ` ${remainder} ${nextUnit}` : ""}`;
}
