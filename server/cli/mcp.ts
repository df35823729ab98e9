import { once } from "node:events";
import type { Command } from "commander";
import { addRemoteCommand, parseCredentials, type RemoteFlags } from "./remote.js";

export function registerMcpCommands(program: Command) {
  addRemoteCommand(program, "mcp", "Serve a running service's MCP tools on standard input and output").action(
    async (flags: RemoteFlags) => {
      const { base, key } = parseCredentials(flags);
      const { startStdioBridge } = await import("../mcp/bridge.js");
      startStdioBridge(base, key);
      await once(process.stdin, "end");
    },
  );
}
