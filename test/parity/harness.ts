// Runs one program on stock LangGraph and behind the gate, and compares what the program can observe.
import { BaseMessage } from "@langchain/core/messages";
import { END, MemorySaver, MessagesAnnotation, Send, START, StateGraph } from "@langchain/langgraph";
import { ToolNode } from "@langchain/langgraph/prebuilt";
import { allow, gatedToolNode, gatedTools, toolCalls } from "countersign";
import { approvalMiddleware } from "countersign/langchain";
import { createAgent } from "langchain";
import pg from "pg";
import { afterAll, expect } from "vitest";
import { createTestDatabase, postgresUrl } from "../support/database.js";
import { createUserInput } from "../support/model.js";
import { startService } from "../support/service.js";

function buildLoop({ model, stateSchema = MessagesAnnotation, store, name }, toolNode, route) {
  return new StateGraph(stateSchema)
    .addNode("model", async ({ messages }) => ({ messages: [await model.invoke(messages)] }))
    .addNode("tools", toolNode)
    .addEdge(START, "model")
    .addConditionalEdges("model", route)
    .addEdge("tools", "model")
    .compile({ store, name });
}

function sendToolCalls(state) {
  const sends = state.messages.at(-1).tool_calls.map((call) => new Send("tools", { ...state, lg_tool_call: call }));
  return sends.length ? sends : END;
}

/** For each way to gate tools, the builders of the stock and the gated agent. Both take `createAgent`'s options. */
export const INTEGRATIONS = {
  gatedTools: {
    stock: (options) => createAgent(options),
    gated: (options, settings) => createAgent({ ...options, tools: gatedTools(options.tools, settings) }),
  },
  gatedToolNode: {
    stock: (options) => buildLoop(options, new ToolNode(options.tools), sendToolCalls),
    gated: (options, settings) => buildLoop(options, gatedToolNode(options.tools, settings), toolCalls()),
  },
  approvalMiddleware: {
    stock: (options) => createAgent(options),
    gated: (options, settings) =>
      createAgent({ ...options, middleware: [...(options.middleware ?? []), approvalMiddleware(settings)] }),
  },
};

const UUID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g;

/** Copies `value` with its types, and without generated ids or undefined fields. */
export function normalize(value) {
  if (typeof value === "string") return value.replace(UUID, "<id>");
  if (Array.isArray(value)) return value.map(normalize);
  if (typeof value !== "object" || value === null) return value;
  if (ArrayBuffer.isView(value)) return `${value.constructor.name} ${Buffer.from(value).toString("base64")}`;
  if (value instanceof Map || value instanceof Set) return { [value.constructor.name]: normalize([...value]) };
  if (value instanceof Date || value instanceof URL || value instanceof Error)
    return `${value.constructor.name} ${value}`;
  const isMessage = BaseMessage.isInstance(value);
  const isCompared = ([key, field]) => field !== undefined && !(isMessage && key.startsWith("lc_"));
  const fields = Object.entries(value).filter(isCompared);
  return {
    class: value.constructor?.name,
    ...Object.fromEntries(fields.map(([key, field]) => [key, normalize(field)])),
  };
}

/** The model inputs and tool arguments of one run. The rebuilt program of a restarted service adds to them. */
function createRecorder() {
  const [models, effects] = [[], []];
  return {
    observeModel(model) {
      models.push(model);
      return model;
    },
    recordEffect: (effect) => void effects.push(normalize(effect)),
    read: () => ({ modelInputs: normalize(models.flatMap(({ asked }) => asked)), effects: [...effects] }),
    clear() {
      for (const records of [effects, ...models.map(({ asked }) => asked)]) records.length = 0;
    },
  };
}

const STREAM_MODES = ["values", "updates", "messages", "custom", "tools"];

/** Keeps a message chunk's node. Its other metadata describes checkpoints. */
const normalizeChunks = (chunks) =>
  normalize(chunks.map(([mode, data]) => [mode, mode === "messages" ? [data[0], data[1].langgraph_node] : data]));

export async function runStock(program, buildAgent, { stream = false } = {}) {
  const recorder = createRecorder();
  const { graph, input = createUserInput("Go") } = await program({ ...recorder, buildAgent, isGated: false });
  graph.checkpointer = new MemorySaver();
  const config = { configurable: { thread_id: "thread" }, streamMode: stream ? STREAM_MODES : ["values"] };
  const chunks = await Array.fromAsync(await graph.stream(input, config));
  const state = normalize(chunks.findLast(([mode]) => mode === "values")[1]);
  return { ...recorder.read(), ...(stream ? { chunks: normalizeChunks(chunks) } : { state }) };
}

// A file's services share their connections, because a new Postgres backend must compile every SQL function again.
const pool = postgresUrl && new pg.Pool({ connectionString: postgresUrl, max: 3 });
const database = { ...createTestDatabase(), ...(pool && { database: pool }) };
afterAll(() => pool?.end());

/** Starts a service for a new build of `program`. `restart` replaces it with another. */
export async function startProgram(program, buildAgent, serviceOptions = {}) {
  const recorder = createRecorder();
  async function start() {
    const { graph, input = createUserInput("Go"), options } = await program({ ...recorder, buildAgent, isGated: true });
    const app = await startService({ stored: database, graphs: { graph }, ...options, ...serviceOptions });
    return { ...app, input, recorder, restart: () => app.service.close().then(start) };
  }
  return start();
}

/** Approves each request in turn. `edit` holds new arguments for the first. The returned `app` is still open. */
async function approveAll(app, { restart = false, edit = undefined }) {
  let thread = await app.run("graph", app.input);
  const requests = [];
  while (thread.status === "waiting") {
    let [request] = thread.requests;
    expect(request).toMatchObject({ status: "pending" });
    if (restart) app = await app.restart();
    if (edit && !requests.length)
      request = await app.service.edit(request.id, { version: 1, args: edit }, { as: app.people.ana });
    requests.push(request);
    await app.approve(request);
    thread = await app.service.wait(thread.id);
  }
  expect(thread.error ?? thread.status).toBe("done");
  return { app, requests, observed: { ...app.recorder.read(), state: normalize(thread.values) } };
}

export async function runApproved(program, buildAgent, options = {}) {
  const { app, requests, observed } = await approveAll(await startProgram(program, buildAgent), options);
  await app.service.close();
  return { requests, observed };
}

async function streamProgram({ service, people, input, recorder }) {
  recorder.clear();
  const chunks = await Array.fromAsync(
    await service.stream("graph", input, { as: people.bot, streamMode: STREAM_MODES }),
  );
  return { ...recorder.read(), chunks: normalizeChunks(chunks) };
}

/** `program` returns `{ graph, input?, options? }`, and builds its agents with the `buildAgent` that it receives. */
export async function expectParity(
  program,
  { stock, gated },
  { requestCount = 1, restart = true, stream = true } = {},
) {
  let isAllowed = false;
  const policy = () => (isAllowed ? allow() : undefined);
  const { app, requests, observed } = await approveAll(await startProgram(program, gated, { policy }), { restart });
  expect(observed).toEqual(await runStock(program, stock));
  expect(requests).toHaveLength(requestCount);
  // A stream ends at a review, so the same service then allows every call.
  isAllowed = true;
  if (stream) expect(await streamProgram(app)).toEqual(await runStock(program, stock, { stream }));
  await app.service.close();
}
