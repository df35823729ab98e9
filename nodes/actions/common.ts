import { z } from "zod";
import { getErrorMessage, NotExecuted } from "../common/errors.js";
import { durationSchema } from "../common/options.js";
import type { Untyped } from "../common/types.js";
import { type ActionOptions, actionOptions } from "../execution/action.js";

/** The options that all built-in actions accept. */
export interface CommonOptions<Input = Untyped, Args = Input, Preview = Untyped>
  extends Pick<ActionOptions<Input, Args, Preview>, "tier" | "timeout" | "sensitive" | "editable" | "version"> {
  /** Needed when one service has two actions of one kind. */
  name?: string;
  /** The tool description for the model. */
  description?: string;
}

export const commonOptions = actionOptions
  .pick({ tier: true, timeout: true, sensitive: true, editable: true, version: true })
  .extend({ name: z.string().optional(), description: z.string().optional() });

/**
 * Merges `options` over an action's `defaults`, for `defineAction`. `derived` maps each field to those that `resolve`
 * computes from it, which inherit its sensitivity.
 */
export function withDefaults<Options extends CommonOptions>(
  options: Options,
  defaults: {
    name: string;
    description: string;
    tier: NonNullable<Options["tier"]>;
    derived?: Record<string, string[]>;
  },
): Pick<Options, keyof CommonOptions> & { name: string } {
  const { name = defaults.name, description = defaults.description, tier = defaults.tier } = options;
  const { timeout, editable, version } = options;
  const paths = options.sensitive?.flatMap((path) => [path, ...(defaults.derived?.[path.replace(/\..*/s, "")] ?? [])]);
  const sensitive = paths && [...new Set(paths)];
  return { name, description, tier, timeout, sensitive, editable, version };
}

/** Returns a provider timeout shorter than the action's, so that the action can still report its progress. */
export const getProviderTimeoutMs = ({ timeout = "30s" }: Pick<CommonOptions, "timeout">) =>
  Math.ceil(0.8 * durationSchema.parse(timeout));

/** A credential. It is trimmed, because a file or a secret store tends to add a newline. */
export const secretSchema = z
  .string()
  .trim()
  .regex(/^[ -~]+$/, "expected one line of printable ASCII");

/** A bare `/`, `?` or `#` ends a URL's password early. The rest would be read as the host, and quoted in errors. */
export const escapedPasswordCheck = z.refine(
  (url) => typeof url !== "string" || !/^[^/]*\/\/[^/?#]*[/?#][^=]*@/.test(url),
  "in a password, write / as %2F, ? as %3F and # as %23",
);

/** Runs a step that precedes the side effect, and rethrows its error as `NotExecuted`. */
export async function runBeforeEffect<T>(step: () => T | Promise<T>): Promise<T> {
  try {
    return await step();
  } catch (cause) {
    throw cause instanceof NotExecuted ? cause : new NotExecuted(getErrorMessage(cause), { cause });
  }
}

/** Text that is valid Unicode. A lone surrogate would be sent as a different character from the one displayed. */
export const wellFormedText = z.string().refine((text) => !/\p{Cs}/u.test(text), "contains half of a surrogate pair");

export const singleLineText = wellFormedText.refine(
  (text) => !/[\p{Cc}\p{Zl}\p{Zp}]/u.test(text.replaceAll("\t", "")),
  "must be one line, with no control characters",
);

export const formatCount = (count: number, noun: string) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
