import type { Command } from "commander";
import { Problem } from "../../nodes/common/errors.js";
import { addLocalCommand, type LocalFlags } from "./command.js";
import { withExistingDatabase } from "./config.js";
import { printResult, requireConfirmation } from "./terminal.js";

export function registerEraseCommands(program: Command) {
  addLocalCommand(program, "erase <subject>", "Permanently erase the content of one subject's threads and requests")
    .option("--tenant <tenant>", "the tenant that the subject belongs to")
    .option("-y, --yes", "skip the confirmation prompt")
    .action(async (input: string, flags: LocalFlags & { tenant?: string; yes?: boolean }) => {
      const [subject, tenant] = [input.trim(), flags.tenant?.trim() ?? ""];
      const { eraseSubject } = await import("../services/audit/erase.js");
      const [{ Clock }, { Writer }] = await Promise.all([import("../store/clock.js"), import("../store/write.js")]);
      const result = await withExistingDatabase(flags, async (db) => {
        await requireConfirmation(`Erase all content about ${JSON.stringify(subject)}? It cannot be undone.`, flags);
        const clock = new Clock();
        await clock.sync(db);
        return eraseSubject({ db, clock, writer: new Writer({ db, clock }) }, tenant, subject, { channel: "cli" });
      });
      if (!result.threads && !result.open.length) {
        throw new Problem("not_found", {
          detail: `No thread ${tenant ? `of the tenant ${tenant}` : "without a tenant"} has that subject.`,
          remedy: "The subject may already be erased. Otherwise check --tenant, and the subject's spelling and case.",
        });
      }
      printResult(flags, result, [
        `Threads erased: ${result.threads}. Requests erased: ${result.requests}.`,
        ...result.open.map((id) => `Still open: ${id}`),
      ]);
      if (result.open.length) {
        throw new Problem("still_open", {
          detail: "Threads that are running, waiting or have an unsettled outcome were not erased.",
          remedy: "Wait for those threads to end, or cancel them and settle their requests. Then run `erase` again.",
        });
      }
    });
}
