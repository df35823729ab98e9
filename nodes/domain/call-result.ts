import { isPlainObject, type JsonObject } from "../common/json.js";
import { isQuestion } from "./question.js";
import type { ApprovalRequest } from "./request.js";
import type { Outcome, Status } from "./schemas.js";
import { createThreadRedactor, type Secret, WITHHELD_REASON } from "./secrets.js";

/** The result of a call, as returned to its thread. */
export interface CallResult<Result = unknown> {
  requestId: string;
  status: Exclude<Status, "pending">;
  /** `null` unless it was approved. Never `unknown`: the thread waits until that outcome is settled. */
  outcome: Exclude<Outcome, "executing" | "unknown"> | null;
  result?: Result;
  /** Why the call did not run, or its error. */
  reason?: string;
  /** The source of a denial. */
  deniedBy?: "person" | "policy";
  /** With `denied`: a person asked for a new proposal, changed as `reason` describes. */
  changesRequested?: true;
  /** The edited arguments, without the sensitive ones. Absent if the call was not edited. */
  edited?: JsonObject;
  /** The result and error are redacted, because they could quote a sensitive value that the thread lacks. */
  withheld?: true;
}

/** Whether the call's result contains text that a person typed, which can quote any secret of the thread. */
export const hasHumanText = ({ action, edited, decided, repeat, content }: ApprovalRequest) =>
  Boolean(isQuestion({ action }) || edited || content.remark || (content.reason && (decided || repeat)));

/** `secrets` are those of the thread, and are needed only where `hasHumanText`. */
export function toCallResult(request: ApprovalRequest, input: JsonObject, secrets: Secret[] = []): CallResult {
  const redactor = createThreadRedactor(request, input, secrets);
  const { result, error, reason, remark } = request.content;
  const hasRun = request.outcome !== null;
  const withheld = hasRun && (redactor.hasAddedSecret || (isQuestion(request) && redactor.isQuotation(result)));
  const callResult = { requestId: request.id, status: request.status, outcome: request.outcome } as CallResult;
  if (withheld) callResult.withheld = true;
  else if (result !== undefined) callResult.result = result;
  const rawReason = hasRun ? (!withheld && error) || remark : reason;
  if (rawReason) callResult.reason = redactor.redactReason(rawReason);
  // The result of a failed tool repeats its error.
  if (request.outcome === "failed" && callResult.reason === WITHHELD_REASON) delete callResult.result;
  if (request.status === "denied") callResult.deniedBy = request.decided || request.repeat ? "person" : "policy";
  if (request.changesRequested) callResult.changesRequested = true;
  if (request.edited) callResult.edited = redactor.redactArgs();
  return callResult;
}

const toText = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value));

/** Whether the result is only the stored error of a LangChain tool, whose text is in `reason`. */
const isToolFailure = ({ outcome, result }: CallResult) =>
  outcome === "failed" && isPlainObject(result) && ("toolError" in result || "toolErrorResult" in result);

/** Formats `callResult` for a model, with explicit instructions on whether it may retry. */
export function formatToolMessage(callResult: CallResult): string {
  const reason = callResult.reason ? ` Reason: ${callResult.reason}` : "";
  if (callResult.changesRequested) {
    return `Changes requested. Nothing ran. Propose the call again with the changes that a person asked for, and it will be reviewed.${reason}`;
  }
  if (callResult.status === "denied") {
    const denial = callResult.deniedBy === "person" ? "A person refused" : "The policy refused";
    return `Denied. ${denial} this call, and nothing ran. Do not retry it, with this tool or another.${reason}`;
  }
  if (callResult.status === "expired") {
    return `Expired. This call was not approved in time, and nothing ran. Do not retry it unless the user asks.${reason}`;
  }
  if (callResult.status === "cancelled")
    return `Cancelled. Nothing ran. Do not retry this call unless the user asks.${reason}`;

  const lines = [];
  if (callResult.edited) {
    lines.push(
      `A person edited this call before approving it, and changed its arguments to ${toText(callResult.edited)}.`,
      "That replaces what you asked for: do not make the original call again.",
    );
  }
  if (callResult.outcome === "failed") lines.push(`Failed. The call had no effect.${reason}`);
  if (callResult.outcome === "partial")
    lines.push(`Only part of this call took effect. Do not repeat that part.${reason}`);
  if (callResult.outcome === "succeeded" && (callResult.result === undefined || reason))
    lines.push(`Done. The call succeeded.${reason}`);
  if (callResult.withheld) lines.push("Further details are withheld, because they may hold sensitive values.");
  if (callResult.result !== undefined && !isToolFailure(callResult))
    lines.push(lines.length ? `Result: ${toText(callResult.result)}` : toText(callResult.result));
  return lines.join("\n");
}
