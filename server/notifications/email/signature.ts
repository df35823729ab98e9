// Classifies the lines below a reply's decision line. Text that is not recognized counts as a condition.
import { normalizeLine } from "./options.js";

/** Matches any of the `|`-separated `words` as a whole word, in any script. */
const createWordPattern = (...words: string[]) =>
  new RegExp(`(?<![\\p{L}\\p{N}])(${words.join("|")})(?![\\p{L}\\p{N}])`, "u");

/** Rejects a line even where it has the form or the position of a signature. */
const CONDITION_WORD = createWordPattern(
  "if|only|unless|provided|providing|assuming|except|excluding|but|however|until|once|when|after|before|pending|not|never",
  "long as|subject to|condition\\p{L}*|up to|at most|no more|less|under|below|max\\.? \\d+|maximum|limit|half|partial\\p{L}*",
  "instead|wait|hold|stop|cancel|change|reduce|use|make sure|must|should|actually|later|tomorrow|\\p{L}+n['’]t|p\\.? ?s",
  "nur|wenn|falls|sofern|aber|nicht|si|seulement|sauf|mais|solo|sólo|pero|salvo|somente|apenas|alleen|mits|tenzij",
  "только|если|но|не|nếu|chỉ|nhưng",
);
const CONDITION_MARK = /\p{Sc} ?\d|\d ?(\p{Sc}|%|(usd|eur|gbp)\b)|[?？](\s|$)|場合|ただし|条件|如果|但是|경우/u;

