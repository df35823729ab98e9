// Shows a deep agent's `write_file` and `edit_file` calls as diffs.
import { hash } from "node:crypto";
import { ToolMessage } from "@langchain/core/messages";
import { type CreateDeepAgentParams, createFilesystemMiddleware, resolveBackend } from "deepagents";
import { structuredPatch } from "diff";
import { InvalidArguments } from "../../nodes/common/errors.js";
import type { Untyped } from "../../nodes/common/types.js";
import type { Display } from "../../nodes/domain/display.js";
import { getGateContext } from "../../nodes/execution/gate-context.js";
import { mergeAmbientConfig, runWithConfig } from "../../nodes/execution/langgraph/config.js";
import { markThreadBound } from "../../nodes/execution/tool-actions.js";
import type { ToolOptions } from "../gated-tools.js";

type Backend = Awaited<ReturnType<typeof resolveBackend>>;
export type FileAccess = Required<Pick<CreateDeepAgentParams, "backend" | "permissions">>;

/** `content` is absent if the file is binary, too large, or not readable under the agent's permissions. */
type FilePreview = { exists: false; content?: undefined } | { exists: true; sha256: string; content?: string };

interface EditArgs {
  file_path: string;
  old_string: string;
  new_string: string;
  replace_all?: boolean;
}

const MAX_CONTENT_LENGTH = 1_000_000;
/** Diffing is quadratic in the number of changed lines. Beyond this many, every line is shown as replaced. */
const MAX_CHANGED_LINES = 2000;

/** Returns the message with which `permissions` refuse a built-in tool. deepagents does not export its matcher. */
async function findDenial(toolName: string, args: object, { backend, permissions }: FileAccess, config: Untyped) {
  if (!permissions.length) return undefined;
  const readOnlyBackend = Object.assign(await resolveBackend(backend, config), { edit: async () => ({}) });
  const { tools = [] } = createFilesystemMiddleware({ backend: readOnlyBackend, permissions });
  const result = await tools.find(({ name }) => name === toolName)?.func(args as Untyped, undefined, config);
  const isDenied = ToolMessage.isInstance(result) && result.status === "error" && /permission denied/.test(result.text);
  return isDenied ? result.text : undefined;
}

async function readFile(backend: Backend, path: string): Promise<string | Uint8Array | undefined> {
  try {
    const { data, error } = await backend.readRaw(path);
    if (data) return Array.isArray(data.content) ? data.content.join("\n") : data.content;
    throw new Error(error);
  } catch (error) {
    if (/ENOENT|not[ _]found/i.test(String(error))) return undefined;
    throw error;
  }
}

async function previewFile(access: FileAccess, file_path: string, config: Untyped): Promise<FilePreview> {
  const denial = await findDenial("edit_file", { file_path }, access, config);
  if (denial) throw new InvalidArguments(denial);
  const content = await readFile(await resolveBackend(access.backend, config), file_path);
  if (content === undefined) return { exists: false };
  const isShown =
    typeof content === "string" &&
    content.length <= MAX_CONTENT_LENGTH &&
    !(await findDenial("read_file", { file_path, offset: 0, limit: 1 }, access, config));
  return { exists: true, sha256: hash("sha256", content), content: isShown ? content : undefined };
}

function formatDiff(oldText: string, newText: string): string {
  const createHunks = (from: string, to: string, options = {}) =>
    structuredPatch("", "", from, to, "", "", { context: 3, ...options })?.hunks;
  const hunks = createHunks(oldText, newText, { maxEditLength: MAX_CHANGED_LINES }) ?? [
    ...createHunks(oldText, ""),
    ...createHunks("", newText),
  ];
  const formatHunk = ({ oldStart, oldLines, newStart, newLines, lines }: (typeof hunks)[number]) =>
    `@@ -${oldLines && oldStart},${oldLines} +${newLines && newStart},${newLines} @@\n${lines.join("\n")}`;
  return hunks.map(formatHunk).join("\n");
}

function displayWrite(
  { file_path: path, content }: { file_path: string; content: string },
  file: FilePreview,
): Display {
  const isHidden = file.exists && file.content === undefined;
  return {
    title: `${file.exists ? "Overwrite" : "Create"} ${path}`,
    verb: "write",
    view: { kind: "file", path, diff: formatDiff(file.content ?? "", content) },
    facts: isHidden ? { Note: "This replaces the whole file. Its current content cannot be shown." } : undefined,
  };
}

/** Throws for an edit that the tool would refuse, so that it never reaches an approver. */
function applyEdit(content: string, { old_string, new_string, replace_all }: EditArgs): string {
  if (!content && !old_string) return new_string;
  if (!old_string) throw new InvalidArguments("old_string cannot be empty when the file has content");
  const parts = content.split(old_string);
  if (parts.length === 1) throw new InvalidArguments("old_string was not found in the file");
  if (parts.length > 2 && !replace_all)
    throw new InvalidArguments(`old_string occurs ${parts.length - 1} times. Add context to it, or set replace_all`);
  return parts.join(new_string);
}

function displayEdit(args: EditArgs, file: FilePreview): Display {
  const path = args.file_path;
  if (!file.exists) throw new InvalidArguments(`File ${path} was not found`);
  const { content } = file;
  const diff =
    content === undefined
      ? formatDiff(args.old_string, args.new_string)
      : formatDiff(content, applyEdit(content, args));
  return {
    title: `Edit ${path}`,
    verb: "edit",
    view: { kind: "file", path, diff },
    facts: content === undefined ? { Note: "Only the replaced text can be shown." } : undefined,
  };
}

/** The path is not editable, because the file can be read only from the thread. */
export function createFileSettings(access: FileAccess): Record<"write_file" | "edit_file", ToolOptions> {
  const preview = markThreadBound(({ file_path }: { file_path: string }) => {
    const { config } = getGateContext(mergeAmbientConfig()).call;
    return runWithConfig(config, () => previewFile(access, file_path, config));
  });
  return {
    write_file: { tier: "modify", preview, display: displayWrite, editable: ["content"] },
    edit_file: { tier: "modify", preview, display: displayEdit, editable: ["old_string", "new_string", "replace_all"] },
  };
}
