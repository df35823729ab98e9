import { once } from "node:events";
import { createServer } from "node:http";
import { getRequestListener } from "@hono/node-server";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Runner, Usage } from "@openai/agents";

export const MODERN = { versionNegotiation: { mode: { pin: "2026-07-28" } } };

/** The official client, connected to a service's /mcp as `userId`. */
export async function connectMcpClient(url, userId = "bot", options = {}) {
  const client = new Client({ name: "test", version: "1" }, options);
  const requestInit = { headers: { authorization: `Bearer ${userId}` } };
  await client.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit }));
  return client;
}

export const getResultText = (result) => result.content.map((block) => block.text ?? "").join("\n");
export const getRequestMetadata = (result) => result._meta["countersign/request"];

export const runner = new Runner({ tracingDisabled: true });

/**
 * A model for the Agents SDK that responds from its input alone, so that it also works after a restart. Each turn
 * is a list of `[tool, args, callId?]`. After the last turn it outputs the tool results, one per line.
 */
export function createAgentsSdkModel(...turns) {
  const model = {
    inputs: [],
    async getResponse({ input }) {
      model.inputs.push(input);
      const currentTurn = input.slice(input.findLastIndex((item) => item.role === "user"));
      const results = currentTurn.filter(
        (item) => item.type === "function_call_result" && !item.name.startsWith("transfer"),
      );
      let remainingCount = results.length;
      const calls = turns.find((turn) => {
        remainingCount -= turn.length;
        return remainingCount < 0;
      });
      const text = results.map(({ output }) => output.text ?? output).join("\n");
      const output = calls?.map(([name, args, callId], index) => ({
        ...{ type: "function_call", name, status: "completed" },
        callId: callId ?? `${name}-${input.length}-${index}`,
        arguments: typeof args === "string" ? args : JSON.stringify(args),
      })) ?? [{ type: "message", role: "assistant", status: "completed", content: [{ type: "output_text", text }] }];
      return { usage: new Usage(), output };
    },
  };
  return model;
}

/** Serves a fetch handler on a free port. */
export async function serveFetch(handler, port = 0) {
  const server = createServer(getRequestListener(handler, { overrideGlobalObjects: false }));
  await once(server.listen(port, "127.0.0.1"), "listening");
  const close = () => new Promise((done) => server.close(done).closeAllConnections());
  return { port: server.address().port, url: `http://127.0.0.1:${server.address().port}`, close };
}
