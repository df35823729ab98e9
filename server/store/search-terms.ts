// The terms of the GIN index `request_index_terms`. They are hex, so they need no quoting and no Postgres extension.
import { hash } from "node:crypto";

/** Four bytes give far fewer false candidates than three. A shorter query matches by prefix. */
const GRAM_BYTES = 4;
/** A longer text has no n-grams, and is a candidate of every search. This bounds a row's indexing time. */
const MAX_GRAM_TEXT_BYTES = 32 * 1024;
const LONG_TEXT_TERM = "long";

/** Folds letter case, compatibility characters and whitespace. Done here, as `lower` depends on the database's locale. */
export const foldText = (text: string) =>
  text
    .toWellFormed()
    .normalize("NFKC")
    .toLowerCase()
    .toUpperCase()
    .replace(/[\s\p{Cc}]+/gu, " ")
    .trim();

type Fields = Record<string, string | null | undefined | string[]>;

/** One term for each value of each field. */
export const listFieldTerms = (fields: Fields) =>
  Object.entries(fields).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => `k${hash("sha256", `${name}:${value}`).slice(0, 20)}`),
  );

/** The terms of the filters that ignore letter case. */
export const listLabelTerms = (fields: Record<"subject" | "requester" | "decidedBy", Fields[string]>) =>
  Object.entries(fields).flatMap(([name, values]) => listFieldTerms({ [name]: [values ?? []].flat().map(foldText) }));

/** A query for the requests that `owner` made, or that are assigned to a member of `audience`. */
export const buildViewerQuery = (audience: string[], owner?: string) =>
  `(${listFieldTerms({ audience, owner }).join(" | ")})`;

function listGrams(hex: string): string[] {
  const grams = new Set<string>();
  for (let start = 0; start + 2 * GRAM_BYTES <= hex.length; start += 2)
    grams.add(hex.slice(start, start + 2 * GRAM_BYTES));
  return [...grams];
}

export function listTextTerms(foldedText: string): string[] {
  // Padded, so that an n-gram starts at every byte.
  const bytes = Buffer.from(foldedText + "\n".repeat(GRAM_BYTES - 1));
  return bytes.length > MAX_GRAM_TEXT_BYTES ? [LONG_TEXT_TERM] : listGrams(bytes.toString("hex"));
}

/** A query that matches every text that contains `foldedText`, and some others. */
export function buildTextQuery(foldedText: string): string {
  const hex = Buffer.from(foldedText).toString("hex");
  return `(${listGrams(hex).join(" & ") || `${hex}:*`} | ${LONG_TEXT_TERM})`;
}
