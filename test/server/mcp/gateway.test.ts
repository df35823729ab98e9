import { request as httpRequest } from "node:http";
import { Client } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { advanceClock } from "../../../server/store/testing.js";
import { CLI } from "../../support/cli.js";
import { createRecordingAction, startService } from "../../support/service.js";
import { connectMcpClient, getRequestMetadata, getResultText, MODERN } from "../client/support.js";

const refund = createRecordingAction({ timeout: "5s", schema: z.strictObject({ cents: z.int().positive() }) });
let reading = Promise.resolve();
const lookup = createRecordingAction({
  name: "lookup",
  tier: "read",
  execute: () => reading.then(() => `Read ${lookup.effects.length}`),
});

let [harness, url, cents, broken] = [undefined, "", 0, false];
function policy() {
  if (broken) throw new Error("The directory is down");
}
beforeAll(async () => {
  const options = { publicUrl: "https://gate.example", mcp: { wait: "100ms", hosts: ["Gate.Internal"] } };
  harness = await startService({ keep: true, actions: [refund, lookup], policy, ...options });
  ({ url } = await harness.service.listen({ port: 0 }));
});
afterAll(() => harness.service.close());

async function advanceTime(minutes) {
  const { db, clock } = harness.service.parts;
  await advanceClock(db, minutes * 60_000);
  await clock.sync(db);
}

async function connect(options?, as = "bot") {
  const client = await connectMcpClient(url, as, options);
  onTestFinished(() => client.close());
  const call = (name, args) => client.callTool({ name, arguments: args });
  /** Calls until there is a request, which on a busy machine can take longer than the wait. */
  async function propose(args) {
    let result = await call("refund", args);
    while (getRequestMetadata(result).status === null)
      result = await call("countersign_wait", getRequestMetadata(result));
    return { result, request: await harness.read({ id: getRequestMetadata(result).handle }) };
  }
  async function waitForResult(result) {
    const wait = () => call("countersign_wait", { handle: getRequestMetadata(result).handle });
    await expect.poll(async () => getResultText(await wait())).not.toMatch(/^Not \w+ yet/);
    return wait();
  }
  return { client, call, propose, waitForResult };
}
const countEffects = (amount) => refund.effects.filter((args) => args.cents === amount).length;

describe.for([
  ["2025-11-25", {}],
  ["2026-07-28", MODERN],
])("revision %s", ([revision, options]) => {
  test("lists the actions and a way to wait, and nothing that decides", async () => {
    const { client } = await connect(options);
    expect(client.getNegotiatedProtocolVersion()).toBe(revision);
    const { tools } = await client.listTools();
    expect(tools.map(({ name }) => name)).toEqual(["refund", "lookup", "countersign_wait"]);
    expect(Object.keys(tools[0].inputSchema.properties)).toEqual(["cents", "countersign_repeat"]);
  });

  test("a client that times out loses nothing, though approval takes an hour", async () => {
    const { client, call, propose } = await connect(options);
    const args = { cents: ++cents };
    await client.callTool({ name: "refund", arguments: args }, { timeout: 30 }).catch(() => {});
    const { request } = await propose(args);
    await advanceTime(60);
    await harness.approve(request);
    await harness.until(request, { outcome: "succeeded" });

    const result = await call("refund", args);
    expect(result).toMatchObject({ isError: false, structuredContent: { id: expect.stringMatching(/^effect/) } });
    expect(getResultText(result)).toContain("joined that request");
    expect(countEffects(cents)).toBe(1);
  });

  test("a bad call is a result that the model can read, and an unknown tool is an error", async () => {
    const { call } = await connect(options);
    const result = await call("refund", { cents: "ten" });
    expect([result.isError, getResultText(result)]).toEqual([true, expect.stringMatching(/^cents: .*number/)]);
    await expect(call("approve", {})).rejects.toThrow("There is no tool named approve");
  });
});

test("the same call joins until ten minutes after its end, unless it is marked as a repeat or is another caller's", async () => {
  const { call, propose } = await connect();
  const args = { cents: ++cents };
  await Promise.all([1, 2, 3, 4].map(() => call("refund", args)));
  const { request } = await propose(args);
  const getHandle = async (overrides, as?) =>
    (await (await connect({}, as)).propose({ ...args, ...overrides })).request.id;
  const repeat = await getHandle({ countersign_repeat: "second" });
  expect(await getHandle({ countersign_repeat: "second" })).toBe(repeat);
  expect(new Set([request.id, repeat, await getHandle({}, "otherBot")]).size).toBe(3);
  const { items } = (await harness.get("ana", "/v1/requests?status=pending")).body;
  expect(items.filter((item) => item.args.cents === cents)).toHaveLength(3);

  await advanceTime(30);
  await harness.deny(request);
  await advanceTime(9);
  expect(await getHandle({ countersign_repeat: "" })).toBe(request.id);
  await advanceTime(2);
  expect(await getHandle({})).not.toBe(request.id);
});

