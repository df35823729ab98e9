import type { Command } from "commander";
import { getErrorMessage } from "../../nodes/common/errors.js";
import type { Parts } from "../composition.js";
import type { ImportDependencies } from "../services/import/import-thread.js";
import type { Db } from "../store/db.js";
import { addLocalCommand, type LocalFlags } from "./command.js";
import { importDefault, withDatabase, withService } from "./config.js";
import { createUsageError, printResult, requireConfirmation, writeLines } from "./terminal.js";

interface Flags extends LocalFlags {
  sourceSchema: string;
  graph?: string;
  starter?: string;
  tenant?: string;
  map?: string;
  includeUnfinished?: boolean;
  dryRun?: boolean;
  yes?: boolean;
}

const PROGRESS_INTERVAL_MS = 2000;

/** The flags are defaults for what `--map` returns. */
async function createAssigner(flags: Flags, graphNames: string[]): Promise<ImportDependencies["assign"]> {
  const { graph = graphNames.length === 1 ? graphNames[0] : undefined, starter, tenant, map: mapFile } = flags;
  if (graph === undefined ? !mapFile : !graphNames.includes(graph)) {
    throw createUsageError(`--graph must be one of: ${graphNames.join(", ") || "(none is configured)"}`);
  }
  const defaults = { graph, starter, tenant };
  if (!mapFile) return () => defaults;
  const mapThread = await importDefault(mapFile).catch((error) => {
    throw createUsageError(`--map ${mapFile} cannot be loaded: ${getErrorMessage(error)}`);
  });
  if (typeof mapThread !== "function") throw createUsageError(`The default export of ${mapFile} must be a function`);
  return async (thread) => {
    const assignment = await mapThread(thread);
    return assignment ? { ...defaults, ...assignment } : undefined;
  };
}

async function runImport(source: Db, parts: Parts, flags: Flags) {
  const { countSourceThreads } = await import("../store/import-source.js");
  const { importThreads } = await import("../services/import/import-threads.js");
  const { graphs, identity, ungatedTools, maxStateBytes } = parts.options;
  const { dryRun = false, includeUnfinished } = flags;
  const assign = await createAssigner(flags, Object.keys(graphs));
  const total = await countSourceThreads(source);
  const question = `Import ${total} threads? Confirm that the old deployment has stopped, or a call could run in both.`;
  if (!dryRun) await requireConfirmation(question, flags);

  const options = { source, assign, dryRun, includeUnfinished, ungatedTools, maxStateBytes };
  const counts = { imported: 0, unchanged: 0, excluded: 0, skipped: 0 };
  const statuses = { done: 0, running: 0, waiting: 0, failed: 0, cancelled: 0 };
  const skippedThreads: { id: string; reason: string }[] = [];
  const printProgress = () =>
    writeLines([`${Object.values(counts).reduce((a, b) => a + b)} of ${total} threads`], process.stderr);
  using _progressTimer = flags.json ? undefined : setInterval(printProgress, PROGRESS_INTERVAL_MS);
  for await (const item of importThreads({ ...parts, ...options, hasCustomIdentity: Boolean(identity) })) {
    counts[item.result]++;
    if (item.result === "imported" && item.status) statuses[item.status]++;
    if (item.result !== "skipped") continue;
    if (flags.json) skippedThreads.push({ id: item.id, reason: item.reason });
    else writeLines([`Skipped ${item.id}: ${item.reason}`]);
  }
  if (!flags.json) printProgress();

  const { done, running: awaitingApproval, waiting: interrupted, failed } = statuses;
  printResult(flags, { dryRun, total, ...counts, done, awaitingApproval, interrupted, failed, skippedThreads }, [
    `${dryRun ? "Would import" : "Imported"} ${counts.imported} of ${total} threads: ${done} done, ${awaitingApproval} awaiting approval, ${interrupted} interrupted, ${failed} failed.`,
    `Already imported: ${counts.unchanged}. Excluded by --map: ${counts.excluded}. Skipped: ${counts.skipped}.`,
    ...(awaitingApproval && !dryRun ? ["Their requests appear when the service runs."] : []),
  ]);
  if (counts.skipped) process.exitCode = 1;
}

export function registerImportCommands(program: Command) {
  addLocalCommand(program, "import <url>", "Copy the threads of a stock PostgresSaver, which is only read")
    .option("--source-schema <name>", "the saver's schema", "public")
    .option("--graph <name>", "the threads' graph (default: the only one)")
    .option("--starter <user>", "the id of the user who owns the threads, and may continue them")
    .option("--tenant <tenant>", "the starter's tenant")
    .option("--map <file>", "a module whose default export returns each thread's { graph, starter, tenant, subject }")
    .option("--include-unfinished", "import threads that stopped inside a step, as failed threads")
    .option("--dry-run", "report the result, and copy nothing")
    .option("--yes", "confirm that the old deployment has stopped")
    .action(async (input: string, flags: Flags) => {
      const url = input.trim();
      if (!/^postgres(ql)?:\/\//i.test(url)) throw createUsageError("The source <url> must be a postgres:// URL");
      if (!/^[\w-]{1,63}$/.test(flags.sourceSchema))
        throw createUsageError("--source-schema must be letters, digits, _ and -");
      if (!flags.starter && !flags.map)
        throw createUsageError("--starter or --map must name the user who owns each thread");
      const { openPostgres } = await import("../store/postgres.js");
      const { assertImportable } = await import("../services/import/import-threads.js");
      const source = openPostgres(url, flags.sourceSchema);
      try {
        await withDatabase(flags, (destination) => assertImportable(source, destination));
        await withService(flags, (_, parts) => runImport(source, parts, flags));
      } finally {
        await source.close();
      }
    });
}
