// Serves a service's /mcp on standard input and output, for hosts that can only start a program.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { ProtocolError, ProtocolErrorCode, Server } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { getErrorMessage } from "../../nodes/common/errors.js";
import { IMPLEMENTATION, INSTRUCTIONS } from "./implementation.js";

export function startStdioBridge(baseUrl: string, key: string) {
  const requestInit = { headers: { authorization: `Bearer ${key}` } };
  let connection: Promise<Client> | undefined;

  async function connect() {
    const client = new Client(IMPLEMENTATION, { versionNegotiation: { mode: "auto" } });
    await client.connect(new StreamableHTTPClientTransport(new URL(`${baseUrl}/mcp`), { requestInit }));
    return client;
  }

  /** Connects lazily, so that the host may start before the service does. */
  async function forwardRequest<T>(send: (client: Client) => Promise<T>): Promise<T> {
    try {
      connection ??= connect();
      return await send(await connection);
    } catch (error) {
      if (error instanceof ProtocolError) throw error;
      connection = undefined;
      const cause = getErrorMessage((error as Error).cause ?? error).slice(0, 500);
      const remedy = "Check the URL and the key. The call is safe to retry: it joins any request that it created.";
      throw new ProtocolError(ProtocolErrorCode.InternalError, `Countersign at ${baseUrl} failed: ${cause}. ${remedy}`);
    }
  }

  serveStdio(() => {
    const server = new Server(IMPLEMENTATION, { capabilities: { tools: {} }, instructions: INSTRUCTIONS });
    server.setRequestHandler("tools/list", () =>
      forwardRequest(async (client) => ({
        tools: (await client.listTools(undefined, { cacheMode: "refresh" })).tools,
      })),
    );
    server.setRequestHandler("tools/call", async ({ params: { name, arguments: args } }, { mcpReq: { signal } }) => {
      const result = await forwardRequest((client) => client.callTool({ name, arguments: args }, { signal }));
      return server.projectCallToolResult(result, undefined);
    });
    return server;
  });
}
