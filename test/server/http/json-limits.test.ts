import { join } from "node:path";
import * as fc from "fast-check";
import { expect, test } from "vitest";
import { checkJsonLimits, MAX_JSON_VALUES } from "../../../server/http/json-limits.js";
import { getTsxArguments, startProgram } from "../../support/cli.js";
import { createTestDatabase, root } from "../../support/database.js";

const createRows = (count) => `[${"{},".repeat(count - 1)}{}]`;
const countValues = (value) =>
  (value && typeof value === "object" ? Object.values(value) : []).reduce((sum, child) => sum + countValues(child), 1);

test("the limit is exact, whatever the strings and whitespace contain", async () => {
  const text = fc.string({ unit: fc.constantFrom(...'"\\,[]{}: é') });
  const sample = fc.tuple(fc.jsonValue(), fc.dictionary(text, text));
  await fc.assert(
    fc.property(sample, (value) => {
      const createBody = (total) =>
        Buffer.from(`[${"0,".repeat(total - 1 - countValues(value))}${JSON.stringify(value, null, 1)}]`);
      checkJsonLimits(createBody(MAX_JSON_VALUES));
      expect(() => checkJsonLimits(createBody(MAX_JSON_VALUES + 1))).toThrow(/500000 JSON values/);
    }),
    { seed: 1, numRuns: 20 },
  );
});

test("a replica with a 256 MB heap rejects too many values on every route, and runs a body at the limit", async () => {
  const program = getTsxArguments(join(root, "test/server/http/json-limits-server.ts"));
  const { output } = startProgram(process.execPath, [
    "--max-old-space-size=256",
    ...program,
    JSON.stringify(createTestDatabase()),
  ]);
  await expect.poll(() => output.stdout || output.stderr, { timeout: 50_000 }).toMatch(/^http.*\n/);
  const headers = {
    authorization: "Bearer bot",
    "content-type": "application/json",
    accept: "application/json, text/event-stream",
  };
  const sendRequest = async (path, body) => {
    const response = await fetch(output.stdout.trim() + path, { method: body ? "POST" : "GET", headers, body });
    return { status: response.status, body: await response.json() };
  };

  const rows = createRows(2_600_000);
  for (const [path, body] of [
    ["/v1/threads", `{"graph":"count","input":{"rows":${rows}}}`],
    ["/v1/requests", `{"action":"refund","args":{"rows":${rows}}}`],
    ["/v1/threads/any/resume", `{"interruptId":"any","value":${rows}}`],
    ["/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"refund","arguments":{"rows":${rows}}}}`],
  ]) {
    expect(await sendRequest(path, body), path).toMatchObject({
      status: 413,
      body: { detail: expect.stringMatching(/JSON values/) },
    });
  }
  expect(await sendRequest("/mcp", "[".repeat(8_000_000))).toMatchObject({
    status: 400,
    body: { detail: expect.stringMatching(/levels/) },
  });

  const rowCount = MAX_JSON_VALUES - 4;
  const { body } = await sendRequest("/v1/threads", `{"graph":"count","input":{"rows":${createRows(rowCount)}}}`);
  expect((await sendRequest(`/v1/threads/${body.id}?wait=50`)).body).toMatchObject({
    status: "done",
    values: { rows: rowCount },
  });
});
