// Classifies a reply: its first line must be a decision, and an approval may be followed only by a signature.
import { compile } from "html-to-text";
import { parseDecisionLine } from "./decision-line.js";
import { parseMail } from "./incoming.js";
import { normalizeLine, type ReplySettings } from "./options.js";
import { redactTokens } from "./reply-tokens.js";
import { hasAdditionalText, takeOwnLines } from "./signature.js";

export type ReplyClassification = "approve" | "deny" | "conditional" | "unclear" | "forwarded";

/** Outlook puts up to some 50 kB of styles before the first line. */
const MAX_BODY_CHARACTERS = 200_000;
const MAX_REASON_CHARACTERS = 2000;
/** Replaces hidden, struck or truncated content, so that it neither counts as a decision nor is skipped before one. */
const PLACEHOLDER = "[…]";

const HIDDEN_OR_STRUCK_SELECTORS = [
  ...["s", "del", "strike", '[style*="line-through"i]', "[hidden]", '[style*="display:none"i]'],
  '[style*="display: none"i]',
];

/** The plain text equivalent of each element that marks a quotation or a signature. */
const MARKERS = {
  "> […]": ["blockquote", ".gmail_quote", ".yahoo_quoted", ".protonmail_quote"],
  "--- Original message ---": ["#divRplyFwdMsg"],
  "---": ["hr"],
};

const convertHtmlToText = compile({
  wordwrap: false,
  limits: { maxDepth: 100, ellipsis: PLACEHOLDER },
  formatters: {
    placeholder(element, _walk, builder) {
      const isBlock = /^(div|p)$/.test(element.name ?? "");
      if (isBlock) builder.addLineBreak();
      builder.addInline(PLACEHOLDER);
    },
    marker(_element, _walk, builder, { line }) {
      builder.openBlock({ leadingLineBreaks: 2 });
      builder.addInline(line);
      builder.closeBlock({ trailingLineBreaks: 2 });
    },
  },
  selectors: [
    ...HIDDEN_OR_STRUCK_SELECTORS.map((selector) => ({ selector, format: "placeholder" })),
    ...Object.entries(MARKERS).flatMap(([line, selectors]) =>
      selectors.map((selector) => ({ selector, format: "marker", options: { line } })),
    ),
    ...["head", "title", "img"].map((selector) => ({ selector, format: "skip" })),
    ...["tr", "td"].map((selector) => ({ selector, format: "block" })),
  ],
});

/** Splits a body into its first line that is not blank, and the lines below it. */
function splitFirstLine(text: string) {
  const lines = text.slice(0, MAX_BODY_CHARACTERS).split(/\r?\n/);
  const index = lines.findIndex(normalizeLine);
  return { firstLine: lines[index] ?? "", remainingLines: lines.slice(index + 1) };
}

/** What mail gateways prepend to a subject, such as "[EXTERNAL]". */
const SUBJECT_TAGS = /^((\[[^\]]*\]|\([^)]*\)|\*+[^*]+\*+|ext(ernal)?( e?mail| sender)? ?[:-]):? ?){1,9}/;
/** Matches only the prefixes and tags before the headline, because the agent's title follows it. */
const FORWARD_SUBJECT =
  /^(\[[^\]]*\] ?|\p{L}{1,6} ?: ?){0,9}(fwd?|wg|tr|rv|enc|doorst|i|vb|vl|pd|ilt|转发|轉寄|転送|전달) ?:/u;
const FORWARD_LINE = /^(-+ ?forwarded message|begin forwarded message)/;

type Settings = Pick<ReplySettings, "approve" | "deny" | "address">;

async function parseReply(rawText: Buffer, settings: Settings) {
  const { text = "", html, subject = "", from, attachments = [] } = (await parseMail(rawText)) ?? {};
  const bodies = [
    ...(text.trim() ? [text] : []),
    ...(html ? [convertHtmlToText(html.slice(0, MAX_BODY_CHARACTERS))] : []),
  ];
  const [{ name = "", address = "" } = {}] = from?.value ?? [];
  const senderName = `${name} ${address.split("@")[0]}`;
  const alternatives = bodies
    .map(splitFirstLine)
    .map((body) => ({ ...body, ...parseDecisionLine(body.firstLine, settings, senderName) }));
  const isTruncated = Math.max(text.length, (html || "").length) > MAX_BODY_CHARACTERS;
  return { subject, attachments, senderName, alternatives, isTruncated };
}

export async function readDecision(rawText: Buffer, settings: Settings): Promise<ReplyClassification> {
  const { subject, attachments, senderName, alternatives, isTruncated } = await parseReply(rawText, settings);
  const isForwarded =
    FORWARD_SUBJECT.test(normalizeLine(subject).replace(SUBJECT_TAGS, "")) ||
    attachments.some(({ contentType }) => contentType === "message/rfc822") ||
    alternatives.some(({ firstLine, remainingLines }) =>
      [normalizeLine(firstLine), ...remainingLines.values().map(normalizeLine).filter(Boolean).take(3)].some((line) =>
        FORWARD_LINE.test(line),
      ),
    );
  if (isForwarded) return "forwarded";
  // The text and HTML alternatives must agree: the sender saw only one of them.
  const decision = alternatives[0]?.decision;
  if (!decision || alternatives.some((alternative) => alternative.decision !== decision)) return "unclear";
  if (decision === "deny") return decision;
  // The truncated part could contain a condition.
  if (isTruncated) return "conditional";
  return alternatives.some(({ remainingLines }) => hasAdditionalText(remainingLines, senderName, settings.address))
    ? "conditional"
    : "approve";
}

/** Returns the text after a denial's keyword, without the signature and the quoted notification. */
export async function readDenialReason(rawText: Buffer, settings: Settings): Promise<string | undefined> {
  const { senderName, alternatives } = await parseReply(rawText, settings);
  const [body] = alternatives;
  if (!body) return undefined;
  const ownText = takeOwnLines([body.remark ?? "", ...body.remainingLines], senderName, settings.address).join("\n");
  const reason = redactTokens(ownText)
    .replace(/[^\P{Cc}\n]/gu, " ")
    .trim();
  return reason.slice(0, MAX_REASON_CHARACTERS).toWellFormed() || undefined;
}

const REPLY_SUBJECT = /^(re|aw|sv|antw|odp|res|r|ynt|答复|回复|回覆) ?:/;
const ADDRESS = /(?<![\w.+-])[\w.+-]{1,64}@[\w.-]{1,200}\.[a-z]{2,}\b/g;
/** Outlook does not mark a quotation, but precedes it with the subject, which contains the token. */
const QUOTATION_START = /^ ?>|<blockquote|\bcs-[0-9a-f]{32}/m;

/**
 * Returns the recipient named in a reply's body: the first address above the quotation, other than `sender`.
 * Mail clients name the quoted author there, and a `mailto:` button inserts the service's address.
 */
export async function readAddressee(rawText: Buffer, sender: string): Promise<string | undefined> {
  const { text, html, subject = "" } = (await parseMail(rawText)) ?? {};
  if (!REPLY_SUBJECT.test(normalizeLine(subject).replace(SUBJECT_TAGS, ""))) return undefined;
  const [unquotedText = ""] = (text?.trim() || html || "")
    .slice(0, MAX_BODY_CHARACTERS)
    .toLowerCase()
    .split(QUOTATION_START, 1);
  return unquotedText.match(ADDRESS)?.find((address) => address !== sender);
}
