import { isInvalidResume } from "@langchain/langgraph";
import { getErrorMessage } from "../../nodes/common/errors.js";
import { describeIssues } from "../../nodes/common/options.js";

const MAX_ISSUES_LENGTH = 1000;

/** Returns why an answer failed its interrupt's `responseSchema`, if that is the cause of `error`. */
export function describeInvalidAnswer(error: unknown): string | undefined {
  if (error instanceof AggregateError) return error.errors.map(describeInvalidAnswer).find(Boolean);
  if (!isInvalidResume(error)) return undefined;
  const { cause, issues } = error as { cause?: unknown; issues?: Parameters<typeof describeIssues>[0] };
  const text = describeInvalidAnswer(cause) ?? (issues ? describeIssues(issues) : getErrorMessage(error));
  return text.slice(0, MAX_ISSUES_LENGTH);
}
