// All CLI output goes through this module, which escapes control characters in agent-written text.
import { createInterface } from "node:readline";
import { getErrorMessage, Problem } from "../../nodes/common/errors.js";
import { escapeInvisibleCharacters } from "../../nodes/common/invisible-characters.js";
import type { Flags } from "./command.js";

export const formatJsonLines = (value: unknown) => JSON.stringify(value ?? null, null, 2).split("\n");

/** Writes each line as exactly one line. */
export function writeLines(lines: readonly string[], stream: NodeJS.WritableStream = process.stdout) {
  stream.write(lines.map((line) => `${escapeInvisibleCharacters(line)}\n`).join(""));
}

/** Prints `value` with `--json`, and `lines` otherwise. */
export const printResult = ({ json }: Flags, value: unknown, lines: readonly string[]) =>
  writeLines(json ? formatJsonLines(value) : lines);

/** Formats `rows` as lines with aligned columns. */
export function formatTable(rows: readonly (readonly string[])[]): string[] {
  const cells = rows.map((row) => row.map(escapeInvisibleCharacters));
  const widths = (cells[0] ?? []).map((_, column) =>
    cells.reduce((maxWidth, row) => Math.max(maxWidth, row[column]?.length ?? 0), 0),
  );
  const padCell = (cell: string, column: number) => cell.padEnd(widths[column] ?? 0);
  return cells.map((row) => row.map(padCell).join("  ").trimEnd());
}

const joinLines = (text: string) =>
  text
    .trim()
    .split("\n")
    .map((line) => line.trim())
    .join(" ");

export const createUsageError = (detail: string) =>
  new Problem("usage", {
    detail: detail.replace(/^error: /, "").replace(/(?<![.?)])$/, "."),
    remedy: "See --help.",
  });

export function printError(error: unknown, { json }: Flags) {
  const { code, detail, remedy } =
    error instanceof Problem ? error : { code: "error", detail: getErrorMessage(error), remedy: undefined };
  const line = json ? JSON.stringify({ code, detail, remedy }) : joinLines(`countersign: ${detail} ${remedy ?? ""}`);
  writeLines([line], process.stderr);
}

/** Throws unless `--yes` was passed or the user confirms at a terminal. */
export async function requireConfirmation(question: string, { yes }: { yes?: boolean }): Promise<void> {
  if (yes) return;
  if (!process.stdin.isTTY || !process.stderr.isTTY) {
    throw new Problem("confirmation_required", {
      detail: "This command requires confirmation, but stdin or stderr is not a terminal, so nothing was done.",
      remedy: "Add --yes to skip the confirmation prompt.",
    });
  }
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await new Promise<string>((resolve) => {
    terminal.once("close", () => resolve("")).question(`${escapeInvisibleCharacters(question)} [y/N] `, resolve);
  });
  terminal.close();
  if (/^y(es)?$/i.test(answer.trim())) return;
  throw new Problem("not_confirmed", { detail: "Not confirmed. Nothing was done.", remedy: "Enter y to confirm." });
}