test("a call that failed and was sent again cannot also be retried", async () => {
  const { call, propose } = await connect();
  const args = { cents: ++cents };
  broken = true;
  await call("refund", args);
  const failed = async () => (await harness.get("bot", "/v1/threads?status=failed")).body.items;
  await expect.poll(failed).toHaveLength(1);
  const [{ id }] = await failed();
  broken = false;
  expect((await propose(args)).request.status).toBe("pending");
  expect((await harness.post("bot", `/v1/threads/${id}/retry`)).status).toBe(409);
});

test("a read is executed on every call, and a slow one gets a handle", async () => {
  const { call, waitForResult } = await connect();
  expect(getResultText(await waitForResult(await call("lookup", { cents: 1 })))).toBe("Read 1");
  let finish;
  reading = new Promise((resolve) => {
    finish = resolve;
  });
  const slow = await call("lookup", { cents: 1 });
  expect(getResultText(slow)).toMatch(/^Not finished yet/);
  finish();
  expect(getResultText(await waitForResult(slow))).toBe("Read 2");
});

test("a handle is not found for another caller", async () => {
  const { request } = await (await connect()).propose({ cents: ++cents });
  for (const as of ["otherBot", "ana"]) {
    const { call } = await connect({}, as);
    for (const handle of [request.id, request.threadId, "\0"]) {
      expect(getResultText(await call("countersign_wait", { handle }))).toMatch(/^There is no such/);
    }
  }
});

test("a client that has tasks gets one, which ends with the result or can be cancelled", async () => {
  const [tasks, others] = [new TasksClientExtension(), new TasksClientExtension()];
  await connect({ ...MODERN, extensions: [tasks] });
  await connect({ ...MODERN, extensions: [others] }, "otherBot");
  async function start() {
    const args = { cents: ++cents };
    const { request } = await (await connect()).propose(args);
    const { kind, task } = await tasks.callTool({ name: "refund", arguments: args });
    expect([kind, task.status, task.taskId]).toEqual(["task", "working", request.id]);
    return request;
  }

  const approved = await start();
  await expect(others.get(approved.id)).rejects.toThrow("Task not found");
  await harness.approve(approved);
  const done = await tasks.waitFor(approved.id, { pollIntervalMs: 20 });
  expect(done).toMatchObject({ status: "completed", result: { isError: false } });

  const cancelled = await start();
  await tasks.cancel(cancelled.id);
  expect([(await tasks.get(cancelled.id)).status, (await harness.approve(cancelled)).status]).toEqual([
    "cancelled",
    409,
  ]);
  expect([countEffects(cents - 1), countEffects(cents)]).toEqual([1, 0]);
});

test("an API key's limits apply to MCP calls", async () => {
  harness.people.narrow = { id: "narrow", roles: ["agent"], limits: { actions: ["refund"], maxPending: 1 } };
  const { client, call } = await connect({}, "narrow");
  expect((await client.listTools()).tools.map(({ name }) => name)).toEqual(["refund", "countersign_wait"]);
  expect(getResultText(await call("lookup", { cents: 1 }))).toMatch(/^You may not propose lookup/);
  await call("refund", { cents: ++cents });
  expect(await call("refund", { cents: ++cents })).toMatchObject({ isError: true });
});

test.for([
  [{}, 200],
  [{ authorization: "Bearer nobody" }, 401],
  [{ origin: "https://elsewhere.example" }, 403],
  [{ host: "rebound.example", origin: "http://rebound.example" }, 403],
  [{ host: "gate.example", origin: "https://gate.example" }, 200],
  [{ host: "gate.internal:4000" }, 200],
])("the headers %j get %i", async ([given, status]) => {
  const json = { "content-type": "application/json", accept: "application/json, text/event-stream" };
  const headers = { authorization: "Bearer bot", ...json, ...given };
  const response = await new Promise((resolve, reject) =>
    httpRequest(`${url}/mcp`, { method: "POST", headers }, resolve)
      .on("error", reject)
      .end(JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/list" })),
  );
  expect(response.resume().statusCode).toBe(status);
});

test("`countersign mcp` serves the same on standard input and output", async () => {
  const client = new Client({ name: "desktop", version: "1" });
  const env = { ...process.env, COUNTERSIGN_URL: url, COUNTERSIGN_API_KEY: "bot" };
  await client.connect(new StdioClientTransport({ command: process.execPath, args: [...CLI, "mcp"], env }));
  onTestFinished(() => client.close());
  expect((await client.listTools()).tools).toHaveLength(3);
  const call = { name: "refund", arguments: { cents: ++cents } };
  expect(getResultText(await client.callTool(call))).toMatch(/^Not \w+ yet/);
  await harness.approve((await (await connect()).propose(call.arguments)).request);
  await expect.poll(async () => getResultText(await client.callTool(call))).toContain("effect-");
  await expect(client.callTool({ name: "approve" })).rejects.toThrow("There is no tool");
  expect(countEffects(cents)).toBe(1);
});
