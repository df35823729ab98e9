import { loadMcpTools } from "@langchain/mcp-adapters";
import { createMcpHandler, Server } from "@modelcontextprotocol/server";
import { defineAction, gatedTools } from "countersign";
import { createAgent } from "langchain";
import { afterAll, expect, test } from "vitest";
import { z } from "zod";
import { toLoggableError } from "../../server/common/logger.js";
import { connectMcpClient, serveFetch } from "../server/client/support.js";
import { startKit } from "../support/kit.js";
import { createScriptedModel, createUserInput } from "../support/model.js";

const ERROR_TEXT = 'Column "colour" does not exist';
const textBlock = { type: "text", text: ERROR_TEXT };
const MCP_ERRORS = {
  text: { content: [textBlock] },
  blocks: { content: [{ type: "image", data: "AAAA".repeat(2000), mimeType: "image/png" }, textBlock] },
  structured: { content: [textBlock], structuredContent: { code: 42 } },
};
const handler = createMcpHandler(() => {
  const server = new Server({ name: "crm", version: "1" }, { capabilities: { tools: {} } });
  const inputSchema = { type: "object", properties: { shape: { type: "string" } } };
  server.setRequestHandler("tools/list", () => ({ tools: [{ name: "update", inputSchema }] }));
  server.setRequestHandler("tools/call", ({ params }) => ({ ...MCP_ERRORS[params.arguments.shape], isError: true }));
  return server;
});
const upstream = await serveFetch((request) => handler.fetch(request));
const client = await connectMcpClient(upstream.url);
afterAll(async () => {
  await client.close();
  await upstream.close();
});
const [mcpTool] = await loadMcpTools("crm", client);

const throwError = () => {
  throw new Error("Unreadable");
};
const revoked = Proxy.revocable({}, {});
revoked.revoke();
const THROWN_VALUES = {
  "an object with no prototype": Object.create(null),
  "an object whose toString throws": { toString: throwError },
  "an Error whose message getter throws": Object.defineProperty(new Error(), "message", { get: throwError }),
  "an Error whose message and stack are not strings": Object.assign(new Error(), { message: Symbol(), stack: 1 }),
  "a revoked proxy": revoked.proxy,
  undefined: undefined,
};

const model = createScriptedModel((messages, turn) =>
  turn ? "done" : [{ name: mcpTool.name, args: { shape: messages[0].text } }],
);
const kit = await startKit({
  graphs: { agent: createAgent({ model, tools: gatedTools([mcpTool]) }) },
  actions: [
    defineAction({
      name: "throw",
      schema: z.object({ name: z.string() }),
      execute: ({ name }) => Promise.reject(THROWN_VALUES[name]),
    }),
    defineAction({
      name: "invoke_mcp",
      schema: z.object({ asToolCall: z.boolean() }),
      execute: ({ asToolCall }) => {
        const args = { shape: "text" };
        return mcpTool.invoke(asToolCall ? { type: "tool_call", id: "call-1", name: mcpTool.name, args } : args);
      },
    }),
  ],
});

test.each(Object.keys(MCP_ERRORS))("an MCP adapter's isError with %s is unknown, and keeps its text", async (shape) => {
  const request = await kit.approve((await kit.start("agent", createUserInput(shape))).requests[0]);
  expect(request).toMatchObject({ outcome: "unknown", error: expect.stringContaining(ERROR_TEXT) });
  await kit.clock.advance("1m");
  await kit.settle(request, "failed");
  expect(model.results).toEqual([expect.stringContaining(ERROR_TEXT)]);
});

test.each([true, false])("an action that invokes a failing MCP tool is unknown (tool call: %s)", async (asToolCall) => {
  const request = await kit.approve(await kit.propose("invoke_mcp", { asToolCall }));
  expect(request).toMatchObject({ outcome: "unknown", error: expect.stringContaining(ERROR_TEXT) });
});

test.each(Object.keys(THROWN_VALUES))("throwing %s is unknown, and can be logged", async (name) => {
  const request = await kit.approve(await kit.propose("throw", { name }));
  expect(request).toMatchObject({ outcome: "unknown", error: expect.any(String) });
  expect((await kit.thread(request)).status).toBe("waiting");
  expect(toLoggableError(THROWN_VALUES[name])).toHaveProperty("name");
});
