import { isJsonEqual } from "../../nodes/common/json.js";
import type { Deciders } from "../../nodes/domain/schemas.js";
import type { RequestView } from "../common/schemas/requests.js";
import { formatJsonLines, formatTable } from "./terminal.js";

const MAX_TITLE_LENGTH = 60;

export const formatStatus = ({ status, outcome, changesRequested }: RequestView) =>
  [status, outcome, changesRequested && "changes requested"].filter(Boolean).join(", ");

export function formatRequestList(requests: RequestView[]): string[] {
  const formatRow = (request: RequestView) => {
    const title = String(request.display?.title ?? "");
    const truncatedTitle = title.length > MAX_TITLE_LENGTH ? `${title.slice(0, MAX_TITLE_LENGTH)}…` : title;
    return [request.id, request.action, formatStatus(request), request.requester, request.createdAt, truncatedTitle];
  };
  return formatTable([["ID", "ACTION", "STATUS", "REQUESTER", "CREATED", "TITLE"], ...requests.map(formatRow)]);
}

const formatApprovers = ({ roles, users }: Deciders) => [...roles.map((role) => `role ${role}`), ...users].join(" or ");

export function formatGroups({ groups }: RequestView): string {
  const formatProgress = ({ index, votes, step, waiting }: RequestView["groups"][number]) =>
    groups.length > 1
      ? ` (group ${index}, ${step ? `step ${step}, ` : ""}${waiting ? "waiting" : `has ${votes.length}`})`
      : "";
  return groups.map((group) => `${group.quorum} of ${formatApprovers(group)}${formatProgress(group)}`).join(", and ");
}

/** Values are printed in full as JSON, so that their text cannot spoof another field. */
const formatSection = (heading: string, value: unknown) =>
  value === undefined ? [] : ["", `${heading}:`, ...formatJsonLines(value).map((line) => `  ${line}`)];

function listChangedArgs({ args: before }: RequestView, { args: after }: RequestView) {
  const fields = Object.keys({ ...before, ...after }).filter((field) => !isJsonEqual(before[field], after[field]));
  return fields.map((field) => ({ field, before: before[field], after: after[field] }));
}

/** Formats a request in full, with its arguments near the end, next to the confirmation prompt. */
export function formatRequest(request: RequestView, revised?: RequestView): string[] {
  const { ruling, votes, voidVotes, decided, earlierDenial: earlier } = request;
  const versionCause = request.editedBy ? `edited by ${request.editedBy}` : request.cause;
  const fields = {
    Request: request.id,
    Action: `${request.action} (${request.tier})`,
    Status: formatStatus(request),
    Reason: request.reason,
    Requester: request.requester,
    Thread: request.threadId,
    Subject: request.subject,
    Rule: ruling.rule,
    Policy: ruling.reason,
    Needs: formatGroups(request),
    Votes: votes.map((vote) => vote.by).join(", "),
    Void: voidVotes.map(({ by, detail }) => `${by}: ${detail}`).join(" "),
    Decided: decided && `by ${decided.by} at ${decided.at}`,
    Expires: request.status === "pending" && request.expiresAt,
    Earlier: earlier && `${earlier.action} was denied in this thread (${earlier.requestId})`,
    Revises: request.revises?.requestId,
    Hidden: request.hidden.join(", "),
    Content: request.erased && "erased",
    Version: `${request.version} (${versionCause})`,
    Digest: request.digest,
  };
  return [
    ...formatTable(Object.entries(fields).flatMap(([label, value]) => (value ? [[label, value]] : []))),
    ...formatSection("Context", request.context),
    ...formatSection("Requested changes", revised?.reason),
    ...formatSection("Changed arguments", revised && listChangedArgs(revised, request)),
    ...formatSection("Display", request.display),
    ...formatSection("Preview", request.preview),
    ...formatSection("Arguments", request.args),
    ...formatSection("Result", request.result),
    ...formatSection("Error", request.error),
  ];
}
