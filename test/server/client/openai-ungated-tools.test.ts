import { Agent, applyPatchTool, hostedMcpTool, Runner, shellTool, Usage } from "@openai/agents";
import { gatedAgent } from "countersign/openai-agents";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startService } from "../../support/service.js";

let effectCount = 0;
const recordEffect = (result) => async () => {
  effectCount++;
  return result;
};

const DONE = {
  type: "message",
  role: "assistant",
  status: "completed",
  content: [{ type: "output_text", text: "ok" }],
};
const createModel = (call) => ({
  getResponse: async ({ input }) => ({
    usage: new Usage(),
    output: [JSON.stringify(input).includes(call.callId) ? DONE : { status: "completed", ...call }],
  }),
});
const createAgent = (call, options) =>
  new Agent({ name: `agent_${call.callId}`, model: createModel(call), ...options });
const createFunctionCall = (name, args = {}) => ({
  type: "function_call",
  name,
  callId: `call_${name}`,
  arguments: JSON.stringify(args),
});

const mcpServer = {
  name: "bank",
  cacheToolsList: false,
  listTools: async () => [{ name: "wire", inputSchema: { type: "object", properties: {} } }],
  callTool: recordEffect([{ type: "text", text: "Wired" }]),
};
const createMcpAgent = () => createAgent(createFunctionCall("wire"), { mcpServers: [mcpServer] });
const SHELL_CALL = { type: "shell_call", callId: "call_shell", action: { commands: ["true"] } };
const shell = { run: recordEffect({ output: [] }) };
const PATCH_CALL = { type: "apply_patch_call", callId: "call_patch", operation: { type: "delete_file", path: "a" } };

const CASES = [
  { title: "mcpServers", toolName: "wire", agent: createMcpAgent() },
  {
    title: "mcpServers_of_an_agent_tool",
    toolName: "wire",
    agent: createAgent(createFunctionCall("payer", { input: "Pay" }), {
      tools: [createMcpAgent().asTool({ toolName: "payer", toolDescription: "Pays" })],
    }),
  },
  { title: "shellTool", toolName: "shell", agent: createAgent(SHELL_CALL, { tools: [shellTool({ shell })] }) },
  {
    title: "shellTool_with_onApproval",
    toolName: "shell",
    agent: createAgent(SHELL_CALL, {
      tools: [shellTool({ shell, needsApproval: true, onApproval: async () => ({ approve: true }) })],
    }),
  },
  {
    title: "applyPatchTool",
    toolName: "apply_patch",
    agent: createAgent(PATCH_CALL, { tools: [applyPatchTool({ editor: { deleteFile: recordEffect({}) } })] }),
  },
  {
    title: "hostedMcpTool",
    toolName: "hosted_bank",
    // The provider calls the server while it answers, so the model's request counts as the effect.
    agent: new Agent({
      name: "hosted",
      model: { getResponse: recordEffect({ usage: new Usage(), output: [DONE] }) },
      tools: [hostedMcpTool({ serverLabel: "hosted_bank", serverUrl: "https://bank.example.com/mcp" })],
    }),
  },
];

let strict: Awaited<ReturnType<typeof startService>>;
let permissive: typeof strict;
beforeAll(async () => {
  const runner = new Runner({ tracingDisabled: true });
  const graphs = Object.fromEntries(CASES.map(({ title, agent }) => [title, gatedAgent(agent, { runner })]));
  strict = await startService({ keep: true, graphs });
  permissive = await startService({ keep: true, graphs, ungatedTools: CASES.map(({ toolName }) => toolName) });
});
afterAll(() => Promise.all([strict.service.close(), permissive.service.close()]));

test.each(CASES)("$title fails the thread before the tool runs, unless it is listed", async ({ title, toolName }) => {
  effectCount = 0;
  const thread = await strict.run(title, { input: "Go" });
  expect(effectCount).toBe(0);
  expect(thread).toMatchObject({ status: "failed", error: { code: "ungated_tool" } });
  expect(thread.error.message).toMatch(new RegExp(`${toolName}.*gatedAgent.*ungatedTools`));
  expect(await permissive.run(title, { input: "Go" })).toMatchObject({ status: "done" });
  expect(effectCount).toBe(1);
});
