import type { Command } from "commander";
import type { ApiKey, KeyLimits } from "../store/keys.js";
import { addLocalCommand, createIntegerParser, type LocalFlags, parseList } from "./command.js";
import { withOperatorApi } from "./config.js";
import { formatTable, printResult, writeLines } from "./terminal.js";

type CreateFlags = LocalFlags &
  Omit<KeyLimits, "actions"> & { role: string[]; action?: string[]; tenant?: string; email?: string };

const formatKeyRow = ({ id, name, roles, tenant, owner, createdAt, lastUsedAt, revokedAt }: ApiKey) => [
  ...[id, name, roles.join(","), tenant, owner ?? ""],
  ...[createdAt, lastUsedAt, revokedAt].map((time) => time?.toISOString() ?? ""),
];

export function registerKeysCommands(program: Command) {
  const keys = program.command("keys").description("Create, list and revoke API keys");
  const parseCount = createIntegerParser(1, 1_000_000_000);

  addLocalCommand(keys, "create <name>", "Create a key for a person or an agent, and print its secret once")
    .requiredOption("--role <roles>", "agent, requester, reviewer, auditor, admin or a role of your own", parseList)
    .option("--tenant <tenant>", "the key's tenant")
    .option("--email <address>", "the person who owns it, and receives its notifications")
    .option("--action <names>", "the only actions that it may propose", parseList)
    .option("--per-minute <count>", "the rate limit for proposals and thread operations", parseCount)
    .option("--max-pending <count>", "the maximum number of pending requests and running threads", parseCount)
    .action(async (name: string, flags: CreateFlags) => {
      const { role: roles, tenant, email, action: actions, perMinute, maxPending } = flags;
      const limits = actions || perMinute || maxPending ? { actions, perMinute, maxPending } : undefined;
      const key = await withOperatorApi(flags, ({ keys }) => keys.create({ name, roles, tenant, email, limits }));
      // The secret is alone on standard output, for `KEY=$(countersign keys create …)`.
      if (!flags.json) writeLines([`Created ${key.id} for ${key.name}. Its secret is shown only now.`], process.stderr);
      printResult(flags, key, [key.secret]);
    });

  addLocalCommand(keys, "list", "List the keys, without their secrets")
    .option("--tenant <tenant>", "filter by tenant")
    .action(async (flags: LocalFlags & { tenant?: string }) => {
      const items = await withOperatorApi(flags, ({ keys }) => keys.list(flags.tenant?.trim()));
      const heading = ["ID", "NAME", "ROLES", "TENANT", "OWNER", "CREATED", "LAST USED", "REVOKED"];
      printResult(
        flags,
        { items },
        items.length ? formatTable([heading, ...items.map(formatKeyRow)]) : ["There are no keys."],
      );
    });

  addLocalCommand(keys, "revoke <id>", "Revoke a key, on every replica at once").action(
    async (id: string, flags: LocalFlags) => {
      const key = await withOperatorApi(flags, ({ keys }) => keys.revoke(id.trim().toLowerCase()));
      printResult(flags, key, [`Revoked ${key.id} of ${key.name}.`]);
    },
  );
}
