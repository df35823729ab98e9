// Parsed JSON can take twenty times its size in memory, so a limit on bytes alone does not bound a body.
import { InvalidArguments, Problem } from "../../nodes/common/errors.js";

export const MAX_JSON_VALUES = 500_000;
export const MAX_JSON_DEPTH = 1000;

const [QUOTE, BACKSLASH, COMMA, SPACE, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\, []{}');

/** Counts the values of UTF-8 JSON without parsing it, and throws past either limit. Syntax is left to the parser. */
export function checkJsonLimits(bytes: Uint8Array): number {
  let valueCount = 1;
  let depth = 0;
  let atContainerStart = false;
  for (let index = 0; index < bytes.length; index++) {
    const byte = bytes[index] as number;
    if (byte <= (SPACE as number)) continue;
    const closes = byte === CLOSE_ARRAY || byte === CLOSE_OBJECT;
    if (byte === COMMA || (atContainerStart && !closes)) valueCount++;
    atContainerStart = byte === OPEN_ARRAY || byte === OPEN_OBJECT;
    depth += Number(atContainerStart) - Number(closes);
    if (byte === QUOTE) {
      for (index++; index < bytes.length && bytes[index] !== QUOTE; index++) if (bytes[index] === BACKSLASH) index++;
    }
    if (valueCount > MAX_JSON_VALUES) {
      const detail = `The body has more than ${MAX_JSON_VALUES} JSON values.`;
      throw new Problem("too_large", {
        status: 413,
        detail,
        remedy: "Store large content elsewhere, and pass its id.",
      });
    }
    if (depth > MAX_JSON_DEPTH)
      throw new InvalidArguments(`The body is nested more than ${MAX_JSON_DEPTH} levels deep`);
  }
  return valueCount;
}
