// The official OpenAI, Anthropic and MCP clients, against loopback servers. The model APIs are mocks.
import { ChatAnthropic } from "@langchain/anthropic";
import { tool } from "@langchain/core/tools";
import { loadMcpTools } from "@langchain/mcp-adapters";
import { ChatOpenAI } from "@langchain/openai";
import { createMcpHandler, Server } from "@modelcontextprotocol/server";
import { gatedTools } from "countersign";
import { afterAll, describe, expect, test } from "vitest";
import { z } from "zod";
import { connectMcpClient, serveFetch } from "../server/client/support.js";
import { createScriptedModel } from "../support/model.js";
import { expectParity, INTEGRATIONS } from "./harness.js";

const MCP_RESULTS = {
  text: { content: [{ type: "text", text: "Saved" }] },
  image: {
    content: [
      { type: "text", text: "Chart" },
      { type: "image", data: "iVBORw==", mimeType: "image/png" },
    ],
  },
  structured: { content: [{ type: "text", text: "Saved" }], structuredContent: { id: 7 }, _meta: { trace: "1" } },
  resource: { content: [{ type: "resource", resource: { uri: "crm://1", text: "A record" } }] },
  error: { content: [{ type: "text", text: "No such record" }], isError: true },
};
const mcpHandler = createMcpHandler(() => {
  const server = new Server({ name: "crm", version: "1" }, { capabilities: { tools: {} } });
  const inputSchema = { type: "object", properties: { kind: { type: "string" } } };
  server.setRequestHandler("tools/list", () => ({ tools: [{ name: "crm", inputSchema }] }));
  server.setRequestHandler("tools/call", ({ params }) => MCP_RESULTS[params.arguments.kind]);
  return server;
});

const ARGS = { at: "2030-01-02" };
const CALL = { name: "book", arguments: JSON.stringify(ARGS) };
/** Each API's response to the first request of a thread, and to the second. */
const RESPONSES = {
  "/v1/chat/completions": (isFirst) => {
    const reply = isFirst
      ? { content: null, tool_calls: [{ id: "call_1", type: "function", function: CALL }] }
      : { content: "done" };
    return { choices: [{ index: 0, finish_reason: "stop", message: { role: "assistant", ...reply } }] };
  },
  "/v1/responses": (isFirst) => ({
    status: "completed",
    output: isFirst
      ? [
          { type: "reasoning", id: "rs_1", summary: [], encrypted_content: "opaque" },
          { type: "function_call", id: "fc_1", call_id: "call_1", ...CALL },
        ]
      : [
          {
            type: "message",
            id: "msg_1",
            role: "assistant",
            content: [{ type: "output_text", text: "done", annotations: [] }],
          },
        ],
  }),
  "/v1/messages": (isFirst) => ({
    type: "message",
    role: "assistant",
    stop_reason: isFirst ? "tool_use" : "end_turn",
    content: isFirst
      ? [
          { type: "thinking", thinking: "Book it", signature: "signed" },
          { type: "tool_use", id: "call_1", name: "book", input: ARGS },
        ]
      : [{ type: "text", text: "done" }],
  }),
};

let recordBody;
const server = await serveFetch(async (request) => {
  const respond = RESPONSES[new URL(request.url).pathname];
  if (!respond) return mcpHandler.fetch(request);
  const body = await request.text();
  recordBody(body);
  const isFirst = !body.includes("call_1");
  return Response.json({
    id: `response_${isFirst}`,
    model: "mock",
    usage: { input_tokens: 1, output_tokens: 1 },
    ...respond(isFirst),
  });
});
const mcpClient = await connectMcpClient(server.url);
afterAll(async () => {
  await mcpClient.close();
  await server.close();
});

const common = { apiKey: "test", maxRetries: 0, disableStreaming: true };
const openAiOptions = { ...common, model: "gpt-5", configuration: { baseURL: `${server.url}/v1` } };
const CLIENTS = {
  "OpenAI's Chat Completions": () => [new ChatOpenAI({ ...openAiOptions, useResponsesApi: false })],
  "OpenAI's Responses": () => [
    new ChatOpenAI({ ...openAiOptions, useResponsesApi: true }),
    { type: "web_search_preview" },
  ],
  "Anthropic's Messages": () => [
    new ChatAnthropic({ ...common, model: "claude-sonnet-4-5", maxTokens: 1000, anthropicApiUrl: server.url }),
    { type: "web_search_20250305", name: "web_search" },
  ],
};

describe.each(Object.entries(INTEGRATIONS))("%s", (integrationName, integration) => {
  test.each(Object.keys(MCP_RESULTS))("an MCP tool's %s result", (kind) => {
    const isRead = kind === "error";
    const program = async ({ buildAgent, observeModel }) => {
      const model = observeModel(createScriptedModel([[{ name: "crm", args: { kind } }]]));
      return {
        graph: buildAgent({ model, tools: await loadMcpTools("crm", mcpClient) }, isRead ? { crm: "read" } : {}),
      };
    };
    return expectParity(program, integration, { requestCount: isRead ? 0 : 1, stream: kind === "image" });
  });

  test.each(Object.keys(CLIENTS))("%s API receives the same request bodies", (name) => {
    const program = ({ buildAgent, recordEffect }) => {
      recordBody = recordEffect;
      const [client, ...providerTools] = CLIENTS[name]();
      const book = tool(({ at }) => [{ type: "text", text: `Booked ${at}` }], {
        name: "book",
        description: "Books a room",
        schema: z.object({ at: z.string().describe("The day") }),
        extras: { cache_control: { type: "ephemeral" } },
      });
      const tools = [book, ...providerTools];
      const isHandBuilt = integrationName === "gatedToolNode";
      return {
        graph: buildAgent(isHandBuilt ? { model: client.bindTools(tools), tools: [book] } : { model: client, tools }),
      };
    };
    return expectParity(program, integration, { stream: false });
  });
});

test("gatedTools returns a provider's tool unchanged, and refuses a setting for it", () => {
  const providerTools = [{ type: "web_search_20250305", name: "web_search" }, { googleSearch: {} }];
  expect(gatedTools(providerTools)).toEqual(providerTools);
  expect(() => gatedTools(providerTools, { web_search: "send" })).toThrow(/web_search/);
});
