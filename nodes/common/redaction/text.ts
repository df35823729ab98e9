// Finds secrets in text whose provenance is unknown, such as a server's response or a reviewer's reason.

/** Shorter values occur in unrelated text too often for a match to mean anything. */
const MIN_VALUE_LENGTH = 3;
const MIN_SUBSTRING_LENGTH = 4;
/** Bounds the time of one search. With more values, any text counts as a quotation. */
const MAX_VALUE_COUNT = 1000;

/** The forms in which a server echoes `secrets`, longest first. */
export function listSecretEncodings(secrets: string[]): string[] {
  const encodings = secrets.flatMap((secret) => {
    const json = JSON.stringify(secret).slice(1, -1);
    return [secret, json, json.replaceAll("/", "\\/"), encodeURIComponent(secret.toWellFormed())];
  });
  return [...new Set(encodings)]
    .filter((encoding) => encoding.length >= MIN_SUBSTRING_LENGTH)
    .sort((a, b) => b.length - a.length);
}

/** A header's value, the token of `Bearer token`, a Basic password, and each value of `a=1; b=2`. */
export function listHeaderSecrets(value: string): string[] {
  const basicParts = /^basic /i.test(value) ? Buffer.from(value.slice(6), "base64").toString().split(":") : [];
  const token = value.replace(/^\S+(?<![;,]) +/, "");
  const parts = [...basicParts, ...token.split(/[;,] */).map((pair) => pair.replace(/^[^=]*=(?=[^=])/, ""))];
  return [value, token, ...parts.filter((part) => part.length >= 8)];
}

/** Replaces each encoding of the credentials `secrets` in `text` with `placeholder`. */
export const maskSecrets = (text: string, secrets: string[], placeholder = "[secret]") =>
  listSecretEncodings(secrets).reduce((masked, encoding) => masked.replaceAll(encoding, placeholder), text);

/** The strings and numbers in `value`, as text. */
export function listScalars(value: unknown, includeKeys = false): string[] {
  if (typeof value === "string" || typeof value === "number") return [String(value)];
  if (typeof value !== "object" || value === null) return [];
  const keys = includeKeys && !Array.isArray(value) ? Object.keys(value) : [];
  return keys.concat(Object.values(value).flatMap((child) => listScalars(child, includeKeys)));
}

const normalizeText = (text: string) =>
  text
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]+/gu, "");

/** Whether a value quotes one of `secrets`, in any letter case, spacing or punctuation, or in base64 or hex. */
export function createQuotationMatcher(secrets: string[]): (value: unknown) => boolean {
  const values = [...new Set(secrets)].filter((secret) => secret.length >= MIN_VALUE_LENGTH);
  if (!values.length) return () => false;
  if (values.length > MAX_VALUE_COUNT) return (value) => value !== undefined;
  const isShort = (secret: string) => normalizeText(secret).length < MIN_SUBSTRING_LENGTH;
  const substrings = values
    .filter((secret) => !isShort(secret))
    .flatMap((secret) => {
      const bytes = Buffer.from(secret);
      return [...listSecretEncodings([secret]), secret, bytes.toString("base64"), bytes.toString("hex")];
    })
    .map(normalizeText);
  // A short value, such as a card's security code, counts only where it is not part of a longer word or number.
  const tokens = values
    .filter(isShort)
    .map((secret) => new RegExp(`(?<![\\p{L}\\p{N}])${RegExp.escape(secret)}(?![\\p{L}\\p{N}])`, "iu"));
  return (value) => {
    const scalars = listScalars(value, true);
    const [text, normalized] = [scalars.join("\n"), scalars.map(normalizeText).join("\n")];
    return substrings.some((substring) => normalized.includes(substring)) || tokens.some((token) => token.test(text));
  };
}
