// Each way to pause before an effect. `pause()` runs a new thread to its pause, and returns a function that
// approves it and waits for its end.
import { fork } from "node:child_process";
import { once } from "node:events";
import { tool } from "@langchain/core/tools";
import { Annotation, Command, interrupt, START, StateGraph } from "@langchain/langgraph";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { defineAction, gated, gatedTools } from "countersign";
import { approvalMiddleware } from "countersign/langchain";
import { createAgent, humanInTheLoopMiddleware } from "langchain";
import { z } from "zod";
import { createScriptedModel, createUserInput } from "../support/model.js";
import { createServiceWithParts } from "../support/parts.js";
import { createUserDirectory } from "../support/people.js";
import { openPool } from "./measure.js";

export const schema = z.object({ to: z.string(), subject: z.string(), text: z.string() });
export const ARGS = {
  to: "customer@example.com",
  subject: "Your refund",
  text: "We have refunded order 1042. ".repeat(7),
};
const State = Annotation.Root({ args: Annotation, checked: Annotation, approved: Annotation, result: Annotation });
export const { people, identity } = createUserDirectory();

export function createReceiver() {
  const effects = { count: 0, lastEffectAt: 0 };
  const send = () => {
    effects.lastEffectAt = performance.now();
    return { id: `message-${++effects.count}` };
  };
  return { effects, send };
}

function model() {
  const created = createScriptedModel([[{ name: "send", args: ARGS }]]);
  // What it keeps for tests would only fill the heap here.
  created.asked.push = () => 0;
  return created;
}

const buildThreeNodeGraph = (send) =>
  new StateGraph(State)
    .addNode("prepare", ({ args }) => ({ checked: schema.parse(args) }))
    .addNode("gate", ({ checked }) => ({ approved: interrupt(checked) }))
    .addNode("execute", ({ approved }) => ({ result: approved && send() }))
    .addEdge(START, "prepare")
    .addEdge("prepare", "gate")
    .addEdge("gate", "execute");

const stock = (build, input, resume) => async (url: string) => {
  const db = openPool(url);
  const { effects, send } = createReceiver();
  const checkpointer = new PostgresSaver(db.pool, undefined, { schema: db.schema });
  await checkpointer.setup();
  const graph = build(send, checkpointer);
  async function pause() {
    const config = { configurable: { thread_id: crypto.randomUUID() } };
    await graph.invoke(input, config);
    return () => graph.invoke(new Command({ resume }), config);
  }
  return { db, effects, pause, checkpointer, close: db.close };
};

export const createStockFlat = stock(
  (send, checkpointer) => buildThreeNodeGraph(send).compile({ checkpointer }),
  { args: ARGS },
  true,
);

export const createStockSubgraph = stock(
  (send, checkpointer) =>
    new StateGraph(State)
      .addNode("call", buildThreeNodeGraph(send).compile())
      .addEdge(START, "call")
      .compile({ checkpointer }),
  { args: ARGS },
  true,
);

export const createStockAgent = stock(
  (send, checkpointer) =>
    createAgent({
      ...{ model: model(), tools: [tool(send, { name: "send", schema })], checkpointer },
      middleware: [humanInTheLoopMiddleware({ interruptOn: { send: true } })],
    }),
  createUserInput("Tell the customer"),
  { decisions: [{ type: "approve" }] },
);

/** A service with default settings, whose graph `main` is `build(action)`. */
export async function createGatedContender(url: string, build, input: object = { args: ARGS }, options = {}) {
  const db = openPool(url);
  const { effects, send } = createReceiver();
  const main = build(defineAction({ name: "send", tier: "send", schema, execute: send }));
  const service = await createServiceWithParts({
    graphs: { main },
    database: db.pool,
    schema: db.schema,
    identity,
    log: "error",
    ...options,
  });
  const approve = ({ id, version, digest }) =>
    service.decide(id, { decision: "approve", version, digest }, { as: people.ana });
  async function pause() {
    const { id, requests } = await service.invoke("main", input, { as: people.bot });
    return async () => {
      await approve(requests[0]);
      await service.wait(id);
    };
  }
  return { db, effects, pause, service, approve, graphs: { main }, close: () => service.close().then(db.close) };
}

export const buildSingleNodeGraph = (action) =>
  new StateGraph(State)
    .addNode("call", gated(action, { args: ({ args }) => args, update: ({ result }) => ({ result }) }))
    .addEdge(START, "call")
    .compile();

export const createGatedNode = (url: string) => createGatedContender(url, buildSingleNodeGraph);

export const gatedAgent = (url: string) =>
  createGatedContender(
    url,
    (action) => createAgent({ model: model(), tools: gatedTools([action]) }),
    createUserInput("Tell the customer"),
  );

export const createMiddlewareAgent = (url: string) =>
  createGatedContender(
    url,
    (action) =>
      createAgent({
        model: model(),
        tools: [tool(action.definition.execute, { name: "send", schema })],
        middleware: [approvalMiddleware({ send: "send" })],
      }),
    createUserInput("Tell the customer"),
  );

/** The caller is another process, and authenticates with API keys. Its commands run one at a time. */
export async function createGatedOverHttp(url: string) {
  const input = { args: ARGS };
  const created = await createGatedContender(url, buildSingleNodeGraph, input, { identity: undefined });
  const { service } = created;
  const createKey = async (role) => {
    const key = { name: role, roles: [role], limits: { perMinute: 1_000_000 } };
    return (await service.parts.accounts.createKey({ channel: "cli" }, key)).secret;
  };
  const keys = { agent: await createKey("agent"), reviewer: await createKey("reviewer") };
  const settings = JSON.stringify({ url: (await service.listen({ port: 0 })).url, keys, input });
  const client = fork(new URL("http-client.ts", import.meta.url), { env: { ...process.env, BENCH_CLIENT: settings } });
  const exit = new AbortController();
  client.once("exit", (code) => exit.abort(new Error(`The HTTP client exited with code ${code}.`)));
  async function runCommand(...command) {
    client.send(command);
    return (await once(client, "message", { signal: exit.signal }))[0].result;
  }
  return {
    ...created,
    runCycles: (count, concurrency) => runCommand("runCycles", count, concurrency),
    async pause() {
      const thread = await runCommand("startThread");
      return () => runCommand("approveThread", thread);
    },
    close() {
      client.disconnect();
      return created.close();
    },
  };
}
