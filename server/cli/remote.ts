import { type Command, Option } from "commander";
import { Connection } from "../client/connection.js";
import { addCommand, type Flags } from "./command.js";
import { createUsageError } from "./terminal.js";

export interface RemoteFlags extends Flags {
  url?: string;
  key?: string;
}

/** Adds a command that talks to a running service. */
export const addRemoteCommand = (parent: Command, usage: string, description: string) =>
  addCommand(parent, usage, description)
    .addOption(new Option("--url <url>", "the service's base URL").env("COUNTERSIGN_URL"))
    .addOption(new Option("--key <key>", "your API key").env("COUNTERSIGN_API_KEY"));

export function parseCredentials(flags: RemoteFlags) {
  const url = flags.url?.trim() ?? "";
  const key = flags.key?.trim() ?? "";
  const base = /^https?:\/\//i.test(url) && URL.canParse(url) ? new URL(url) : undefined;
  // The messages omit both values, because a key may have been passed as the URL.
  if (!base || base.username || base.password) {
    throw createUsageError("--url or COUNTERSIGN_URL must be the service's address, such as http://127.0.0.1:4000");
  }
  if (!/^[!-~]+$/.test(key)) throw createUsageError("--key or COUNTERSIGN_API_KEY must be your API key");
  return { base: base.origin + base.pathname.replace(/\/$/, ""), key };
}

/** Sends a GET, or a POST with an idempotent `body`. Does not retry, as the command is interactive. */
export function requestApi<Result>(flags: RemoteFlags, path: string, body?: object): Promise<Result> {
  const { base, key } = parseCredentials(flags);
  return new Connection({ url: base, key, retryFor: 0 }).requestJson(path, { body, idempotent: true });
}
