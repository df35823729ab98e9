import { type Logger, pino } from "pino";
import { inspectThrown } from "../../nodes/common/thrown.js";

/** JSON lines on standard error, which leaves standard output to the program. */
export const createLogger = (log: Logger | string): Logger =>
  typeof log === "string" ? pino({ level: log, name: "countersign" }, process.stderr) : log;

/** Omits the message, which can quote arguments or secrets, except for `database_unavailable`. */
export const toLoggableError = (error: unknown, causeDepth = 2): Record<string, unknown> =>
  inspectThrown(() => describeError(error, causeDepth), { name: typeof error });

function describeError(error: unknown, causeDepth: number): Record<string, unknown> {
  if (!(error instanceof Error)) return { name: typeof error };
  const { name, message, stack = "", cause, code } = error as Error & { code?: unknown };
  if (code === "database_unavailable") return { code, message };
  const lines = stack.replace(message, "").split("\n");
  return {
    name,
    code: typeof code === "string" && /^\w{1,40}$/.test(code) ? code : undefined,
    at: lines.flatMap((line) => /^\s+at (.+:\d+:\d+\)?)$/.exec(line)?.[1] ?? []).slice(0, 5),
    cause: cause && causeDepth ? toLoggableError(cause, causeDepth - 1) : undefined,
  };
}
