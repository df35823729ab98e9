import { readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { createClient } from "countersign/client";
import { Hono } from "hono";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { root } from "../../support/database.js";
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";
import { serveFetch } from "./support.js";

const refund = createRecordingAction({
  schema: z.object({ cents: z.int(), split: z.tuple([z.int(), z.int()]).optional() }),
});
let [harness, server] = [];
beforeAll(async () => {
  harness = await startService({ keep: true, actions: [refund], graphs: { desk: createSingleCallGraph(refund) } });
  server = await serveFetch(new Hono().route("/gate", harness.service.app).fetch);
});
afterAll(() => Promise.all([harness.service.close(), server.close()]));

const client = (key = "bot", overrides = {}) =>
  createClient({ url: ` ${server.url}/gate/\n`, key: `${key}\n`, ...overrides });

/** A `fetch` whose first `count` responses are lost after the service has processed the request. */
function createLossyFetch(count) {
  const sent = [];
  async function lossy(url, init) {
    const response = await fetch(url, init);
    if (sent.push(url) > count) return response;
    await response.text();
    if (sent.length % 2) throw new TypeError("fetch failed");
    return new Response("Bad gateway", { status: 502 });
  }
  return Object.assign(lossy, { sent });
}

test("a proposal, a start and a decision whose responses are lost each happen once", async () => {
  const proposal = { action: "refund", args: { cents: 1 }, subject: "lost" };
  const { id, version, digest } = await client("bot", { fetch: createLossyFetch(2) }).propose(proposal);
  await client("ana", { fetch: createLossyFetch(2) }).requests.decide(id, { decision: "approve", version, digest });
  expect(await client().requests.wait(id)).toMatchObject({ ended: true, outcome: "succeeded" });
  const start = { graph: "desk", input: { args: { cents: 2 } }, subject: "lost" };
  await client("bot", { fetch: createLossyFetch(2) }).threads.start(start);
  expect((await client().threads.list({ subject: "lost" })).items).toHaveLength(2);
  expect(refund.effects).toEqual([{ cents: 1 }]);
});

test("a non-idempotent request is not retried, and the error says so", async () => {
  const { id } = await client().propose({ action: "refund", args: { cents: 3 } });
  const fetch = createLossyFetch(1);
  const edit = client("ana", { fetch }).requests.edit(id, { version: 1, args: { cents: 4 } });
  await expect(edit).rejects.toMatchObject({
    code: "unreachable",
    remedy: expect.stringMatching(/may have been processed/),
  });
  expect([fetch.sent.length, (await client("ana").requests.versions(id)).length]).toEqual([1, 2]);
});

test("a proposal that exhausts its retries reports its idempotency key", async () => {
  const proposal = { action: "refund", args: { cents: 5 }, subject: "given up" };
  const { extra } = await client("bot", { fetch: createLossyFetch(1), retryFor: 0 })
    .propose(proposal)
    .catch((error) => error);
  await client().propose(proposal, extra);
  expect((await client().requests.list({ subject: "given up" })).items).toHaveLength(1);
});

test("a call continues past `retryFor` while it is in progress, and in an outage once it is stored", async () => {
  const working = { code: "in_progress", detail: "", remedy: "", retryAfter: 0.02 };
  const answers = [
    ...Array.from({ length: 6 }, () => Response.json(working, { status: 409 })),
    Response.json({ id: "7" }),
    new Response("Bad gateway", { status: 502 }),
    Response.json({ ended: true }),
  ];
  const shortRetryClient = client("bot", { retryFor: 0.08, fetch: async () => answers.shift() });
  expect(await shortRetryClient.call({ action: "refund", args: {} })).toEqual({ ended: true });
});

test("a wait returns the current state at its timeout, and can be aborted", async () => {
  const answer = await client().call({ action: "refund", args: { cents: 6 } }, { seconds: 0.1 });
  expect(answer).toMatchObject({ ended: false, status: "pending" });
  const aborted = client().requests.wait(answer.requestId, { signal: AbortSignal.timeout(50) });
  await expect(aborted).rejects.toMatchObject({ name: "TimeoutError" });
  await client().requests.cancel(answer.requestId, { reason: "Not needed." });
  expect(await client().requests.wait(answer.requestId)).toMatchObject({ status: "cancelled", reason: "Not needed." });
});

test("a stream yields each step once, across a broken connection", async () => {
  const { id } = await client().threads.start({ graph: "desk", input: { args: { cents: 7 } } });
  const steps = [];
  for await (const { event, data } of client().threads.stream(id)) {
    if (event === "checkpoint") steps.push(data.step);
    if (event !== "thread" || data.status !== "waiting") continue;
    await server.close();
    await harness.approve(data.requests[0]);
    server = await serveFetch(new Hono().route("/gate", harness.service.app).fetch, server.port);
  }
  const { items } = await client().threads.history(id);
  expect(steps).toEqual(items.map(({ step }) => step).reverse());
  expect((await client().threads.wait(id)).values.end.outcome).toBe("succeeded");
});

test("a tool call that its graph replays is the same request, and the same id in another task is not", async () => {
  const [tool] = await client().tools({ seconds: 0 });
  const invoke = async (task) => {
    const call = { type: "tool_call", name: "refund", id: "call-0", args: { cents: 8, split: [3, 5] } };
    return (await tool.invoke(call, { configurable: { checkpoint_ns: task } })).artifact.requestId;
  };
  const first = await invoke("tools:a");
  expect([(await invoke("tools:a")) === first, (await invoke("tools:b")) === first]).toEqual([true, false]);
});

test("errors name their cause", async () => {
  const other = await serveFetch(() => new Response("<html>"));
  onTestFinished(other.close);
  const propose = (args) => client().propose({ action: "refund", args });
  await expect(client("nobody").actions()).rejects.toMatchObject({ code: "unauthenticated", status: 401 });
  await expect(propose({ cents: "ten" })).rejects.toMatchObject({ code: "invalid_arguments" });
  await expect(propose({ cents: 1, fee: Number.NaN })).rejects.toThrow('"fee" is not plain JSON');
  await expect(client().threads.stream("none").next()).rejects.toMatchObject({ code: "not_found" });
  await expect(createClient({ url: other.url }).me()).rejects.toMatchObject({ code: "unexpected_answer" });
  expect(() => createClient({ url: "localhost:4000" })).toThrow("must be an http(s) URL");
});

test("it loads no server code", () => {
  const loaded = new Set([join(root, "server/client/index.ts")]);
  for (const file of loaded) {
    if (!file.endsWith(".ts")) continue;
    for (const [, name] of readFileSync(file, "utf8").matchAll(/^(?:import|export) (?!type )[^;]*?from "(.+)";/gm)) {
      loaded.add(name.startsWith(".") ? join(dirname(file), name.replace(/js$/, "ts")) : name);
    }
  }
  expect(
    [...loaded].map((file) => (file.endsWith(".ts") ? relative(root, file).replaceAll("\\", "/") : file)).sort(),
  ).toEqual([
    "eventsource-parser/stream",
    "nodes/common/backoff.ts",
    "nodes/common/errors.ts",
    "nodes/common/thrown.ts",
    "nodes/common/undefined-paths.ts",
    ...["connection", "index", "protocol", "streams", "tools"].map((name) => `server/client/${name}.ts`),
  ]);
});
