import { Annotation, interrupt, START, StateGraph } from "@langchain/langgraph";
import { expect, test } from "vitest";
import { z } from "zod";
import { createRecordingAction, createSingleCallGraph, startService } from "../../../support/service.js";

const State = Annotation.Root({ count: Annotation });
const createGraph = (node, options = {}) =>
  new StateGraph(State).addNode("work", node).addEdge(START, "work").compile(options);
const increment = ({ count }) => ({ count: count + 1 });
const graphs = {
  plain: createGraph(increment),
  asking: createGraph(() => ({ count: interrupt("How many?") })),
  persistent: createGraph(createGraph(createGraph(increment), { checkpointer: true })),
  call: createSingleCallGraph(createRecordingAction()),
  vault: createSingleCallGraph(
    createRecordingAction({
      name: "vault",
      schema: z.object({ cents: z.int(), card: z.string() }),
      sensitive: ["card"],
    }),
  ),
};

async function listPages(get, userId, query) {
  const pages = [];
  for (let cursor = ""; cursor !== null;) {
    const { body } = await get(userId, `/v1/threads?${query}&cursor=${encodeURIComponent(cursor)}`);
    pages.push(body.items.map(({ id }) => id));
    ({ cursor } = body);
  }
  return pages;
}

test("the list has each started, assigned or inspectable thread once, at any page size", async () => {
  const mayInspect = async (user, { subject }) => user.id === "rita" && subject === "open";
  const { run, get, people } = await startService({ graphs, mayInspect });
  for (const index of [1, 2]) {
    await run("plain", { count: 0 }, { threadId: `own-${index}`, as: people.rita, subject: "open" });
    await run("plain", { count: 0 }, { threadId: `hidden-${index}` });
    await run("asking", {}, { threadId: `inspectable-${index}`, subject: "open" });
    await run("call", { args: { cents: 1 } }, { threadId: `assigned-${index}`, subject: "open" });
  }
  await run("asking", {}, { threadId: "foreign", as: people.stranger, subject: "open" });
  const expected = [2, 1].flatMap((index) => ["assigned", "inspectable", "own"].map((kind) => `${kind}-${index}`));
  for (const limit of [1, 2, 5, 50]) expect((await listPages(get, "rita", `limit=${limit}`)).flat()).toEqual(expected);
  const listIds = async (userId, query) => (await listPages(get, userId, query)).flat();
  expect(await listIds("rita", "graph=asking&q=ABLE-1&starter=bot&from=2020-01-01")).toEqual(["inspectable-1"]);
  expect(await listIds("rita", "to=2020-01-01")).toEqual([]);
  expect(await listIds("rita", "q=%25")).toEqual([]);
  for (const userId of ["rita", "bot"]) {
    expect(await listIds(userId, "answerable=true&limit=1")).toEqual(["inspectable-2", "inspectable-1"]);
  }
  for (const userId of ["ana", "admin", "otherBot"]) expect(await listIds(userId, "answerable=true")).toEqual([]);
  expect((await get("rita", "/v1/threads?cursor=nonsense")).status).toBe(400);
});

test("a user's own threads are on the first page, however many newer threads must be scanned", async () => {
  const mayInspect = (_user, { id }) => id === "inspectable";
  const { run, get, people, service } = await startService({ graphs, mayInspect });
  await run("plain", { count: 0 }, { threadId: "own", as: people.rita });
  await run("plain", { count: 0 }, { threadId: "inspectable" });
  await service.parts.db.query(
    `insert into {schema}.threads (id, tenant, graph, starter, status, needs, state, created_at)
     select 'copy-' || n, tenant, graph, starter, status, needs, state, created_at + n * interval '1 ms'
     from {schema}.threads, generate_series(1, 1500) n where id = 'inspectable'`,
  );
  expect(await listPages(get, "rita", "limit=50")).toEqual([["own"], ["inspectable"]]);
});

test("steps lead into nested subgraphs, including one with its own checkpointer, and hold no state", async () => {
  const { run, get } = await startService({ graphs });
  const { id } = await run("persistent", { count: 987_654 });
  const { subgraphs } = (await get("admin", `/v1/threads/${id}/graph`)).body;
  expect(subgraphs.map(({ path }) => path)).toEqual([["work"], ["work", "work"]]);
  let checkpointNs = "";
  for (const hasSubgraph of [true, true, false]) {
    const { body } = await get("admin", `/v1/threads/${id}/steps?${new URLSearchParams({ checkpointNs })}`);
    expect(body.items.map(({ tasks }) => tasks.map(({ name }) => name))).toEqual([[], ["work"], ["__start__"]]);
    expect(JSON.stringify(body)).not.toMatch(/\b98765\d\b/);
    ({ checkpointNs } = body.items[1].tasks[0]);
    expect(checkpointNs !== undefined).toBe(hasSubgraph);
  }
  expect((await get("ana", `/v1/threads/${id}/steps`)).status).toBe(404);
  expect((await get("admin", `/v1/threads/${id}/steps?checkpointNs=missing`)).body.items).toEqual([]);
});

test("a fork's state is edited only by a user who may read all of it", async () => {
  const mayInspect = (_user, { subject }) => subject === "open";
  const { run, get, post } = await startService({ graphs, mayInspect });
  const values = { args: { cents: 2 } };
  const fork = ({ id }, body = { values }) => post("admin", `/v1/threads/${id}/fork`, body);
  expect((await fork(await run("call", { args: { cents: 1 } }))).status).toBe(403);
  const sensitive = await run("vault", { args: { cents: 1, card: "4242424242424242" } }, { subject: "open" });
  expect((await fork(sensitive)).body.detail).toMatch(/sensitive values/);

  const source = await run("call", { args: { cents: 1 } }, { subject: "open" });
  expect((await fork(source, { values, asNode: "missing" })).status).toBe(400);
  const { id } = (await fork(source)).body;
  expect((await get("bot", `/v1/threads/${id}?wait=10`)).body.requests).toMatchObject([
    { ...values, status: "pending" },
  ]);
  expect((await get("bot", `/v1/threads/${source.id}`)).body.requests).toMatchObject([{ args: { cents: 1 } }]);
  expect((await get("bot", "/v1/threads")).body.items).toHaveLength(4);
});
