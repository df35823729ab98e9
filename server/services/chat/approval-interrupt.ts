// Presents pending requests as the interrupt of LangChain's human-in-the-loop middleware, which chat UIs render.

import { computeDigest } from "../../../nodes/common/json.js";
import { isQuestion } from "../../../nodes/domain/question.js";
import type { RequestView } from "../../common/schemas/requests.js";
import type { ThreadView } from "../../common/schemas/threads.js";

/** In the order in which they are served and answered. */
export const listPendingRequests = ({ requests }: ThreadView) =>
  requests.filter(({ status }) => status === "pending").toSorted((a, b) => (a.id < b.id ? -1 : 1));

/** 32 hex digits, like LangGraph's. It changes when a request is added, decided or revised. */
export const computeInterruptId = (requests: RequestView[]) =>
  computeDigest(requests.map(({ id, version, digest }) => [id, version, digest])).slice(0, 32);

export function listAllowedDecisions({ action, can, hidden }: RequestView): string[] {
  if (!can.decide) return [];
  if (isQuestion({ action })) return ["reject"];
  // An edit of redacted arguments would submit the placeholders.
  return can.edit && !hidden.length ? ["approve", "edit", "reject"] : ["approve", "reject"];
}

const listRemainingGroups = ({ groups }: RequestView) =>
  groups
    .filter(({ met }) => !met)
    .map(({ roles, users, quorum, votes }) => ({ roles, users, approvals: quorum - votes.length }));

function describeRequest(request: RequestView) {
  const { display, ruling, action, can } = request;
  const groups = listRemainingGroups(request).map(({ roles, users, approvals }) => {
    const members = [...roles.map((role) => `the role ${role}`), ...users].join(" or ");
    if (isQuestion(request)) return `an answer from ${members}`;
    return `${approvals === 1 ? "an approval" : `${approvals} approvals`} from ${members}`;
  });
  return [
    typeof display?.title === "string" ? display.title : action,
    ruling.kind === "review" && ruling.reason,
    !can.decide && `Waiting for ${groups.join(", and ")}.`,
  ]
    .filter(Boolean)
    .join("\n\n");
}

/** Every key has the spellings that the SDK, Agent Chat UI and Agent Inbox read. */
export function toApprovalInterrupt(requests: RequestView[]) {
  const actionRequests = requests.map((request) => {
    const { id, version, action, args, toolCallId, preview, display, expiresAt } = request;
    return {
      name: action,
      args,
      arguments: args,
      description: describeRequest(request),
      tool_call_id: toolCallId,
      countersign: { requestId: id, version, preview, display, expiresAt, waitingFor: listRemainingGroups(request) },
    };
  });
  const reviewConfigs = requests.map((request) => {
    const decisions = listAllowedDecisions(request);
    const { action } = request;
    return { actionName: action, action_name: action, allowedDecisions: decisions, allowed_decisions: decisions };
  });
  return {
    id: computeInterruptId(requests),
    value: { actionRequests, action_requests: actionRequests, reviewConfigs, review_configs: reviewConfigs },
  };
}
