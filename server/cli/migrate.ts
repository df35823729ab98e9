import type { Command } from "commander";
import { addLocalCommand, type LocalFlags } from "./command.js";
import { withDatabase } from "./config.js";
import { printResult } from "./terminal.js";

export function registerMigrateCommands(program: Command) {
  addLocalCommand(program, "migrate", "Apply pending database migrations").action(async (flags: LocalFlags) => {
    const { migrate } = await import("../store/migrate.js");
    const { from, to } = await withDatabase(flags, migrate);
    printResult(flags, { from, to }, [
      from === to ? `Already at format ${to}.` : `Migrated from format ${from} to ${to}.`,
    ]);
  });
}
