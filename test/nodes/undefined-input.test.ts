// An `undefined` that reaches a gated call by a route on which JSON could drop it first.
import { Annotation, interrupt, START, StateGraph } from "@langchain/langgraph";
import { gated } from "countersign";
import { createClient } from "countersign/client";
import { afterAll, beforeAll, expect, test } from "vitest";
import { z } from "zod";
import { createRecordingAction, createSingleCallGraph, startService } from "../support/service.js";

const filter = z.record(z.string(), z.unknown());
const remove = createRecordingAction({
  name: "remove",
  schema: z.object({ where: filter, note: z.string().optional() }),
});
const blankToUndefined = z.string().transform((text) => text || undefined);
const search = createRecordingAction({
  name: "search",
  schema: z.object({ where: z.record(z.string(), blankToUndefined) }),
});
const purge = createRecordingAction({ name: "purge", schema: z.record(z.string(), z.unknown()) });
const notify = createRecordingAction({
  name: "notify",
  schema: z.object({ customer: z.string() }),
  resolve: ({ customer }) => ({ customer: { id: customer, phone: undefined } }),
});
const askThenRemove = new StateGraph(Annotation.Root({ args: Annotation }))
  .addNode({ ask: () => ({ args: interrupt("Which rows?") }), remove: gated(remove, { args: ({ args }) => args }) })
  .addEdge(START, "ask")
  .addEdge("ask", "remove")
  .compile();

const args = { where: { customer_id: undefined, status: "draft" } };
const expectRefusal = async (id, path = "where.customer_id") =>
  expect(await server.service.wait(id)).toMatchObject({
    status: "failed",
    requests: [],
    error: { message: expect.stringContaining(`args.${path} is undefined`) },
  });

let server;
let client;
beforeAll(async () => {
  const graphs = {
    remove: createSingleCallGraph(remove),
    search: createSingleCallGraph(search),
    purge: createSingleCallGraph(purge),
    notify: createSingleCallGraph(notify),
    askThenRemove,
  };
  server = await startService({ keep: true, graphs });
  client = createClient({ url: (await server.service.listen({ port: 0 })).url, key: "bot" });
});
afterAll(() => server.service.close());

test("a thread's stored input keeps it for a retry", async () => {
  const { id } = await server.run("remove", { args });
  await expectRefusal(id);
  await client.threads.retry(id);
  await expectRefusal(id);
});

test("the client's input keeps it, in each turn", async () => {
  const { id } = await client.threads.start({ graph: "remove", input: { args } });
  await expectRefusal(id);
  await client.threads.input(id, { input: { args } });
  await expectRefusal(id);
});

test("the client's answer to an interrupt keeps it", async () => {
  const { id, interrupts } = await server.run("askThenRemove", {});
  await client.threads.resume(id, { interruptId: interrupts[0].id, value: args });
  await expectRefusal(id);
});

test("an optional argument in the client's input is omitted", async () => {
  const input = { end: undefined, args: { where: { id: 1 }, note: undefined } };
  const { id } = await client.threads.start({ graph: "remove", input });
  expect((await server.service.wait(id)).requests[0].args).toStrictEqual({ where: { id: 1 } });
});

test("a path that does not name an omitted property changes nothing", async () => {
  const undefinedPaths = [
    ["__proto__", "polluted"],
    ["args", "where"],
    ["args", "missing", "id"],
    ["args", "__proto__"],
  ];
  const body = { graph: "remove", input: { args: { where: { id: 1 } } }, undefinedPaths };
  const { id } = (await server.post("bot", "/v1/threads", body)).body;
  expect((await server.service.wait(id)).requests[0].args).toStrictEqual({ where: { id: 1 } });
  expect("polluted" in {}).toBe(false);
});

test("one that the schema's transform returns is refused", async () => {
  await expectRefusal((await server.run("search", { args: { where: { customer_id: "", status: "draft" } } })).id);
});

test("an undefined entry is refused where the arguments themselves are a map", async () => {
  await expectRefusal((await server.run("purge", { args: { table: "orders", ...args.where } })).id, "customer_id");
});

test("one in a record that resolve puts in place of an id is omitted", async () => {
  const { request } = await server.run("notify", { args: { customer: "c1" } });
  expect(request.args).toStrictEqual({ customer: { id: "c1" } });
});
