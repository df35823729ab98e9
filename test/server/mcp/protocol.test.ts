import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { InvalidArguments } from "countersign";
import { afterAll, beforeAll, expect, test } from "vitest";
import { createRecordingAction, startService } from "../../support/service.js";
import { connectMcpClient, getResultText, MODERN } from "../client/support.js";

const NAMES = ["crm:lookup", "crm_lookup", "tra_cứu", "files.read"];
let resolution = Promise.withResolvers();
const refund = createRecordingAction({ resolve: () => resolution.promise });
const reads = NAMES.map((name) => createRecordingAction({ name, tier: "read" }));
const tasks = new TasksClientExtension();

let harness, client;
beforeAll(async () => {
  harness = await startService({ keep: true, actions: [refund, ...reads], mcp: { wait: "100ms" } });
  const { url } = await harness.service.listen({ port: 0 });
  client = await connectMcpClient(url, "bot", { ...MODERN, extensions: [tasks] });
});
afterAll(() => client.close().then(() => harness.service.close()));

async function startTask(cents: number) {
  resolution = Promise.withResolvers();
  return (await tasks.callTool({ name: "refund", arguments: { cents } })).task.taskId;
}

test("a task that is refused before its request is stored completes with the error", async () => {
  const taskId = await startTask(1);
  resolution.reject(new InvalidArguments("There is no such order"));
  const { status, result } = await tasks.waitFor(taskId, { pollIntervalMs: 20 });
  expect([status, result.isError]).toEqual(["completed", true]);
  expect(getResultText(result)).toContain("There is no such order");
});

test("a task that is cancelled before its request is stored is cancelled", async () => {
  const taskId = await startTask(2);
  await tasks.cancel(taskId);
  await expect.poll(async () => (await tasks.get(taskId)).status).toBe("cancelled");
  resolution.resolve({ cents: 2 });
  await tasks.cancel(taskId);
  expect(refund.effects).toEqual([]);
});

test("a subscription is acknowledged with no notification types", async () => {
  expect((await client.listen({ toolsListChanged: true })).honoredFilter).toEqual({});
});

test("every listed tool name is valid in MCP, and calls its own action", async () => {
  const names = (await client.listTools()).tools.slice(1, -1).map(({ name }) => name);
  expect(names).toEqual([
    expect.stringMatching(/^crm_lookup_\w{8}$/),
    NAMES[1],
    expect.stringMatching(/^\w+$/),
    NAMES[3],
  ]);
  for (const [index, name] of names.entries()) {
    await tasks.callTool({ name, arguments: { cents: index + 1 } });
    await expect.poll(() => reads[index].effects).toMatchObject([{ cents: index + 1 }]);
  }
});
