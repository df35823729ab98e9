import { tool } from "@langchain/core/tools";
import { Annotation, MemorySaver, START, StateGraph, StateSchema } from "@langchain/langgraph";
import { gated, gatedTools } from "countersign";
import { createAgent } from "langchain";
import { afterAll, beforeAll, expect, test } from "vitest";
import { z } from "zod";
import { createScriptedModel, createUserInput } from "../../../support/model.js";
import { createRecordingAction, createSingleCallGraph, startService } from "../../../support/service.js";

const SECRET = "credential-7f3a";
const observed = [];
const observe = (_, config) => {
  const { configurable, context, metadata, tags, recursionLimit } = config;
  observed.push({ token: configurable.token, context, trace: metadata.trace, tags, recursionLimit });
  if (configurable.mustFail) throw new Error("The node failed.");
  if (configurable.mustHang) return new Promise(() => {});
  return {};
};
const pay = createRecordingAction({ execute: (_, { context }) => void observed.push({ actionContext: context }) });
const desk = new StateGraph(Annotation.Root({ cents: Annotation }))
  .addNode("before", observe)
  .addNode("pay", gated(pay, { args: ({ cents }) => ({ cents }) }))
  .addNode("after", observe)
  .addEdge(START, "before")
  .addEdge("before", "pay")
  .addEdge("pay", "after")
  .compile();
const createTypedGraph = (schema) =>
  new StateGraph(schema)
    .addNode("a", () => ({}))
    .addEdge(START, "a")
    .compile();

const sentTokens = [];
const createSender = ({ configurable }) => {
  const send = tool(async () => String(sentTokens.push(configurable.token)), { name: "send", schema: z.object({}) });
  return createAgent({ model: createScriptedModel([[{ name: "send", args: {} }]]), tools: gatedTools([send]) });
};
const builtActions = [];
const createPayer = async () => {
  builtActions.push(createRecordingAction({ name: "built" }));
  return createSingleCallGraph(builtActions.at(-1));
};
const graphs = {
  desk,
  zod: createTypedGraph(z.object({ cents: z.number() })),
  schema: createTypedGraph(new StateSchema({ cents: z.number() })),
  sender: createSender,
  payer: createPayer,
  bound: ({ configurable }) =>
    createSingleCallGraph(createRecordingAction({ name: "bound", description: configurable.token })),
  ungated: ({ configurable }) =>
    createAgent({
      model: createScriptedModel(["done"]),
      tools: configurable.token ? [tool(async () => "", { name: "wire", schema: z.object({}) })] : [],
    }),
};

let kit;
let as;
beforeAll(async () => {
  kit = await startService({ keep: true, graphs, context: () => ({ role: "hook", isAdmin: undefined }) });
  as = kit.people.bot;
});
afterAll(() => kit.service.close());

const credentials = { configurable: { token: SECRET }, context: { key: SECRET, role: "caller", isAdmin: true } };
const expectedContext = { key: SECRET, role: "hook", isAdmin: undefined };

async function isStored(threadId) {
  const tables = ["checkpoints", "checkpoint_blobs", "checkpoint_writes", "requests"];
  const queries = [...tables.map((name) => `${name} t where thread_id = $1`), "threads t where id = $1"];
  const sql = queries.map((query) => `select t::text from {schema}.${query}`).join(" union all ");
  const text = JSON.stringify(await kit.service.parts.db.query(sql, [threadId]));
  return text.includes(SECRET) || text.includes(Buffer.from(SECRET).toString("hex"));
}

test("the config holds for the whole turn on another replica, is never served, and is then deleted", async () => {
  const first = await startService({ graphs: { desk }, stored: kit.stored, context: () => expectedContext });
  const config = { ...credentials, metadata: { trace: { id: 1 } }, tags: ["vip"], recursionLimit: 7 };
  const { id } = (await first.post("bot", "/v1/threads", { graph: "desk", input: { cents: 1 }, ...config })).body;
  const { requests } = await first.service.wait(id);
  await first.service.close();
  const paths = ["", "/state?subgraphs=true", "/history", "/events"].map((path) => `/v1/threads/${id}${path}`);
  for (const path of [...paths, "/v1/threads", `/v1/requests/${requests[0].id}`]) {
    const { status, body } = await kit.get("bot", path);
    expect([status, JSON.stringify(body).includes(SECRET)], path).toEqual([200, false]);
  }
  expect(await isStored(id)).toBe(true);

  await kit.approve(requests[0]);
  expect((await kit.service.wait(id)).status).toBe("done");
  expect(observed.slice(-2)).toEqual([
    { actionContext: expectedContext },
    {
      token: SECRET,
      context: expectedContext,
      trace: { id: 1 },
      tags: expect.arrayContaining(["vip"]),
      recursionLimit: 7,
    },
  ]);
  expect(await isStored(id)).toBe(false);

  await kit.run("desk", { cents: 2 }, { threadId: id, metadata: { trace: "second" } });
  expect(observed.at(-1)).toMatchObject({ token: undefined, trace: "second", recursionLimit: 25 });
});

test("no stream mode serves credentials", async () => {
  const streamMode = ["values", "updates", "messages", "tasks", "checkpoints", "debug"];
  const stream = kit.service.stream("desk", { cents: 1 }, { as, ...credentials, streamMode, subgraphs: true });
  const chunks = await Array.fromAsync(stream);
  expect(chunks.map(([, mode]) => mode)).toEqual(expect.arrayContaining(["checkpoints", "debug"]));
  expect(JSON.stringify(chunks)).not.toContain(SECRET);
});

