import ms from "ms";
import { z } from "zod";
import { Problem } from "./errors.js";

/** Milliseconds, or text with a unit: "30s", "4h", "2 days". */
export type Duration = number | string;

const MAX_DURATION_MS = ms("10y");

/** A `Duration` as milliseconds. Text needs its unit: "30" could be seconds or minutes. */
export const durationSchema = z.union([z.number(), z.string()]).transform((input, context) => {
  const value = typeof input === "number" ? input : /[a-z]\s*$/i.test(input) && ms(input.trim() as ms.StringValue);
  if (value && value > 0 && value <= MAX_DURATION_MS) return Math.ceil(value);
  context.addIssue(`${JSON.stringify(input)} is not a duration of up to ten years, such as "30s" or "4h"`);
  return z.NEVER;
});

/** A schema for an option that is a function of type `F`. */
export const functionSchema = <F>() => z.custom<F>((value) => typeof value === "function", "expected a function");

type Issue = { path?: readonly PropertyKey[]; message: string };

/** Formats validation issues on one line, each prefixed with its path. */
export function describeIssues(issues: readonly Issue[]): string {
  const lines = issues.slice(0, 10).map(({ path, message }) => {
    const text = message.slice(0, 300);
    return path?.length ? `${path.map(String).join(".")}: ${text}` : text;
  });
  return lines.join("; ") + (issues.length > 10 ? `; and ${issues.length - 10} more` : "");
}

/** Validates the options passed to `owner`. Throws `invalid_option` with each issue. */
export function parseOptions<Schema extends z.ZodType>(owner: string, schema: Schema, input: unknown) {
  const parsed = schema.safeParse(input);
  if (parsed.success) return parsed.data;
  const hasUnknownOption = schema instanceof z.ZodObject && parsed.error.issues.some(isUnknownOption);
  throw new Problem("invalid_option", {
    detail: `${owner}: ${describeIssues(parsed.error.issues)}.`,
    remedy: hasUnknownOption ? `The options are: ${Object.keys(schema.shape).join(", ")}.` : "Correct that option.",
  });
}

/** Validates a caller's input. Throws `invalid_request` with each issue. */
export function parseRequestInput<Schema extends z.ZodType>(schema: Schema, input: unknown): z.output<Schema> {
  const parsed = schema.safeParse(input);
  if (parsed.success) return parsed.data;
  throw new Problem("invalid_request", {
    status: 400,
    detail: `${describeIssues(parsed.error.issues)}.`,
    remedy: "Correct the input, and send the request again.",
  });
}

const isUnknownOption = (issue: z.core.$ZodIssue) => issue.code === "unrecognized_keys" && !issue.path.length;
