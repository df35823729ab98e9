import { join } from "node:path";
import { expect, test } from "vitest";
import { MAX_JSON_VALUES } from "../../../server/http/json-limits.js";
import { getTsxArguments, startProgram } from "../../support/cli.js";
import { createTestDatabase, root } from "../../support/database.js";

test("a replica with a 256 MB heap returns 503 for large bodies that exceed its memory budget, and accepts them later", async () => {
  const program = getTsxArguments(join(root, "test/server/http/json-limits-server.ts"));
  const { output } = startProgram(process.execPath, [
    "--max-old-space-size=256",
    ...program,
    JSON.stringify(createTestDatabase()),
  ]);
  await expect.poll(() => output.stdout || output.stderr, { timeout: 50_000 }).toMatch(/^http.*\n/);
  async function sendRequest(path, body) {
    const headers = { authorization: "Bearer bot" };
    const response = await fetch(output.stdout.trim() + path, { method: body ? "POST" : "GET", headers, body });
    return { status: response.status, retryAfter: response.headers.get("retry-after"), body: await response.json() };
  }
  const createBody = (rowCount, graph = "count") =>
    JSON.stringify({ graph, input: { rows: Array.from({ length: rowCount }, () => ({})) } });
  const rowCount = MAX_JSON_VALUES - 4;
  const largeBody = createBody(rowCount);

  // A rejected body releases its reservation.
  expect((await sendRequest("/v1/threads", createBody(rowCount, "missing"))).status).toBe(400);
  const bodies = [...Array(8).fill(largeBody), createBody(1)];
  const responses = await Promise.all(bodies.map((body) => sendRequest("/v1/threads", body)));
  expect(responses.pop().status).toBe(201);
  const { 201: accepted, 503: rejected, ...others } = Object.groupBy(responses, ({ status }) => status);
  expect(others).toEqual({});
  expect(rejected[0]).toMatchObject({ retryAfter: "1", body: { code: "overloaded" } });
  for (const { body } of accepted) {
    expect((await sendRequest(`/v1/threads/${body.id}?wait=50`)).body.values).toEqual({ rows: rowCount });
  }

  // An MCP call uses its body for as long as its response streams.
  const params = { name: "refund", arguments: { rows: Array(300_000).fill({}) } };
  const call = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params });
  const controller = new AbortController();
  const headers = {
    authorization: "Bearer bot",
    "content-type": "application/json",
    accept: "application/json, text/event-stream",
  };
  const options = { method: "POST", headers, body: call, signal: controller.signal };
  const calls = await Promise.all(Array.from({ length: 12 }, () => fetch(`${output.stdout.trim()}/mcp`, options)));
  expect(new Set(calls.map(({ status }) => status))).toEqual(new Set([200, 503]));
  controller.abort();
  await expect.poll(async () => (await sendRequest("/v1/threads", largeBody)).status, { timeout: 20_000 }).toBe(201);
});
