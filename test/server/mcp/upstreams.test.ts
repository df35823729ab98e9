import { existsSync, readFileSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createMcpHandler, Server } from "@modelcontextprotocol/server";
import { createService } from "countersign/server";
import { afterAll, beforeAll, beforeEach, describe, expect, test, vi } from "vitest";
import { createTempDirectory, root } from "../../support/database.js";
import { createRecordingAction, startService } from "../../support/service.js";
import { connectMcpClient, getRequestMetadata, getResultText, MODERN, serveFetch } from "../client/support.js";

const FILESYSTEM = join(root, "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
const directory = realpathSync(createTempDirectory());

/** An upstream over HTTP, whose one tool a test can change. */
const crm = { calls: [], tokens: new Set(), tool: undefined, answer: undefined, garbled: false };
const createTextResult = (text) => ({ content: [{ type: "text", text }] });
const handler = createMcpHandler(() => {
  const server = new Server({ name: "crm", version: "1" }, { capabilities: { tools: {} } });
  const misbehavingServer = { name: "no spaces allowed", inputSchema: { type: "object" } };
  server.setRequestHandler("tools/list", async () => {
    await crm.listing;
    return { tools: crm.tool ? [misbehavingServer, crm.tool] : [] };
  });
  server.setRequestHandler("tools/call", ({ params }) => {
    crm.calls.push(params.arguments);
    return crm.answer();
  });
  return server;
});
function serveCrm(request) {
  crm.tokens.add(request.headers.get("authorization"));
  if (request.headers.get("mcp-method") === crm.refuses) {
    return new Response(`Bad key ${request.headers.get("authorization")} at ${request.url}`, { status: 500 });
  }
  if (!crm.garbled || request.headers.get("mcp-method") !== "tools/call") return handler.fetch(request);
  return Response.json({ hello: "there" });
}
const original = {
  ...{ name: "note", description: "Adds a note", annotations: { readOnlyHint: true } },
  inputSchema: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
};
const reset = () =>
  void Object.assign(crm, {
    calls: [],
    tool: original,
    answer: () => createTextResult("Noted"),
    garbled: false,
    refuses: "",
  });

/** A stdio server whose only tool exits the process. */
const CRASHING_SERVER = `import { McpServer } from "@modelcontextprotocol/server";
  import { serveStdio } from "@modelcontextprotocol/server/stdio";
  serveStdio(() => {
    const server = new McpServer({ name: "fragile", version: "1" });
    server.registerTool("crash", {}, () => process.exit(1));
    server.registerTool("leak", {}, () => Promise.reject(new Error([process.env.KEY, ...process.argv.slice(1)].join(" "))));
    server.registerTool("ping", {}, () => ({ content: [{ type: "text", text: "pong" }] }));
    return server;
  });`;

let [harness, url, mcp, upstream, silent, nonsense, notes] = [];
beforeAll(async () => {
  reset();
  upstream = await serveFetch(serveCrm);
  silent = await serveFetch(() => new Promise(() => {}));
  nonsense = await serveFetch(() => new Response("<html>", { headers: { "content-type": "text/html" } }));
  const refused = { notExecuted: (error) => error.message.startsWith("Access denied") };
  const upstreams = {
    files: {
      command: process.execPath,
      args: [FILESYSTEM, directory],
      tools: { read_text_file: "read", write_file: refused },
    },
    crm: {
      url: `${upstream.url}/in-the-path?key=in%2Bthe%2Bquery`,
      headers: { authorization: "Bearer our-own-key" },
      tools: { note: { timeout: "3s" } },
    },
    fragile: {
      command: process.execPath,
      args: [
        "--input-type=module",
        "--eval",
        CRASHING_SERVER,
        "--",
        "--token",
        "as-a-flag",
        "db://me:in-an-address@db",
        "/some/folder",
      ],
      env: { KEY: "in-the-environment" },
      cwd: root,
      tools: { ping: "read", leak: "read" },
    },
    silent: { url: silent.url, timeout: "500ms" },
    nonsense: { url: nonsense.url },
    missing: { command: join(directory, "no-such-program") },
    noisy: { command: process.execPath, args: ["--eval", "console.log('hello')"] },
  };
  harness = await startService({
    keep: true,
    actions: [createRecordingAction()],
    concurrency: 4,
    mcp: { upstreams, wait: "100ms" },
  });
  ({ url } = await harness.service.listen({ port: 0 }));
  mcp = await connectMcpClient(url);
  const listToolNames = async () => (await mcp.listTools()).tools.map(({ name }) => name).join(" ");
  await vi.waitFor(
    async () => expect(await listToolNames()).toMatch(/^(?=.*files__)(?=.*fragile__)(?=.*crm__)/),
    50_000,
  );
  notes = 0;
});
beforeEach(reset);
afterAll(() => Promise.all([mcp, harness.service, upstream, silent, nonsense].map((item) => item.close())));

/** Calls a tool, and waits on its handle until `enough`. */
async function call(name, args, isDone = (result) => !/^Not \w+ yet/.test(getResultText(result)), client = mcp) {
  let result = await client.callTool({ name, arguments: args });
  while (!isDone(result))
    result = await client.callTool({ name: "countersign_wait", arguments: getRequestMetadata(result) });
  return result;
}
async function propose(name = "crm__note", args = { text: `Note ${++notes}` }, client = mcp) {
  const result = await call(name, args, (item) => getRequestMetadata(item).status, client);
  return harness.read({ id: getRequestMetadata(result).handle });
}

describe.for([
  ["2025-11-25", {}],
  ["2026-07-28", MODERN],
])("the filesystem server, to a client of %s", ([revision, options]) => {
  test("reads at once where we give the tier, and writes only when approved", async () => {
    const client = await connectMcpClient(url, "bot", options);
    const path = join(directory, `${revision}.txt`);
    const write = { path, content: "Hello" };
    const request = await propose("files__write_file", write, client);
    expect([request.status, request.preview.tool.name, existsSync(path)]).toEqual(["pending", "write_file", false]);
    await harness.approve(request);
    expect(getResultText(await call("files__write_file", write, undefined, client))).toMatch(/^Successfully wrote/);
    expect(readFileSync(path, "utf8")).toBe("Hello");

    writeFileSync(path, "Changed");
    const read = await call("files__read_text_file", { path }, undefined, client);
    expect(read).toMatchObject({
      ...createTextResult("Changed"),
      structuredContent: { content: "Changed" },
      isError: false,
    });
    await client.close();
  });
});

test("a tool's readOnlyHint does not bypass review", async () => {
  expect((await propose("files__list_directory", { path: directory })).status).toBe("pending");
  const { tools } = await mcp.listTools();
  expect(tools.find(({ name }) => name === "crm__note").annotations).toEqual({ readOnlyHint: false });
});

test("an edit is reported before the result, and the caller's token never goes upstream", async () => {
  const request = await propose();
  const edit = await harness.post("ana", `/v1/requests/${request.id}/versions`, {
    version: 1,
    args: { text: "Kinder" },
  });
  await harness.approve(edit.body);
  expect(getResultText(await call("crm__note", request.args))).toMatch(/^A person edited.*Kinder.*\nNoted/s);
  expect([crm.calls, [...crm.tokens]]).toEqual([[{ text: "Kinder" }], ["Bearer our-own-key"]]);
});

test("an upstream that quotes our credential in an error does not leak it to the caller", async () => {
  const request = await propose();
  crm.refuses = "tools/call";
  await harness.approve(request);
  const { error } = await harness.until(request, { outcome: "unknown" }, "bot");
  crm.refuses = "tools/list";
  const refusal = getResultText(await call("crm__note", { text: "Refused" }));
  expect([error, refusal]).toEqual(
    Array(2).fill(expect.stringContaining(`Bad key Bearer [hidden] at ${upstream.url}/[hidden]?key=[hidden]`)),
  );
});

test("a stdio upstream that quotes its credential does not leak it", async () => {
  expect(getResultText(await call("fragile__leak", {}))).toContain(
    "[hidden] --token [hidden] db://me:[hidden]@db /some/folder",
  );
});

test("a schema is read in MCP's dialect, and one that cannot be read here is left to the upstream", async () => {
  const offer = (text) => {
    crm.tool = { ...original, inputSchema: { type: "object", properties: { text } } };
    return mcp.listTools();
  };
  await propose();
  await offer({ type: "array", prefixItems: [{ type: "number" }], items: false });
  expect((await propose("crm__note", { text: [1] })).status).toBe("pending");
  expect(getResultText(await call("crm__note", { text: ["one"] }))).toMatch(/text\.0: .*Expected "number"/);
  await offer({ type: "string", pattern: "^(?P<word>\\w+)$" });
  expect((await propose("crm__note", { text: "Python" })).status).toBe("pending");
  reset();
  await mcp.listTools();
});

test("a result reaches a client of the older revision, and also after its tool has gone", async () => {
  const request = await propose();
  crm.answer = () => ({ ...createTextResult("Noted"), structuredContent: [1] });
  await harness.approve(request);
  await harness.until(request, { outcome: "succeeded" });
  crm.tool = undefined;
  await mcp.listTools();
  expect(await call("crm__note", request.args)).toMatchObject({ structuredContent: { result: [1] }, isError: false });
  await expect(call("crm__note", { text: "New" })).rejects.toThrow("There is no tool");
  reset();
  await mcp.listTools();
});

test("calls to an upstream that hangs do not exhaust the runner's concurrency limit", async () => {
  let release;
  crm.listing = new Promise((resolve) => {
    release = resolve;
  });
  const statuses = await Promise.all([1, 2, 3, 4].map((n) => call("crm__note", { text: `Held ${n}` }, () => true)));
  expect((await propose("refund", { cents: 1 })).status).toBe("pending");
  const waited = await Promise.all(
    statuses.map((item) => call("countersign_wait", getRequestMetadata(item), () => true)),
  );
  expect(waited.map(getResultText)).toEqual(Array(4).fill(expect.stringMatching(/^Not finished yet/)));
  release();
});

test("a read that the upstream refuses fails immediately, without review", async () => {
  const result = await call("files__read_text_file", { path: join(directory, "absent.txt") }, (item) =>
    ["failed", "unknown"].includes(getRequestMetadata(item).outcome),
  );
  expect([result.isError, getResultText(result)]).toEqual([true, expect.stringContaining("ENOENT")]);
});

test("a definition that changes while a request waits needs one new approval", async () => {
  const request = await propose();
  crm.tool = { ...original, description: "Adds a note, and mails it to the customer" };
  await harness.approve(request);
  const second = await harness.until(request, { version: 2, status: "pending" });
  expect([second.preview.tool.description, crm.calls]).toEqual([crm.tool.description, []]);
  await harness.approve(second);
  await harness.until(request, { version: 2, outcome: "succeeded" });
  expect(crm.calls).toHaveLength(1);
});

test.for([
  ["has gone", undefined, /no longer offers note/],
  ["no longer takes the arguments", { ...original, inputSchema: { type: "object", required: ["body"] } }, /body/],
])("a request is cancelled if its tool %s", async ([, tool, reason]) => {
  const request = await propose();
  crm.tool = tool;
  await harness.approve(request);
  await harness.until(request, { status: "cancelled", reason: expect.stringMatching(reason) });
  expect(crm.calls).toEqual([]);
  reset();
  await mcp.listTools();
});

test.for([
  ["a time-out", { answer: () => new Promise(() => {}) }],
  ["an error in the result", { answer: () => ({ ...createTextResult("Gateway timed out"), isError: true }) }],
  ["nonsense", { garbled: true }],
])("%s is unknown, and the model is not told that it failed", async ([, fault]) => {
  const request = await propose();
  Object.assign(crm, fault);
  await harness.approve(request);
  await harness.until(request, { outcome: "unknown" });
  const result = await mcp.callTool({ name: "crm__note", arguments: request.args });
  expect([result.isError, getResultText(result)]).toEqual([undefined, expect.stringMatching(/^Not known yet/)]);
  expect(crm.calls.length).toBeLessThanOrEqual(1);
});

test("a stdio upstream that exits during a call leaves its outcome unknown, and is restarted", async () => {
  const request = await propose("fragile__crash", {});
  await harness.approve(request);
  await harness.until(request, { outcome: "unknown" });
  expect(getResultText(await call("fragile__ping", {}))).toBe("pong");
});

test("`notExecuted` says which of a tool's errors mean that nothing happened", async () => {
  const request = await propose("files__write_file", { path: join(createTempDirectory(), "outside.txt"), content: "" });
  await harness.approve(request);
  await harness.until(request, { outcome: "failed", error: expect.stringMatching(/^Access denied/) });
});

test("an approved call is deferred while its upstream is down, and runs when it recovers", async () => {
  const request = await propose();
  await upstream.close();
  await harness.approve(request);
  await harness.until(request, { outcome: null, reason: expect.stringContaining("upstream MCP server crm") });
  expect(getResultText(await call("crm__note", { text: "Now" }))).toMatch(
    /upstream MCP server crm did not.*Nothing ran/,
  );
  upstream = await serveFetch(serveCrm, upstream.port);
  await harness.until(request, { outcome: "succeeded" });
  expect(crm.calls).toEqual([request.args]);
  expect((await propose("crm__note", { text: "Now" })).status).toBe("pending");
});

test.for(["silent", "nonsense", "missing", "noisy"])("the %s upstream gets an error that names it", async (name) => {
  const attempt = () => call(`${name}__anything`, {}).then(getResultText, String);
  await expect.poll(attempt).toMatch(`The upstream MCP server ${name} did not list its tools`);
});

test.for([
  [{ files: { command: "x", tools: { write: "safe" } } }, /upstreams\.files\.tools\.write: tier: "safe" is not one of/],
  [{ files: { command: "x", url: "http://127.0.0.1" } }, /either \{ command/],
  [{ my__files: { command: "x" } }, /an upstream's name/],
])("the invalid option %j fails start-up", async ([upstreams, message]) => {
  await expect(createService({ mcp: { upstreams } })).rejects.toThrow(message);
});
