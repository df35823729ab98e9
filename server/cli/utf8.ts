import { readFileSync } from "node:fs";
import { Problem } from "../../nodes/common/errors.js";

/** Decodes strictly, because a replacement character would silently change a value. Drops a byte order mark. */
export function decodeUtf8(bytes: Uint8Array, sourceName: string): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (cause) {
    const detail = `${sourceName} is not UTF-8 text.`;
    throw new Problem("invalid_encoding", { detail, remedy: "Save it as UTF-8.", cause });
  }
}

export const readUtf8File = (path: string) => decodeUtf8(readFileSync(path), path);