test("cancelling deletes credentials, and a fork does not inherit them", async () => {
  const { id } = await kit.run("desk", { cents: 1 }, credentials);
  const fork = (await kit.post("bot", `/v1/threads/${id}/fork`)).body;
  await kit.post("bot", `/v1/threads/${id}/cancel`);
  expect([await isStored(id), await isStored(fork.id)]).toEqual([false, false]);
});

test("a failure deletes credentials, so a retry must pass them again", async () => {
  const { id, status } = await kit.run("desk", { cents: 1 }, { configurable: { token: SECRET, mustFail: true } });
  expect([status, await isStored(id)]).toEqual(["failed", false]);
  expect((await kit.post("bot", `/v1/threads/${id}/retry`)).body.code).toBe("config_required");
  await kit.post("bot", `/v1/threads/${id}/retry`, { configurable: { token: "new" } });
  expect((await kit.service.wait(id)).status).toBe("waiting");
  expect(observed.at(-1).token).toBe("new");
});

test.for(["thread_id", "checkpoint_id", "__pregel_checkpointer", "__countersign_inside", "langgraph_auth_user"])(
  "the reserved key %s is refused by name",
  async (key) => {
    const body = { graph: "desk", input: { cents: 1 }, configurable: { [key]: "x" } };
    const expected = { status: 400, detail: expect.stringContaining(key) };
    expect((await kit.post("bot", "/v1/threads", body)).body).toMatchObject(expected);
    await expect(kit.run("desk", body.input, { configurable: body.configurable })).rejects.toMatchObject(expected);
  },
);

test("a value that is not JSON is refused by name", async () => {
  await expect(kit.run("desk", {}, { context: { client: new Map() } })).rejects.toThrow(/context.client is a Map/);
});

test("callbacks hold through the pause, and a signal that aborts during the pause has no effect", async () => {
  const names = [];
  const callbacks = [{ awaitHandlers: true, handleChainStart: (...args) => void names.push(args[7]) }];
  const controller = new AbortController();
  const options = { callbacks, signal: controller.signal, runName: "checkout" };
  const { id, request } = await kit.run("desk", { cents: 1 }, options);
  controller.abort();
  await kit.approve(request);
  expect((await kit.service.wait(id)).status).toBe("done");
  await expect.poll(() => names).toEqual(expect.arrayContaining(["checkout", "before", "after"]));
});

test("a signal aborts the run, and the thread then takes new input", async () => {
  const controller = new AbortController();
  const options = { threadId: "aborted", signal: controller.signal, configurable: { mustHang: true, token: "hang" } };
  const turn = kit.run("desk", { cents: 1 }, options);
  await expect.poll(() => observed.at(-1)?.token).toBe("hang");
  controller.abort();
  await expect(turn).rejects.toMatchObject({ name: "AbortError" });
  expect((await kit.service.wait("aborted")).error.code).toBe("aborted");
  expect((await kit.run("desk", { cents: 1 }, { threadId: "aborted" })).status).toBe("waiting");
});

test.for(["zod", "schema"])("input that fails the state schema (%s) gets 400 with the field", async (graph) => {
  const expected = { status: 400, body: { detail: expect.stringContaining("cents") } };
  expect(await kit.post("bot", "/v1/threads", { graph, id: graph, input: { cents: "1" } })).toMatchObject(expected);
  expect((await kit.get("bot", `/v1/threads/${graph}`)).status).toBe(404);
  const { id } = await kit.run(graph, { cents: 1 });
  expect(await kit.post("bot", `/v1/threads/${id}/input`, { input: { cents: "1" } })).toMatchObject(expected);
});

test("a factory builds each run's graph from the turn's config", async () => {
  const threads = [];
  for (const token of ["a", "b"])
    threads.push(await kit.run("sender", createUserInput("Send"), { configurable: { token } }));
  expect(sentTokens).toEqual([]);
  for (const { id, request } of threads.toReversed()) {
    await kit.approve(request);
    expect((await kit.service.wait(id)).status).toBe("done");
  }
  expect(sentTokens).toEqual(["b", "a"]);
});

test("a factory may define actions only if it does not read its config", async () => {
  const { id, request } = await kit.run("payer", { args: { cents: 1 } });
  await kit.approve(request);
  await kit.service.wait(id);
  expect(builtActions.flatMap(({ effects }) => effects)).toEqual([{ cents: 1 }]);
  expect((await kit.run("bound", { args: { cents: 1 } })).error).toMatchObject({
    code: "unknown_action",
    message: expect.stringContaining("factory"),
  });
});

test("each graph that a factory builds is checked", async () => {
  const { error } = await kit.run("ungated", createUserInput("Hello"), { configurable: { token: "a" } });
  expect(error.code).toBe("ungated_tool");
});

test.for([
  [() => ({}), /factory of the graph a failed/],
  [Object.assign(createSingleCallGraph(pay), { checkpointer: new MemorySaver() }), /graph a has its own checkpointer/],
])("start-up refuses an unusable graph by name", async ([a, message]) => {
  await expect(startService({ graphs: { a }, stored: kit.stored })).rejects.toThrow(message);
});
