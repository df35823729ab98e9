import type { Command } from "commander";
import { addLocalCommand, type LocalFlags } from "./command.js";
import { withDatabase } from "./config.js";
import { createUsageError, printResult } from "./terminal.js";

export function registerMoveCommands(program: Command) {
  addLocalCommand(program, "move <url>", "Move the embedded database to an empty Postgres one").action(
    async (input: string, flags: LocalFlags) => {
      const url = input.trim();
      if (!/^postgres(ql)?:\/\//i.test(url)) throw createUsageError("The destination <url> must be a postgres:// URL");
      const { moveDatabase } = await import("../services/operations/move.js");
      const { openPostgres } = await import("../store/postgres.js");
      const { getKeyFilePath } = await import("../services/audit/key.js");
      await withDatabase(flags, async (source) => {
        const target = openPostgres(url, source.schema);
        const rows = await moveDatabase(source, target).finally(() => target.close());
        printResult(flags, { rows }, [
          `Threads moved: ${rows.threads}. Requests moved: ${rows.requests}. Now set \`database\` to that URL.`,
          `Unless you have your own, set COUNTERSIGN_AUDIT_KEY to the text of ${getKeyFilePath(source.directory ?? "")}.`,
        ]);
      });
    },
  );
}
