// When reviewers are notified, and the text that all channels share.

import { escapeInvisibleCharacters } from "../../nodes/common/invisible-characters.js";
import { isQuestion } from "../../nodes/domain/question.js";
import type { ApprovalRequest, RequestEvent } from "../../nodes/domain/request.js";
import type { RequestView } from "../common/schemas/requests.js";

const REVIEW_EVENT_TYPES = ["proposed", "revised", "voided", "reminded", "escalated", "reassigned"];

/** Returns whether the event leaves a request to decide or an outcome to check. */
export function needsReviewer({ status, outcome }: ApprovalRequest, { type, facts }: RequestEvent): boolean {
  if (type === "late") return true;
  if (outcome === "unknown") return type === "unknown" || type === "reassigned";
  return status === "pending" && (REVIEW_EVENT_TYPES.includes(type) || facts.opensStep === true);
}

/** Returns the ids of the users whom a comment mentions. */
export const listMentions = ({ type, facts }: Pick<RequestEvent, "type" | "facts">) =>
  type === "commented" ? (facts.mentions as string[]) : [];

const PENDING_HEADLINES: Partial<Record<string, string>> = {
  revised: "Changed, approval needed",
  reminded: "Reminder, approval needed",
  escalated: "Escalated, approval needed",
};

export function formatHeadline(
  event: string,
  { action, status, outcome }: Pick<RequestView, "action" | "status" | "outcome">,
): string {
  if (event === "commented") return "Mentioned in a comment";
  if (isQuestion({ action }) && status === "pending")
    return event === "reminded" ? "Reminder, answer needed" : "Answer needed";
  if (status === "pending") return PENDING_HEADLINES[event] ?? "Approval needed";
  if (outcome === "unknown") return "Outcome unknown, please check";
  return event === "late" ? `Outcome corrected to ${outcome}` : `Already ${status}`;
}

export const formatDeadline = (time: string) => `${time.slice(0, 10)} ${time.slice(11, 16)} UTC`;

/** Truncates an agent's text to 120 characters, and escapes line breaks and invisible characters. */
export const truncateLine = (text: string) =>
  escapeInvisibleCharacters(text.length > 120 ? `${text.slice(0, 119)}…` : text);

export const buildRequestUrl = (publicUrl: string, id: string, version: number) =>
  `${publicUrl}/requests/${id}?version=${version}`;
