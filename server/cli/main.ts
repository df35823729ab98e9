import { Command, CommanderError } from "commander";
import { Problem } from "../../nodes/common/errors.js";
import { VERSION } from "../common/version.js";
import { registerAuditCommands } from "./audit.js";
import { registerCheckCommands } from "./check.js";
import { registerDevCommands } from "./dev/command.js";
import { registerDoctorCommands } from "./doctor.js";
import { registerEraseCommands } from "./erase.js";
import { registerImportCommands } from "./import.js";
import { registerKeysCommands } from "./keys.js";
import { registerMcpCommands } from "./mcp.js";
import { registerMigrateCommands } from "./migrate.js";
import { registerMoveCommands } from "./move.js";
import { registerPolicyCommands } from "./policy.js";
import { registerRequestsCommands } from "./requests.js";
import { registerRestoreCommands } from "./restore.js";
import { registerServeCommands } from "./serve.js";
import { createUsageError, printError } from "./terminal.js";
import { registerUsersCommands } from "./users.js";

/** Each function registers commands that import their dependencies lazily, to keep `--help` fast. */
const COMMANDS = [
  registerServeCommands, // The order here is the order in `--help`.
  registerDevCommands,
  registerMigrateCommands,
  registerUsersCommands,
  registerKeysCommands,
  registerRequestsCommands,
  registerMcpCommands,
  registerPolicyCommands,
  registerCheckCommands,
  registerDoctorCommands,
  registerAuditCommands,
  registerEraseCommands,
  registerRestoreCommands,
  registerMoveCommands,
  registerImportCommands,
];

/** Runs one command. A failure is one line on standard error, and an exit code. */
export async function main(args: string[]): Promise<void> {
  const program = new Command("countersign")
    .description("An approval gate for AI agents")
    .enablePositionalOptions()
    .version(VERSION)
    .exitOverride()
    .configureOutput({ outputError() {} });
  for (const register of COMMANDS) register(program);

  const json = args.includes("--json");
  try {
    await program.parseAsync(args, { from: "user" });
  } catch (error) {
    if (error instanceof CommanderError && error.exitCode === 0) return;
    const reportedError = error instanceof CommanderError ? createUsageError(error.message) : error;
    process.exitCode = reportedError instanceof Problem && reportedError.code === "usage" ? 2 : 1;
    // Without a command, Commander has already printed the help.
    if (!(error instanceof CommanderError && error.code === "commander.help")) printError(reportedError, { json });
  }
}
