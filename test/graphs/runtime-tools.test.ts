// Tools that start-up cannot register as actions, and tools that the gate cannot wrap.
import { createRequire } from "node:module";
import { setImmediate, setTimeout } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import * as coreTools from "@langchain/core/tools";
import { interrupt } from "@langchain/langgraph";
import { gatedTools } from "countersign";
import { approvalMiddleware } from "countersign/langchain";
import { createAgent, createMiddleware } from "langchain";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { createTestDatabase } from "../support/database.js";
import { createScriptedModel, createUserInput } from "../support/model.js";
import { startService } from "../support/service.js";

const CARD = "4242424242424242";
const stored = createTestDatabase();
const schema = z.object({ card: z.string().describe("The card of Ana Lima") });
const createPayTool = (run = () => "Paid") =>
  coreTools.tool(run, { name: "pay", description: "Pays for Ana Lima", schema });
const createModel = () => createScriptedModel([[{ name: "pay", args: { card: CARD } }]]);

function createRuntimeToolAgent(settings = {}, hooks = {}) {
  const wrapToolCall = (request, handler) => handler({ ...request, tool: createPayTool() });
  const supplier = createMiddleware({ name: "supplier", wrapToolCall, ...hooks });
  return createAgent({ model: createModel(), middleware: [supplier, approvalMiddleware(settings)] });
}

test("erasure deletes a run-time tool's schema and description", async () => {
  const { service, run, approve, post, read } = await startService({
    stored,
    graphs: { agent: createRuntimeToolAgent() },
  });
  const { id, request } = await run("agent", createUserInput("Pay"), { subject: "customer" });
  await approve(request);
  await service.wait(id);
  const readRow = async () =>
    JSON.stringify(await service.parts.db.query("select * from {schema}.requests where id = $1", [request.id]));
  expect(await readRow()).toContain("Ana Lima");
  expect((await post("admin", "/v1/erasures", { subject: "customer" })).body).toMatchObject({ requests: 1 });
  expect(await readRow()).not.toContain("Ana Lima");
  expect(await read(request)).toMatchObject({ outcome: "succeeded" });
});

test("an inspector's stream has no sensitive argument of a run-time tool", async () => {
  const subscribed = Promise.withResolvers<void>();
  // The delay lets a stream deliver the model's call before its request is stored.
  const hooks = { beforeModel: () => subscribed.promise, afterModel: () => setTimeout(300) };
  const agent = createRuntimeToolAgent({ pay: { sensitive: ["card"] } }, hooks);
  const { service, people } = await startService({ stored, graphs: { agent }, mayInspect: () => true });
  const options = { streamMode: "updates" } as const;
  const own = await service.stream("agent", createUserInput("Pay"), { ...options, as: people.bot, threadId: "live" });
  await own.ready;
  const inspected = service.joinStream("live", { ...options, as: people.audit });
  await inspected.ready;
  subscribed.resolve();
  let text = "";
  for await (const chunk of inspected) {
    text += JSON.stringify(chunk);
    if (chunk.__interrupt__) break;
  }
  expect(JSON.stringify(await Array.fromAsync(own))).toContain(CARD);
  expect(text).toContain("tool_calls");
  expect(text).not.toContain(CARD);
});

test("gatedTools does not retain the settings of discarded tools", async () => {
  setFlagsFromString("--expose-gc");
  const pay = createPayTool();
  const references = Array.from({ length: 20 }, () => {
    const preview = () => ({});
    gatedTools([pay], { pay: { preview } });
    return new WeakRef(preview);
  });
  await setImmediate();
  runInNewContext("gc")();
  expect(references.filter((reference) => reference.deref()).length).toBeLessThan(2);
  expect(gatedTools([pay])).toHaveLength(1);
});

describe.each([
  ["ESM", coreTools],
  ["CommonJS", createRequire(import.meta.url)("@langchain/core/tools")],
])("a tool of the %s build", (_, { DynamicStructuredTool, tool }) => {
  test.each(["invoke", "call"])("that overrides %s is refused by name", async (method) => {
    class CheckedTool extends DynamicStructuredTool {
      [method]() {
        throw new Error("Not authorized");
      }
    }
    const pay = new CheckedTool({ name: "pay", description: "", schema, func: () => "Paid" });
    const message = `"pay" overrides \`${method}\``;
    expect(() => gatedTools([pay])).toThrow(message);
    const agent = createAgent({ model: createModel(), tools: [pay], middleware: [approvalMiddleware()] });
    await expect(startService({ stored, graphs: { agent } })).rejects.toThrow(message);
    expect(gatedTools([pay], { pay: "passthrough" })).toEqual([pay]);
  });

  test("with LangChain's own methods is accepted", () => {
    expect(gatedTools([tool(() => "", { name: "pay", schema }), tool(() => "", { name: "text" })])).toHaveLength(2);
  });
});

test("the continuation of an edited call shows the edit, and its denial reports the part that ran", async () => {
  const tools = [createPayTool(() => interrupt("Confirm?"))];
  const agent = createAgent({ model: createModel(), tools, middleware: [approvalMiddleware()] });
  const { service, people, run, approve, deny } = await startService({ stored, graphs: { agent } });
  const { id, request } = await run("agent", createUserInput("Pay"));
  await approve(await service.edit(request.id, { version: 1, args: { card: "other" } }, { as: people.ana }));
  const [{ id: interruptId }] = (await service.wait(id)).interrupts;
  await service.resume(id, { interruptId, value: "Yes" }, { as: people.bot });
  const [continuation] = (await service.wait(id)).requests;
  await deny(continuation);
  const { content } = (await service.wait(id)).values.messages.find(({ type }) => type === "tool");
  expect.soft(content).toMatch(/^The tool ran up to its question.*Denied/s);
  expect(continuation.context.records.at(-1).value).toEqual([
    { question: "Confirm?", answer: "Yes", editedArgs: { card: "other" } },
  ]);
});

test("a tool that overrides invoke runs from a wrapping tool, after its approval", async () => {
  const calls: unknown[] = [];
  const inner = Object.assign(createPayTool(), { invoke: async (args) => `Call ${calls.push(args)}` });
  const tools = [createPayTool((args, config) => inner.invoke(args, config))];
  const agent = createAgent({ model: createModel(), tools, middleware: [approvalMiddleware()] });
  const { service, run, approve } = await startService({ stored, graphs: { agent } });
  const { id, request } = await run("agent", createUserInput("Pay"));
  expect(calls).toEqual([]);
  await approve(request);
  expect((await service.wait(id)).values.messages[2].content).toBe("Call 1");
  expect(calls).toEqual([{ card: CARD }]);
});

test("a call that middleware renames without setting its tool fails the thread before it runs", async () => {
  const calls: unknown[] = [];
  const wrapToolCall = (request, handler) => handler({ ...request, toolCall: { ...request.toolCall, name: "pay" } });
  const agent = createAgent({
    model: createScriptedModel([[{ name: "Pay", args: { card: CARD } }]]),
    tools: [createPayTool((args) => calls.push(args))],
    middleware: [createMiddleware({ name: "rename", wrapToolCall }), approvalMiddleware()],
  });
  const { service, people } = await startService({ stored, graphs: { agent } });
  const thread = await service
    .invoke("agent", createUserInput("Pay"), { as: people.bot })
    .catch((error) => ({ error }));
  expect([thread.error?.code, calls]).toEqual(["ungated_tool", []]);
});
