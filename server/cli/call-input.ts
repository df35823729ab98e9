// The options shared by `policy explain` and `check`: the action, its arguments and the requester.
import type { Command } from "commander";
import { getErrorMessage } from "../../nodes/common/errors.js";
import { addLocalCommand, type LocalFlags, parseList } from "./command.js";
import { loadOptions } from "./config.js";
import { createUsageError } from "./terminal.js";
import { readUtf8File } from "./utf8.js";

export interface CallFlags extends LocalFlags {
  args: string;
  as: string;
  role?: string[];
  tenant?: string;
}

export const addCallCommand = (parent: Command, usage: string, description: string) =>
  addLocalCommand(parent, usage, description)
    .option("--args <json>", "the call's arguments, or @ and the name of a file that holds them", "{}")
    .option("--as <id>", "the requester", "agent")
    .option("--role <roles>", "the requester's roles (default: as the configured identity says, or agent)", parseList)
    .option("--tenant <tenant>", "the requester's tenant");

function parseArgs(input: string): unknown {
  try {
    return JSON.parse((input.startsWith("@") ? readUtf8File(input.slice(1)) : input).trim());
  } catch (error) {
    throw createUsageError(`--args must be a JSON object, or @ and a file that holds one: ${getErrorMessage(error)}`);
  }
}

export async function loadCall(name: string, flags: CallFlags) {
  const [{ toPlainArgs }, { parseUser }, { Registry }] = await Promise.all([
    import("../../nodes/execution/action.js"),
    import("../auth/identity.js"),
    import("../runner/registry.js"),
  ]);
  const args = toPlainArgs(parseArgs(flags.args));
  const options = await loadOptions(flags);
  const { actions } = await Registry.load(options);
  const action = actions.get(name.trim());
  if (!action) {
    const actionNames = [...actions.keys()].join(", ") || "none";
    throw createUsageError(`There is no action ${JSON.stringify(name)}. The configuration has: ${actionNames}`);
  }
  const id = flags.as.trim();
  const configuredUser = await options.identity?.find(id);
  const user = {
    ...configuredUser,
    id,
    roles: flags.role ?? configuredUser?.roles ?? ["agent"],
    tenant: flags.tenant?.trim() ?? configuredUser?.tenant,
  };
  return { options, action, args, requester: parseUser(user, "The requester") };
}
