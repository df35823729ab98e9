import { randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { type Command, Option } from "commander";
import type { AccountView } from "../common/schemas/accounts.js";
import { addLocalCommand, type LocalFlags, parseList } from "./command.js";
import { withOperatorApi } from "./config.js";
import { createUsageError, formatTable, printResult, writeLines } from "./terminal.js";
import { decodeUtf8 } from "./utf8.js";

type Flags = LocalFlags & { name?: string; tenant?: string; passwordStdin?: boolean };

/** A password is never an argument, which shell history and the process list would expose. */
async function saveAccount(flags: Flags, shouldGenerate: boolean, write: (password?: string) => Promise<AccountView>) {
  const input = flags.passwordStdin ? decodeUtf8(await buffer(process.stdin), "Standard input") : undefined;
  const inputPassword = input?.replace(/\r?\n$/, "");
  const password = shouldGenerate && inputPassword === undefined ? randomBytes(15).toString("base64url") : undefined;
  const account = await write(inputPassword ?? password);
  const note = `${account.id} ${account.disabled ? "is disabled" : `holds ${account.roles.join(", ") || "no role"}`}.`;
  if (password && !flags.json) writeLines([`${note} The password is shown only now.`], process.stderr);
  printResult(flags, { ...account, password }, [password ?? note]);
}

const formatAccountRow = ({ id, name, roles, tenant, disabled }: AccountView) => [
  ...[id, name, roles.join(","), tenant],
  disabled ? "disabled" : "active",
];

export function registerUsersCommands(program: Command) {
  const users = program.command("users").description("Create, list and change people's accounts");
  const createStdinOption = (...conflicts: string[]) =>
    new Option("--password-stdin", "read the password from standard input").conflicts(conflicts);

  const descriptions = {
    create: "Create an account, and print a random password for it once",
    move: "Recreate an account in another tenant, revoke its keys, and print a new random password once",
  };
  for (const verb of ["create", "move"] as const) {
    addLocalCommand(users, `${verb} <email>`, descriptions[verb])
      .requiredOption("--role <roles>", "admin, reviewer, auditor, requester or a role of your own", parseList)
      .option("--name <name>", "the display name")
      .option("--tenant <tenant>", "the account's tenant")
      .option("--no-password", "allow sign-in only through an identity provider")
      .addOption(createStdinOption("password"))
      .action((email: string, flags: Flags & { role: string[]; password: boolean }) => {
        const { role: roles, name, tenant } = flags;
        return saveAccount(flags, flags.password, (password) =>
          withOperatorApi(flags, ({ users }) => users[verb]({ email, roles, name, tenant, password })),
        );
      });
  }

  addLocalCommand(
    users,
    "release <email>",
    "Delete an account and revoke its keys, so any tenant can use the address",
  ).action(async (email: string, flags: Flags) => {
    const account = await withOperatorApi(flags, ({ users }) => users.release(email));
    printResult(flags, account, [`Released ${account.id}.`]);
  });

  addLocalCommand(users, "list", "List the accounts")
    .option("--tenant <tenant>", "filter by tenant")
    .action(async (flags: Flags) => {
      const items = await withOperatorApi(flags, ({ users }) => users.list(flags.tenant?.trim()));
      const heading = ["EMAIL", "NAME", "ROLES", "TENANT", "STATUS"];
      printResult(
        flags,
        { items },
        items.length ? formatTable([heading, ...items.map(formatAccountRow)]) : ["There are no accounts."],
      );
    });

  addLocalCommand(users, "update <email>", "Change an account, on every replica at once")
    .option("--role <roles>", "replace the account's roles", parseList)
    .option("--name <name>", "the display name")
    .option("--disable", "end its sessions and block sign-in")
    .addOption(new Option("--enable", "undo --disable").conflicts("disable"))
    .option("--new-password", "end its sessions, and print a new random password once")
    .addOption(createStdinOption("newPassword"))
    .action((email: string, flags: Flags & { role?: string[]; disable?: true; enable?: true; newPassword?: true }) => {
      const change = { roles: flags.role, name: flags.name, disabled: flags.enable ? false : flags.disable };
      if ([...Object.values(change), flags.newPassword, flags.passwordStdin].every((value) => value === undefined)) {
        throw createUsageError("No option that changes the account was passed");
      }
      return saveAccount(flags, flags.newPassword ?? false, (password) =>
        withOperatorApi(flags, ({ users }) => users.update(email, { ...change, password })),
      );
    });
}
