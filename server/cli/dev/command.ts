import type { Command } from "commander";
import { addLocalCommand } from "../command.js";
import { createPortOption } from "../serve.js";
import type { DevFlags } from "./supervisor.js";

export function registerDevCommands(program: Command) {
  addLocalCommand(program, "dev", "Run a project on the embedded database, and reload it on change")
    .addOption(createPortOption())
    .action(async ({ config, json, port }: DevFlags) => {
      const { superviseWorker } = await import("./supervisor.js");
      await superviseWorker({ config, json, port });
    });
}
