/** Control characters, bidirectional marks, zero-width characters and non-ASCII spaces. */
const INVISIBLE_CHARACTER = /(?! )[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

const escapeCodeUnit = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Escapes the characters that could control a terminal or hide text. The escapes are valid in JSON. */
export const escapeInvisibleCharacters = (text: string) =>
  text.replace(INVISIBLE_CHARACTER, (character) => character.split("").map(escapeCodeUnit).join(""));
