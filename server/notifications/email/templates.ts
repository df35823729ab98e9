// Email content, defined once and rendered as text and as HTML.
import { html } from "hono/html";
import { formatCount } from "../../../nodes/actions/common.js";
import { escapeInvisibleCharacters } from "../../../nodes/common/invisible-characters.js";
import type { RequestView } from "../../common/schemas/requests.js";
import { buildRequestUrl, formatDeadline, formatHeadline, truncateLine } from "../notification-text.js";
import { type Row, summarizeEffect } from "./effect.js";
import type { ReplySettings } from "./options.js";
import { createToken } from "./reply-tokens.js";

type Link = { label: string; href: string };
type Block = string | { heading?: string; rows: Row[] } | { buttons: Link[] } | { list: Link[] };

export interface EmailContent {
  subject: string;
  blocks: Block[];
  /** Set if a reply can decide the request. */
  token?: string;
}

const getTitle = ({ display, action }: RequestView) =>
  truncateLine(typeof display?.title === "string" ? display.title : action);

const createOpenButton = (publicUrl: string, { id, version }: RequestView): Block => ({
  buttons: [{ label: "Open the request", href: buildRequestUrl(publicUrl, id, version) }],
});

function listSummaryRows(request: RequestView): Row[] {
  const { action, tier, requester, version, status, ruling, votes, decided, editedBy, earlierDenial } = request;
  const facts = {
    Action: `${action} (${tier})`,
    "Asked by": requester,
    Version: `${version}${editedBy ? `, edited by ${editedBy}` : ""}`,
    Deadline: status === "pending" && formatDeadline(request.expiresAt),
    Approvals:
      ruling.kind === "review" && !ruling.each && ruling.quorum > 1 && `${votes.length} of ${ruling.quorum} so far`,
    Status: status !== "pending" && `${status}${decided ? ` by ${decided.by}` : ""}`,
    Outcome: request.outcome,
    Policy: ruling.reason && truncateLine(ruling.reason),
    Revises: request.revises && `an earlier call, after a change request by ${request.revises.by}`,
    Earlier: earlierDenial && `${earlierDenial.action} was denied in this thread`,
  };
  return Object.entries(facts).flatMap(([label, fact]): Row[] => (fact ? [[label, fact]] : []));
}

/** `request` must be a view for no user, in which sensitive values are redacted. */
export function createRequestEmail(
  publicUrl: string,
  event: string,
  request: RequestView,
  replies?: ReplySettings,
): EmailContent {
  const subject = `${formatHeadline(event, request)}: ${getTitle(request)}`;
  const { sections, omissionReason } = summarizeEffect(request);
  const blocks = [createOpenButton(publicUrl, request), { rows: listSummaryRows(request) }, ...sections];
  // A comment's text stays in the service, where it can be erased.
  if (event === "commented") return { subject, blocks: ["Open the request to read the comment.", ...blocks] };
  const isPending = request.status === "pending";
  if (omissionReason) return { subject, blocks: [...blocks, `${omissionReason} Open the request to see all of it.`] };
  if (!replies || !isPending) return { subject, blocks };

  const token = createToken();
  const [approve = "", deny = ""] = [replies.approve[0], replies.deny[0]];
  const createMailtoButton = (label: string, keyword: string) => {
    // The body names the service's address, for servers that do not sign To.
    const [subject, body] = [`Re: ${request.action} [${token}]`, `${keyword}\r\n\r\nTo ${replies.address}\r\n`];
    const fields = `subject=${encodeURIComponent(subject)}&body=${encodeURIComponent(body)}`;
    return { label, href: `mailto:${encodeURIComponent(replies.address).replace("%40", "@")}?${fields}` };
  };
  const instructions = `To decide by mail, reply with “${approve}” or “${deny}” alone on the first line, and keep the subject.`;
  const buttons = [createMailtoButton("Approve by mail", approve), createMailtoButton("Deny by mail", deny)];
  return { subject, token, blocks: [...blocks, instructions, { buttons }] };
}

export function createDigestLink(publicUrl: string, event: string, request: RequestView): Link {
  const deadlineText = request.status === "pending" ? `, by ${formatDeadline(request.expiresAt)}` : "";
  const label = `${formatHeadline(event, request)}: ${getTitle(request)} (${request.action}, version ${request.version}${deadlineText})`;
  return { label, href: buildRequestUrl(publicUrl, request.id, request.version) };
}

export const createDigestEmail = (list: Link[]): EmailContent => ({
  subject: `${formatCount(list.length, "request")} for you to review`,
  blocks: [{ list }],
});

export const createIgnoredReplyEmail = (
  publicUrl: string,
  request: RequestView,
  explanation: string,
): EmailContent => ({
  subject: `Your reply did not count: ${getTitle(request)}`,
  blocks: [
    explanation,
    createOpenButton(publicUrl, request),
    { rows: listSummaryRows(request) },
    "Replies to this message are not read.",
  ],
});

const splitEscapedLines = (value: string) => value.split(/\r?\n/).map(escapeInvisibleCharacters);

function renderTextBlock(block: Block): string {
  if (typeof block === "string") return block;
  if ("buttons" in block) return block.buttons.map(({ label, href }) => `${label}:\n${href}`).join("\n\n");
  if ("list" in block) return renderTextBlock({ buttons: block.list });
  // Every line of an agent's text is prefixed, so that none can imitate the template's text.
  const rows = block.rows.map(([label, value]) => {
    const lines = splitEscapedLines(value);
    const prefix = `${block.heading ? "| " : ""}${escapeInvisibleCharacters(label)}:`;
    return lines.length > 1 ? [prefix, ...lines].join("\n|   ") : `${prefix} ${lines[0]}`;
  });
  return [...(block.heading ? [block.heading] : []), ...rows].join("\n");
}

const BUTTON_STYLE =
  "display:inline-block;margin:0 8px 8px 0;padding:12px 20px;border-radius:6px;background:#1d4ed8;color:#fff;text-decoration:none";

function renderHtmlBlock(block: Block) {
  if (typeof block === "string") return html`<p>${block}</p>`;
  if ("buttons" in block) {
    return html`<p>${block.buttons.map(({ label, href }) => html`<a href="${href}" style="${BUTTON_STYLE}">${label}</a>`)}</p>`;
  }
  if ("list" in block) return html`${block.list.map(({ label, href }) => html`<p><a href="${href}">${label}</a></p>`)}`;
  const rows = block.rows.map(([label, value]) => {
    const lines = splitEscapedLines(value).map((line, index) => html`${index > 0 && html`<br>`}${line}`);
    return html`<div style="margin:6px 0"><b>${escapeInvisibleCharacters(label)}:</b>${lines.length > 1 ? html`<br>` : " "}<span dir="auto" style="white-space:pre-wrap">${lines}</span></div>`;
  });
  if (!block.heading) return html`${rows}`;
  return html`<h2 style="font-size:16px;margin:20px 0 4px;color:#666">${block.heading}</h2><div style="border-left:3px solid #bbb;padding-left:12px">${rows}</div>`;
}

export const renderEmail = ({ subject, blocks, token }: EmailContent) => ({
  subject: token ? `${subject} [${token}]` : subject,
  text: `${[subject, ...blocks].map(renderTextBlock).join("\n\n")}\n`,
  html: String(html`<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1"></head>
<body><div style="max-width:600px;margin:auto;font:16px/1.4 system-ui,sans-serif;overflow-wrap:anywhere;word-break:break-word">
<h1 style="font-size:20px">${subject}</h1>
${blocks.map(renderHtmlBlock)}
</div></body></html>`),
});
