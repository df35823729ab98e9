// Converts the state of a proposal to an MCP tool result.
import type { CallToolResult } from "@modelcontextprotocol/server";
import { isPlainObject } from "../../nodes/common/json.js";
import { formatToolMessage } from "../../nodes/domain/call-result.js";
import { type ApprovalRequest, hasEnded } from "../../nodes/domain/request.js";
import type { Secret } from "../../nodes/domain/secrets.js";
import { toAnswer } from "../services/proposals/answer.js";
import type { ProposalState } from "../services/proposals/proposal-service.js";
import { REPEAT_ARGUMENT, WAIT_TOOL } from "./calls.js";

export const toTextBlock = (message: string) => ({ type: "text" as const, text: message });

const JOINED_MESSAGE =
  "This is the same call as an earlier one, so it joined that request and nothing was done a second time. " +
  `Only if the user wants it done again, add the argument ${REPEAT_ARGUMENT} with a new value.`;

function toFinalResult(request: ApprovalRequest, secrets: Secret[], isUpstream: boolean): CallToolResult {
  const { result, message, ...answer } = toAnswer(request, secrets);
  const isError = answer.outcome !== "succeeded";
  if (!isUpstream || !isPlainObject(result) || !Array.isArray(result.content)) {
    return { content: [toTextBlock(message)], ...(isPlainObject(result) && { structuredContent: result }), isError };
  }
  // An upstream's result is forwarded unchanged, preceded by any edit or reason from the review.
  const reviewNotes =
    answer.edited || answer.reason
      ? [toTextBlock(formatToolMessage(answer as Parameters<typeof formatToolMessage>[0]))]
      : [];
  return { ...result, content: [...reviewNotes, ...result.content], isError };
}

/** Returns the tool's result, or a handle to wait on. If `isUpstream`, the action's result is already an MCP result. */
export function toToolResult(state: ProposalState, { joined = false, isUpstream = false }): CallToolResult {
  const { thread, request, secrets } = state;
  const handle = request?.id ?? thread.id;
  const metadata = { handle, status: request?.status ?? null, outcome: request?.outcome ?? null, joined };
  const waitInstruction = `Call ${WAIT_TOOL} with the handle "${handle}" for its result, now or later. Do not say that it is done.`;
  const result =
    request && hasEnded(request)
      ? toFinalResult(request, secrets, isUpstream)
      : { content: [toTextBlock(`${formatProgress(state)} ${waitInstruction}`)], structuredContent: metadata };
  const content = joined ? [...result.content, toTextBlock(JOINED_MESSAGE)] : result.content;
  return { ...result, content, _meta: { "countersign/request": metadata } };
}

export const formatProgress = ({ request, secrets }: ProposalState) =>
  request ? toAnswer(request, secrets).message : "Not finished yet. This call is under way.";
