import { existsSync, renameSync, writeFileSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { type Command, InvalidArgumentError, Option } from "commander";
import { Problem } from "../../nodes/common/errors.js";
import type { SealKey } from "../services/audit/key.js";
import type { VerificationReport } from "../services/audit/verify.js";
import type { Db } from "../store/db.js";
import { addLocalCommand, type LocalFlags } from "./command.js";
import { withExistingDatabase } from "./config.js";
import { printResult, requireConfirmation } from "./terminal.js";
import { readUtf8File } from "./utf8.js";

type VerifyFlags = LocalFlags & { anchor?: string; yes?: boolean };
type ExportFlags = LocalFlags & { format: "jsonl" | "csv"; tenant?: string; since?: string; until?: string };

const withKey = <T>(flags: LocalFlags, callback: (db: Db, key: SealKey) => Promise<T>) =>
  withExistingDatabase(flags, async (db, { auditKey }) =>
    callback(db, (await import("../services/audit/key.js")).loadSealKey(db, auditKey)),
  );

function parseAnchor(text: string) {
  if (/^\d+:[\da-f]{64}$/i.test(text.trim())) return text.trim().toLowerCase();
  throw new InvalidArgumentError("Expected <seal number>:<hash>, as `audit verify` prints it.");
}

function parseTime(input: string) {
  const text = input.trim().toUpperCase();
  const day = /^(\d{4}-\d\d-\d\d)([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d))?$/.exec(text)?.[1];
  // `Date` silently turns 30 February into a day in March.
  if (day && new Date(day).toJSON()?.startsWith(day) && new Date(text).toJSON()) return new Date(text).toJSON();
  throw new InvalidArgumentError("Expected a UTC date, such as 2030-01-31, or an ISO 8601 time with a time zone.");
}

function formatReport({ faults, faultCount, keyed, ...report }: VerificationReport): string[] {
  const lines = [
    ...faults.map(({ code, requestId, detail }) => [code, requestId, detail].filter(Boolean).join("  ")),
    faultCount > faults.length && `And ${faultCount - faults.length} more.`,
    `Requests: ${report.requests} (${report.erased} erased). Events: ${report.events}. Seals: ${report.seals}.`,
    report.unsealed > 0 && `Events not sealed yet: ${report.unsealed}.`,
    report.anchor && `Sealed since ${report.firstSealAt}. Keep this anchor for the next check: ${report.anchor}`,
    !keyed && "No audit key is set, so only an anchor can detect tampering that also recomputed the seals.",
    report.intact && "The audit log is intact.",
  ];
  return lines.filter((line) => typeof line === "string");
}

const createVerificationError = ({ faults }: VerificationReport) =>
  new Problem("record_damaged", {
    detail: "The audit log failed verification.",
    remedy: faults.every(({ code }) => code === "other_key")
      ? "Set the key that sealed it. If the key was changed on purpose, run `countersign audit adopt`."
      : "Keep an unmodified copy of the database, and compare it with a backup.",
  });

async function runVerifyCommand(flags: VerifyFlags) {
  const { verifyAuditLog } = await import("../services/audit/verify.js");
  const report = await withKey(flags, (db, key) => verifyAuditLog(db, key, flags.anchor));
  printResult(flags, report, formatReport(report));
  if (!report.intact) throw createVerificationError(report);
}

async function runAdoptCommand(flags: VerifyFlags) {
  const { verifyAuditLog } = await import("../services/audit/verify.js");
  const { adoptSeals } = await import("../services/audit/seal.js");
  const newAnchor = await withKey(flags, async (db, key) => {
    if (!key.id) throw new Problem("no_key", { detail: "No audit key is set.", remedy: "Set COUNTERSIGN_AUDIT_KEY." });
    const report = await verifyAuditLog(db, key, flags.anchor);
    if (report.faults.some(({ code }) => code !== "other_key")) throw createVerificationError(report);
    await requireConfirmation(`Adopt the existing seals with the key ${key.id}?`, flags);
    return adoptSeals(db, key);
  });
  printResult(flags, { anchor: newAnchor }, [`Adopted. The new anchor is ${newAnchor}`]);
}

/** Ignores EPIPE, as a reader such as `head` can exit early. */
const pipeToStdout = (lines: AsyncIterable<string>) =>
  pipeline(lines, process.stdout, { end: false }).catch((error) => {
    if (error.code !== "EPIPE") throw error;
  });

async function runExportCommand(flags: ExportFlags) {
  const { exportAuditLog } = await import("../services/audit/export.js");
  await withExistingDatabase(flags, (db) => pipeToStdout(exportAuditLog(db, flags)));
}

async function runFeedCommand(flags: LocalFlags & { cursorFile: string }) {
  const { readFeed } = await import("../services/audit/feed.js");
  const { formatJsonLine } = await import("../services/audit/export.js");
  const { cursorFile } = flags;
  let cursor = existsSync(cursorFile) ? readUtf8File(cursorFile).trim() : undefined;
  await withExistingDatabase(flags, async (db) => {
    for (let hasMore = true; hasMore;) {
      const page = await readFeed(db, { cursor });
      const text = page.items.map(formatJsonLine).join("");
      // The cursor moves only past what has been written, so a crash repeats events and loses none.
      await new Promise((resolve, reject) =>
        process.stdout.write(text, (error) => (error ? reject(error) : resolve(0))),
      );
      ({ cursor, more: hasMore } = page);
      writeFileSync(`${cursorFile}.new`, `${cursor}\n`, { flush: true });
      renameSync(`${cursorFile}.new`, cursorFile);
    }
  });
}

export function registerAuditCommands(program: Command) {
  const audit = program.command("audit").description("Verify and export the audit log");
  const anchorOption = [
    "--anchor <anchor>",
    "an earlier anchor, which must still be among the seals",
    parseAnchor,
  ] as const;

  addLocalCommand(audit, "verify", "Find any changed, dropped or reordered event, version, request or seal")
    .option(...anchorOption)
    .action(runVerifyCommand);
  addLocalCommand(audit, "adopt", "Authenticate, with the current key, seals that were made with another key or none")
    .option(...anchorOption)
    .option("-y, --yes", "skip the confirmation prompt")
    .action(runAdoptCommand);
  addLocalCommand(audit, "export", "Print every event, request by request")
    .addOption(new Option("--format <format>").choices(["jsonl", "csv"]).default("jsonl"))
    .option("--tenant <tenant>", "filter by tenant", (text) => text.trim())
    .option("--since <time>", "include events at or after this time", parseTime)
    .option("--until <time>", "include events before this time", parseTime)
    .action(runExportCommand);
  addLocalCommand(audit, "feed", "Print, as JSON Lines, the events sealed since the last run")
    .requiredOption("--cursor-file <file>", "the file that stores the cursor between runs")
    .action(runFeedCommand);
}
