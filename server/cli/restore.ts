import type { Command } from "commander";
import type { Queryable } from "../store/db.js";
import { declareRestore, dismissRestore, readOrigin } from "../store/origin.js";
import { addLocalCommand, type LocalFlags } from "./command.js";
import { withExistingDatabase } from "./config.js";
import { printResult, requireConfirmation } from "./terminal.js";

async function updateRestoreState(flags: LocalFlags, change: (db: Queryable, latest: Date | null) => Promise<void>) {
  const { detectRestore } = await import("../services/operations/restore.js");
  const { restoredAt } = await withExistingDatabase(flags, async (db) => {
    await change(db, (await detectRestore(db)).restoredAt);
    return readOrigin(db);
  });
  const statusText =
    restoredAt && `Requests that were open before ${restoredAt.toISOString()} are verified before they execute.`;
  printResult(flags, { restoredAt }, [statusText ?? "No further calls will be quarantined."]);
}

export function registerRestoreCommands(program: Command) {
  const restore = program.command("restore").description("Declare or dismiss a restore of this database");

  addLocalCommand(
    restore,
    "declare",
    "Mark an undetected restore, so that open requests are verified before they execute",
  ).action((flags: LocalFlags) => updateRestoreState(flags, declareRestore));
  addLocalCommand(restore, "dismiss", "Clear a detected restore, if nothing executed after the copy was made")
    .option("-y, --yes", "skip the confirmation prompt")
    .action((flags: LocalFlags & { yes?: boolean }) =>
      updateRestoreState(flags, async (db, latest) => {
        if (!latest) return;
        // The time lets the operator distinguish the intended copy from an earlier, real restore.
        const question = `A restore was detected at ${latest.toISOString()}. Has no call executed since the backup was made?`;
        await requireConfirmation(`${question} Any call that has can then execute again.`, flags);
        await dismissRestore(db);
      }),
    );
}
