// Finds invisible characters and homoglyphs in untrusted text.

export type Segment = { text: string; kind?: "unseen" | "lookalike" | "note" };

/** Excludes the joiners and selectors inside emoji, and line breaks and tabs. */
const INVISIBLE =
  /(?=[\p{Emoji}--\p{ASCII}]|[#*\d]\ufe0f)(\p{RGI_Emoji})|\r(?!\n)|[[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]--[ \t\r\n\u3000]]/gv;

const UNSPACED = String.raw`\p{sc=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Thai}\p{sc=Hangul}`;
const LETTERS = String.raw`[^\s<>"'\(\)\[\],;“”‘’«»…—、。，：${UNSPACED}]+`;
/**
 * Scripts that are written without spaces end a word, or a whole sentence would count as part of an address.
 * A few of their letters inside one do not: ๐ resembles o, and ノ a slash.
 */
const WORD = new RegExp(
  String.raw`${LETTERS}(?:(?<=[\w@.\/\-])[[${UNSPACED}]&&[\p{L}\p{N}]]{1,3}(?=[\w@.])${LETTERS})*`,
  "gv",
);
const ADDRESS = /.[@＠].|:\/\/|[\p{L}\p{N}]\.[a-z]{2}/iu;
const MIXED_SCRIPTS = /\p{sc=Latin}[\p{sc=Cyrillic}\p{sc=Greek}]|[\p{sc=Cyrillic}\p{sc=Greek}]\p{sc=Latin}/u;
const NON_ASCII = /([^\0-\x7f]+)/u;
const SCRIPTS = ["Cyrillic", "Greek", "Armenian", "Cherokee"].map((name) => ({
  name,
  pattern: new RegExp(`\\p{sc=${name}}`, "u"),
}));

const formatCodePoint = (character: string) =>
  `U+${(character.codePointAt(0) as number).toString(16).toUpperCase().padStart(4, "0")}`;

function describeHomoglyphs(word: string): string | undefined {
  if (!ADDRESS.test(word) && !MIXED_SCRIPTS.test(word)) return undefined;
  const letters = [...new Set(word.match(/[^\0-\x7f]/gu))];
  if (!letters.length) return /(^|[.@/])xn--/i.test(word) ? "punycode: may read as another name" : undefined;
  const descriptions = letters.slice(0, 3).map((letter) => {
    const script = SCRIPTS.find(({ pattern }) => pattern.test(letter))?.name ?? "non-ASCII";
    return `${script} ${letter} ${formatCodePoint(letter)}`;
  });
  return descriptions.join(", ") + (letters.length > 3 ? ` and ${letters.length - 3} more` : "");
}

/** Splits `text` at each match for which `mapMatch` returns segments, and passes the text between to `mapRemainder`. */
function* splitByPattern(
  text: string,
  pattern: RegExp,
  mapMatch: (match: RegExpExecArray) => Segment[] | undefined,
  mapRemainder: (text: string) => Iterable<Segment>,
): Generator<Segment> {
  if (!text) return;
  let startIndex = 0;
  for (const match of text.matchAll(pattern)) {
    const segments = mapMatch(match);
    if (!segments) continue;
    yield* mapRemainder(text.slice(startIndex, match.index));
    yield* segments;
    startIndex = match.index + match[0].length;
  }
  yield* mapRemainder(text.slice(startIndex));
}

function markWord([word]: RegExpExecArray): Segment[] | undefined {
  const note = describeHomoglyphs(word);
  if (!note) return undefined;
  const parts = word
    .split(NON_ASCII)
    .map((text, index): Segment => (index % 2 ? { text, kind: "lookalike" } : { text }));
  return [...parts, { text: `⟨${note}⟩`, kind: "note" }];
}

/** Whether `text` is printable ASCII without punycode. */
export const isPlainAscii = (text: string) => !/[^\n\t -~]|xn--/i.test(text);

/** Splits `text` into segments, with each invisible character as its code point, and a note after each deceptive word. */
export function splitDeceptiveText(text: string): Segment[] {
  if (isPlainAscii(text)) return [{ text }];
  const segments = splitByPattern(
    text,
    INVISIBLE,
    ([character, emoji]) => (emoji ? undefined : [{ text: `⟨${formatCodePoint(character)}⟩`, kind: "unseen" }]),
    (visible) => splitByPattern(visible, WORD, markWord, (plain) => [{ text: plain }]),
  );
  return [...segments].filter((segment) => segment.text);
}

export const escapeDeceptiveText = (text: string) =>
  splitDeceptiveText(text)
    .map((segment) => segment.text)
    .join("");
