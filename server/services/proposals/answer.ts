import { formatToolMessage, toCallResult } from "../../../nodes/domain/call-result.js";
import { type ApprovalRequest, hasEnded, type RequestEvent } from "../../../nodes/domain/request.js";
import type { Secret } from "../../../nodes/domain/secrets.js";
import type { Answer } from "../../common/schemas/proposals.js";
import { toRequestView } from "../requests/views.js";

export const isTerminalEvent = ({ type }: RequestEvent) =>
  ["finished", "late", "denied", "expired", "cancelled"].includes(type);

function describeOpenRequest({ status, outcome }: ApprovalRequest): string {
  if (status === "pending") return "Not run yet. This call waits for a person's approval, which can take hours.";
  if (outcome !== "unknown") return "Not finished yet. This call is approved, and under way.";
  return "Not known yet. This call may have taken effect, and that is being checked. Do not make it again.";
}

/** Builds the tool result for the proposing agent. It contains nothing that the request's view redacts. */
export function toAnswer(request: ApprovalRequest, secrets: Secret[]): Answer {
  const { id: requestId, status, outcome } = request;
  const { expiresAt, hidden, result, error, reason } = toRequestView(undefined, request, secrets);
  if (!hasEnded(request))
    return { requestId, status, outcome, ended: false, expiresAt, message: describeOpenRequest(request) };
  const content = { ...request.content, result, error, reason } as ApprovalRequest["content"];
  // With an empty input, every sensitive value is treated as unknown to the caller.
  const callResult = toCallResult({ ...request, content }, {}, secrets);
  if (hidden.length && outcome) callResult.withheld = true;
  return { ...callResult, ended: true, expiresAt, message: formatToolMessage(callResult) };
}
