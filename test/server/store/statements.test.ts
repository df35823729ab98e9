// The statements that common operations send. Background jobs are not counted.

import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { gated } from "countersign";
import { expect, test, vi } from "vitest";
import { z } from "zod";
import { hashKeySecret } from "../../../server/auth/built-in.js";
import { findKeysByHash, findKeysByName } from "../../../server/store/keys.js";
import { createRecordingAction, createSingleCallGraph, startService } from "../../support/service.js";

/** Returns a function that counts the later statements that match a pattern. */
function recordStatements({ parts }) {
  const { mock } = vi.spyOn(parts.db, "query");
  return (pattern) => mock.calls.filter(([sql]) => pattern.test(sql)).length;
}

test("concurrent key lookups share one statement, and each receives only its own keys", async () => {
  const { service } = await startService({
    identity: undefined,
    graphs: { call: createSingleCallGraph(createRecordingAction()) },
  });
  const { db, accounts } = service.parts;
  const createKey = (name, tenant?) => accounts.createKey({ channel: "cli" }, { name, tenant, roles: ["agent"] });
  const [first, second, third] = [await createKey("a"), await createKey("a", "acme"), await createKey("b", "acme")];
  const countStatements = recordStatements(service);
  const found = await Promise.all([
    findKeysByHash(db, hashKeySecret(first.secret)),
    findKeysByHash(db, hashKeySecret("unknown")),
    findKeysByName(db, "a", "acme"),
    findKeysByName(db, "b", ""),
    findKeysByName(db, "b"),
    findKeysByName(db, "a\0", ""),
  ]);
  expect(found.map((keys) => keys.map(({ id }) => id))).toEqual([[first.id], [], [second.id], [], [third.id], []]);
  expect(countStatements(/api_keys/)).toBe(1);
});

test("a call with context reads no secrets if its thread has none", async () => {
  const node = gated(createRecordingAction(), {
    args: () => ({ cents: 5 }),
    context: () => ({ records: [{ title: "Order", value: 1 }] }),
  });
  const graph = new StateGraph(Annotation.Root({ text: Annotation })).addNode("call", node).addEdge(START, "call");
  const { service, run, approve } = await startService({ graphs: { call: graph.compile() } });
  const countStatements = recordStatements(service);
  const { request } = await run("call", { text: "" });
  expect((await approve(request)).body.context).toEqual({ records: [{ title: "Order", value: 1 }] });
  expect(countStatements(/"sensitive"/)).toBe(0);
});

test("a stored secret is redacted in later calls after its action stops declaring it", async () => {
  const PIN = "7391-QX";
  function createGraphs(sensitive) {
    const pay = createRecordingAction({ schema: z.object({ pin: z.string() }), sensitive });
    const lookup = createRecordingAction({ name: "lookup" });
    const graph = new StateGraph(Annotation.Root({ pin: Annotation }))
      .addNode("pay", gated(pay, { args: ({ pin }) => ({ pin }) }))
      .addNode("lookup", gated(lookup, { args: ({ pin }) => ({ cents: 1, query: pin }) }))
      .addEdge(START, "pay")
      .addEdge("pay", "lookup");
    return { main: graph.compile() };
  }
  const first = await startService({ graphs: createGraphs(["pin"]) });
  const { id, request } = await first.run("main", { pin: PIN });
  await first.approve(request);
  await first.service.wait(id);
  const second = await startService({ graphs: createGraphs([]), stored: first.stored });
  const { body } = await second.get("audit", `/v1/threads/${id}`);
  expect(body.requests).toMatchObject([{ action: "lookup", hidden: ["query"] }]);
  expect(JSON.stringify(body)).not.toContain(PIN);
});

test("a proposed read takes two writes, which include its admission", async () => {
  const lookup = createRecordingAction({ name: "lookup", tier: "read" });
  const { service, post } = await startService({ actions: [lookup] });
  const countStatements = recordStatements(service);
  const { body } = await post("bot", "/v1/requests", { action: "lookup", args: { cents: 1 } });
  expect(body).toMatchObject({ outcome: "succeeded", result: { id: "effect-1" } });
  expect(countStatements(/\.write\(/)).toBe(2);
});

test("an idle long poll does not read its request again", async () => {
  const { service, post, get } = await startService({ actions: [createRecordingAction()] });
  const { body } = await post("bot", "/v1/requests", { action: "refund", args: { cents: 1 } });
  const countStatements = recordStatements(service);
  expect((await get("bot", `/v1/requests/${body.id}?wait=2`)).body.status).toBe("pending");
  expect(countStatements(/read_request/)).toBe(2);
});