const CLOSING = new RegExp(
  `^(${[
    "(many )?thanks?( you)?( (so|very) much| a lot| again)?|thx|cheers|sincerely|yours( sincerely| truly| faithfully)?|br",
    "(thanks (and|&) )?((with )?(best|kind|kindest|warm|warmest) )?(regards|wishes)|(all the )?best",
    "danke|vielen dank|mfg|((mit )?\\p{L}+ )?gr(uss|üsse|üssen)|merci|(bien )?cordialement|gracias|(un )?saludos?",
    "grazie|(cordiali )?saluti|obrigad[oa]|atenciosamente|met vriendelijke groet(en)?|mvh|спасибо|с уважением|cảm ơn|trân trọng",
  ].join("|")})(?!\\p{L})[ ,.!]*`,
  "u",
);
const SEPARATOR = /^[-_=—–*]{2,}$/;
const CLIENT_FOOTER = new RegExp(
  "^(sent (from|with|via|using)|get outlook for|gesendet (von|mit)|von meinem .* gesendet|envoyé (de|depuis)|" +
    "enviado d(e|o|esde)|inviato da|verzonden (met|vanaf)|skickat från|sendt fra|wysłane z|отправлено (с|из))(?!\\p{L})",
  "u",
);
const DISCLAIMER = new RegExp(
  "^\\W*(confidentiality|disclaimer|(this|the (information|contents?) .{0,20}this) (e-?mail|message|communication)\\b.*" +
    "(confidential|privileged|intended)|if you (are not the intended|have received this)|please consider the environment)",
);
/** An address, URL, inline image or telephone number. */
const CONTACT =
  /\S+@\S+|\S*(https?:\/\/|www\.)\S+|\[(cid|image):[^\]]*\]|[+(]*\d[\d ().-]{6,}\d|\b[a-z\d-]+\.[a-z]{2,}\b/g;
const NAME_PARTICLE = /^(of|and|for|at|de|del|da|di|du|la|van|von|der|den|bin|al)$/;

const ORIGINAL_MESSAGE =
  /^-{3,} ?(original|oprindelig|ursprüngliche|message d|mensaje|mensagem|messaggio|исходное).*-{3}$/;
const FROM_HEADER =
  /^\*?(from|de|von|fra|från|van|da|od|от|từ|kimden|lähettäjä|feladó|发件人|寄件者|差出人|보낸 사람) ?:/;
const DATE = /\b(19|20)\d\d\b|\b\d\d?:\d\d\b/;
const ATTRIBUTION_END = /(wrote|écrit|schrieb|escribió|escreveu|scritto|napisał|kirjoitti|skrev) ?(:|-+)$/;

/** Longer than any line of a signature. Bounds the cost of the patterns. */
const MAX_LINE_LENGTH = 300;

const splitWords = (text: string): string[] => text.match(/[\p{L}\p{N}][\p{L}\p{M}\p{N}'’]*/gu) ?? [];
const isQuoted = (line = "") => line.startsWith(">");
const hasConditionWord = (line: string) => CONDITION_WORD.test(line) || CONDITION_MARK.test(line);

/** Returns the number of lines that "On <date>, <sender> wrote:" takes at the start of `lines`, or 0. */
function countAttributionLines([first = "", second = ""]: string[]) {
  const isAttribution = (text: string) =>
    ATTRIBUTION_END.test(text) || (DATE.test(text) && text.includes("@") && text.endsWith(":"));
  if (isAttribution(first)) return 1;
  return DATE.test(first) && !DATE.test(second) && isAttribution(`${first} ${second}`) ? 2 : 0;
}

/** A signature starts with the sender's name or initials, or with several capitalized words. */
function isNameLine(line: string, sender: string) {
  const names = splitWords(normalizeLine(sender));
  const words = splitWords(line.replace(CONTACT, " ")).filter((word) => !NAME_PARTICLE.test(word));
  const initials = names.map(([initial]) => initial).join("");
  const isOwnName = (word: string) => names.includes(word) || initials.startsWith(word);
  if (!words.length) return false;
  if (words.map(normalizeLine).every(isOwnName)) return true;
  const isCapitalized = words.every((word) => /^\p{Lu}\D*$/u.test(word));
  return isCapitalized && (words.length > 1 || isOwnName(normalizeLine(words[0] ?? "")));
}

const SIGN_OFF_PUNCTUATION = /[ .,!;。、—–-]|[👍✅✔🙂]|\p{Emoji_Modifier}|\ufe0f/gu;

/** Returns whether `text` has at most a closing and the sender's own name, as in "Thanks, Ana". */
export function isSignOff(text: string, sender: string): boolean {
  if (text.length > MAX_LINE_LENGTH) return false;
  const line = normalizeLine(text.replace(SIGN_OFF_PUNCTUATION, " "));
  const names = splitWords(normalizeLine(sender));
  const words = line.replace(CLOSING, "").split(" ");
  return !hasConditionWord(line) && words.every((word) => !word || names.includes(word));
}

/** Returns the lines above the first closing, signature or quotation. */
export function takeOwnLines(lines: string[], sender: string, serviceAddress = ""): string[] {
  const normalized = lines.map((line) => normalizeLine(line.slice(0, MAX_LINE_LENGTH)));
  const startsSignature = (line: string) => {
    const text = line.replace(CONTACT, " ").split("|")[0] ?? "";
    return /\p{L}/u.test(text) && isSignOff(text, sender);
  };
  const end = normalized.findIndex(
    (line, index) =>
      isQuoted(line) ||
      [SEPARATOR, ORIGINAL_MESSAGE, FROM_HEADER, DISCLAIMER, CLIENT_FOOTER].some((pattern) => pattern.test(line)) ||
      (serviceAddress && line.includes(serviceAddress.toLowerCase())) ||
      countAttributionLines(normalized.slice(index, index + 2)) ||
      startsSignature(line),
  );
  return end < 0 ? lines : lines.slice(0, end);
}

/** A job title, company, postal address or contact detail: short, and not a sentence. */
function isDetailLine(line: string) {
  const words = splitWords(line.replace(CONTACT, " ").replace(/(^|\s)\p{L}+ ?:/gu, " "));
  const lowercase = words.filter((word) => /^\p{Ll}/u.test(word) && !NAME_PARTICLE.test(word));
  const startsLowercase = words.length > 1 && lowercase[0] === words[0];
  return words.length <= 15 && lowercase.length <= 2 && !startsLowercase && !line.includes("。");
}

/**
 * Returns whether `lines` hold anything other than a closing, a signature and the quoted message.
 * `sender` is the name in the reply's From header, and `serviceAddress` the address that a `mailto:` button writes in the body.
 */
export function hasAdditionalText(lines: string[], sender: string, serviceAddress = ""): boolean {
  const normalized = lines.map((line) => normalizeLine(line.slice(0, MAX_LINE_LENGTH)));
  // A "footer" follows a separator or a mail client's own line, and may be free text.
  let section: "body" | "signature" | "footer" = "body";
  for (let index = 0; index < lines.length; index++) {
    const line = normalized[index] ?? "";
    if (isQuoted(line)) section = "body";
    if (isQuoted(line) || line === `to ${serviceAddress.toLowerCase()}`) continue;
    if (SEPARATOR.test(line)) section = "footer";
    if (!/[\p{L}\p{N}]/u.test(line) && !hasConditionWord(line)) continue;

    // The end of an unmarked quotation cannot be found, so nothing after its start is read.
    if (ORIGINAL_MESSAGE.test(line)) return false;
    if (FROM_HEADER.test(line) && (line.includes("@") || !hasConditionWord(line))) return false;
    const attributionLength = countAttributionLines(normalized.slice(index, index + 2));
    if (attributionLength) {
      index += attributionLength - 1;
      while (normalized[index + 1] === "") index++;
      if (isQuoted(normalized[index + 1])) continue;
      return false;
    }
    if (DISCLAIMER.test(line)) {
      while (normalized[index + 1]) index++;
      continue;
    }

    const original = (lines[index] ?? "").normalize("NFKC").trim();
    if (hasConditionWord(normalizeLine(original))) return true;
    if (CLIENT_FOOTER.test(line)) section = "footer";
    const isWrappedQuotation = isQuoted(normalized[index - 1]) && isQuoted(normalized[index + 1]);
    if (section === "footer" || isWrappedQuotation) continue;
    if (original.length > MAX_LINE_LENGTH) return true;

    const closing = CLOSING.exec(line)?.[0];
    const rest = closing ? original.slice(closing.length) : original;
    const isSignature = closing || section === "signature" ? isDetailLine(rest) : isNameLine(rest, sender);
    if (!isSignature) return true;
    section = "signature";
  }
  return false;
}
