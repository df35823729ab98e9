import { hash } from "node:crypto";
import { InvalidArguments, NotExecuted } from "../common/errors.js";
import { MB } from "../common/json.js";
import type { CallInfo } from "../execution/action.js";

const MAX_BYTES = 25 * MB;

export interface AttachmentFile {
  name: string;
  content: Uint8Array | string;
  /** Default: inferred from the extension of `name`. */
  contentType?: string;
}

/** Loads the file with `id`. The id comes from the model, so check that `info.requester` may send the file. */
export type AttachmentLoader = (
  id: string,
  info: CallInfo,
) => AttachmentFile | undefined | null | Promise<AttachmentFile | undefined | null>;

/** The version of a file that the approver sees, identified by its hash. */
export interface PinnedAttachment {
  id: string;
  name: string;
  size: number;
  sha256: string;
  contentType?: string;
}

async function loadAttachment(load: AttachmentLoader | undefined, id: string, info: CallInfo) {
  const file = await load?.(id, info);
  if (!file) throw new InvalidArguments(`There is no attachment with the id ${JSON.stringify(id)}`);
  // A copy, so that the bytes that are hashed are the bytes that are sent.
  const content = Buffer.from(file.content);
  const { name, contentType } = file;
  const pin: PinnedAttachment = { id, name, size: content.length, sha256: hash("sha256", content) };
  if (contentType !== undefined) pin.contentType = contentType;
  return { content, pin };
}

export async function pinAttachments(load: AttachmentLoader | undefined, ids: string[], info: CallInfo) {
  const pins: PinnedAttachment[] = [];
  let byteCount = 0;
  for (const id of ids) {
    const { pin } = await loadAttachment(load, id, info);
    byteCount += pin.size;
    if (byteCount > MAX_BYTES) {
      throw new InvalidArguments(`The attachments are larger than ${MAX_BYTES / MB} MB together`, { tooLarge: true });
    }
    pins.push(pin);
  }
  return pins;
}

export async function loadPinnedAttachments(
  load: AttachmentLoader | undefined,
  pins: PinnedAttachment[],
  info: CallInfo,
) {
  const files = [];
  for (const approved of pins) {
    const { content, pin } = await loadAttachment(load, approved.id, info);
    if (pin.sha256 !== approved.sha256 || pin.name !== approved.name || pin.contentType !== approved.contentType) {
      throw new NotExecuted(
        `The attachment ${JSON.stringify(approved.name)} changed after it was shown. Nothing was sent.`,
      );
    }
    files.push({ filename: approved.name, content, contentType: approved.contentType });
  }
  return files;
}
