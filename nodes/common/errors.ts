import type { ErrorCode } from "./error-codes.js";
import { inspectThrown } from "./thrown.js";

/** An error with a stable code for programs and a remedy for people. */
export class Problem extends Error {
  override name = "Problem";
  readonly code: ErrorCode;
  /** The HTTP response status. */
  readonly status: number;
  readonly detail: string;
  readonly remedy: string;
  /** Extension members of the problem document, such as `decidedBy`. */
  readonly extra: Record<string, unknown>;

  constructor(
    code: ErrorCode,
    fields: { status?: number; detail: string; remedy: string; extra?: Record<string, unknown>; cause?: unknown },
  ) {
    super(`${fields.detail} ${fields.remedy}`.trim(), { cause: fields.cause });
    this.code = code;
    this.status = fields.status ?? 500;
    this.detail = fields.detail;
    this.remedy = fields.remedy;
    this.extra = fields.extra ?? {};
  }
}

/** Thrown by `resolve` or `preview` to reject a call. The caller receives the message. */
export class InvalidArguments extends Problem {
  override name = "InvalidArguments";

  constructor(detail: string, { tooLarge = false } = {}) {
    super(tooLarge ? "too_large" : "invalid_arguments", {
      status: tooLarge ? 413 : 400,
      detail: /[.?!]$/.test(detail) ? detail : `${detail}.`,
      remedy: "Correct the arguments and call again.",
    });
  }
}

/** Requests another attempt, with backoff. `after` is the minimum delay, in milliseconds or as text such as "30s". */
export type RetryOption = boolean | { after?: number | string };

/** Thrown by `execute` when the call provably had no effect. Any other error leaves the outcome `unknown`. */
export class NotExecuted extends Error {
  override name = "NotExecuted";
  readonly retry: RetryOption | undefined;

  constructor(message?: string, options?: ErrorOptions & { retry?: RetryOption }) {
    super(message, options);
    this.retry = options?.retry;
  }
}

/** Returns the message of any thrown value. Other properties are omitted, because they can hold credentials. */
export const getErrorMessage = (thrown: unknown): string =>
  inspectThrown(() => {
    const { message, name } = Object(thrown);
    if (typeof message === "string" && message) return message;
    // Node reports a refused connection to a name with two addresses as an AggregateError with no message.
    if (thrown instanceof AggregateError && thrown.errors.length) return getErrorMessage(thrown.errors[0]);
    return String(thrown instanceof Error ? name : thrown);
  }, "The thrown value cannot be converted to a string");
