// Parses a reply's first line: a keyword, then a closing after an approval or a reason after a denial.
import { normalizeLine, type ReplySettings } from "./options.js";
import { isSignOff } from "./signature.js";

export type Keywords = Pick<ReplySettings, "approve" | "deny">;

interface DecisionLine {
  /** Absent unless the line is an unambiguous decision. */
  decision?: "approve" | "deny";
  /** The text after a denial's keyword. */
  remark?: string;
}

/** Longer than any keyword with its spacing. Bounds the search for the keyword's end. */
const MAX_PREFIX_LENGTH = 200;
const WORD_END = /[^\p{L}\p{M}\p{N}]|$/gu;
/** "Approve..." hesitates, "Approve:" introduces a selection, and in "Approve Ana" the name is an object. */
const APPROVAL_SUFFIX = /^(?!.*\.\.)($| ?[.,!;。、—–👍✅✔🙂-]| (thank|thx|cheers))/u;
/** Without a separator, "Deny if…" and "Deny nothing" would deny. */
const DENIAL_SEPARATOR = /^\s*$|^(\s*[.,!;:。、—–]+|\s+-+|-+(?=\s|$))(?![.!\s]*\?)|^\s+(?=because\b|\()/iu;

export function parseDecisionLine(line: string, keywords: Keywords, sender: string): DecisionLine {
  // Mail clients write bold text as *text* in the plain text part.
  const text = line
    .normalize("NFKC")
    .trim()
    .replace(/^\*([^*]+)\*/, "$1");
  const wordEnds = [...text.slice(0, MAX_PREFIX_LENGTH).matchAll(WORD_END)].map(({ index }) => index);
  // The longest keyword wins, because one may start with another.
  for (const end of wordEnds.toReversed()) {
    const prefix = text.slice(0, end);
    const isKeyword = (keyword: string) => normalizeLine(keyword) === normalizeLine(prefix);
    const suffix = text.slice(prefix.trimEnd().length);
    if (keywords.deny.some(isKeyword)) {
      if (!DENIAL_SEPARATOR.test(suffix)) return {};
      return { decision: "deny", remark: suffix.replace(DENIAL_SEPARATOR, "") };
    }
    if (keywords.approve.some(isKeyword)) {
      const isApproval = APPROVAL_SUFFIX.test(suffix.toLowerCase()) && isSignOff(suffix, sender);
      return isApproval ? { decision: "approve" } : {};
    }
  }
  return {};
}
