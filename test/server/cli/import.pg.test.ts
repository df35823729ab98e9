// The source threads are written by the stock saver and the stock middleware.
import { Command, interrupt, MessagesAnnotation, StateGraph } from "@langchain/langgraph";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { gatedTools } from "countersign";
import { createGatedDeepAgent } from "countersign/deepagents";
import { approvalMiddleware } from "countersign/langchain";
import { createDeepAgent } from "deepagents";
import { createAgent, createMiddleware, humanInTheLoopMiddleware, tool } from "langchain";
import pg from "pg";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { main } from "../../../server/cli/main.js";
import { listOperations } from "../../../server/store/operation-events.js";
import { createProject } from "../../support/cli.js";
import { createTestDatabase, generateSchemaName, postgresUrl } from "../../support/database.js";
import { createScriptedModel, createUserInput } from "../../support/model.js";
import { createServiceWithParts } from "../../support/parts.js";

const starter = { id: "bot", roles: ["agent"] };
const reviewer = { id: "ada", roles: ["reviewer"] };

async function setUp() {
  const pool = new pg.Pool({ connectionString: postgresUrl });
  onTestFinished(() => pool.end());
  const sourceSchema = generateSchemaName();
  const checkpointer = new PostgresSaver(pool, undefined, { schema: sourceSchema });
  await checkpointer.setup();

  const effects: string[] = [];
  const tools = ["lookup", "refund"].map((name) =>
    tool(() => `${name} ${effects.push(name)}`, { name, schema: z.object({}) }),
  );
  const [lookup, refund] = tools.map(({ name }) => ({ name, args: {} }));
  const model = createScriptedModel([[lookup!], [lookup!, refund!], "Refunded", "You are welcome"]);
  const createHook = (name: string) => createMiddleware({ name, afterModel: () => void effects.push(name) });
  const createStockAgent = ({ before = [], after = [], interruptMode = "batched", ...options } = {}) =>
    createAgent({
      model,
      tools,
      middleware: [...before, humanInTheLoopMiddleware({ interruptOn: { refund: true }, interruptMode }), ...after],
      checkpointer,
      ...options,
    });
  const createGatedAgent = (middleware = []) =>
    createAgent({ model, tools, middleware: [...middleware, approvalMiddleware({ lookup: "read" })] });

  const digestSource = async () => {
    const tables = ["checkpoints", "checkpoint_blobs", "checkpoint_writes"];
    const selects = tables.map((table) => `select t::text as row from ${sourceSchema}.${table} t`).join(" union all ");
    return (await pool.query(`select md5(string_agg(row, '' order by row)) from (${selects}) as rows`)).rows[0].md5;
  };

  const stored = createTestDatabase();
  /** Runs the command in this process, so that its configuration shares the test's graphs. */
  async function runImport(options: object, args: string[], files = {}) {
    vi.stubGlobal("importOptions", { ...stored, log: "silent", ...options });
    const directory = createProject({ "config.mjs": "export default globalThis.importOptions;", ...files });
    const [stdout, stderr] = [process.stdout, process.stderr].map((stream) =>
      vi.spyOn(stream, "write").mockReturnValue(true),
    );
    const flags = [
      "--json",
      "--config",
      `${directory}/config.mjs`,
      "--source-schema",
      sourceSchema,
      "--starter",
      "bot",
    ];
    await main(["import", postgresUrl!, ...flags, ...args.map((arg) => arg.replace(/^\.\//, `${directory}/`))]);
    const [text] = stdout!.mock.lastCall ?? stderr!.mock.lastCall!;
    const exitCode = process.exitCode ?? 0;
    process.exitCode = 0;
    vi.restoreAllMocks();
    return { exitCode, ...JSON.parse(String(text)) };
  }

  async function startService(options: object) {
    const service = await createServiceWithParts({ ...stored, log: "silent", ...options });
    onTestFinished(() => service.close());
    await service.start();
    const waitForThread = (id: string) => service.parts.threads.get(undefined, id, 20);
    async function approveThread(id: string) {
      const [request] = (await waitForThread(id)).requests.filter(({ status }) => status === "pending");
      const { version, digest } = request;
      await service.parts.requests.decide({ user: reviewer, channel: "process" }, request.id, {
        decision: "approve",
        version,
        digest,
      });
      return waitForThread(id);
    }
    return { service, waitForThread, approveThread };
  }
  return {
    ...{ pool, sourceSchema, checkpointer, effects, model, tools, createHook, createStockAgent, createGatedAgent },
    ...{ digestSource, runImport, startService },
  };
}

const createConfig = (thread_id: string, options = {}) => ({ configurable: { thread_id }, ...options });
const input = createUserInput("Refund me");
const approval = () => new Command({ resume: { decisions: [{ type: "approve" }] } });
const wrapInGraph = (node, checkpointer?: PostgresSaver) =>
  new StateGraph(MessagesAnnotation).addNode("inner", node).addEdge("__start__", "inner").compile({ checkpointer });

test("confirms, copies once, leaves the source unchanged, and continues a conversation", async () => {
  const { pool, sourceSchema, effects, createStockAgent, createGatedAgent, digestSource, runImport, startService } =
    await setUp();
  const stock = createStockAgent();
  for (const id of ["done", "paused"]) await stock.invoke(input, createConfig(id));
  await stock.invoke(approval(), createConfig("done"));
  const options = { graphs: { agent: createGatedAgent() } };
  const digest = await digestSource();

  expect(await runImport(options, [])).toMatchObject({ exitCode: 1, code: "confirmation_required" });
  expect(await runImport({ ...options, schema: sourceSchema }, ["--yes"])).toMatchObject({ code: "invalid_option" });
  const counts = { exitCode: 0, total: 2, imported: 2, done: 1, awaitingApproval: 1 };
  expect(await runImport(options, ["--dry-run"])).toMatchObject(counts);
  expect(await runImport(options, ["--yes"])).toMatchObject(counts);

  effects.length = 0;
  const { service, approveThread } = await startService(options);
  const { values } = await service.invoke("agent", createUserInput("Thanks"), { as: starter, threadId: "done" });
  expect(values.messages.map(({ type }) => type).join()).toBe("human,ai,tool,ai,tool,tool,ai,human,ai");
  expect((await approveThread("paused")).status).toBe("done");
  expect(await listOperations(service.parts.db, { tenant: "", kind: "thread", targetId: "done" })).toMatchObject([
    { type: "thread.imported", facts: { graph: "agent", starter: "bot", status: "done" } },
  ]);
  expect(await digestSource()).toBe(digest);

  // Older savers have no task_path.
  await pool.query(`alter table ${sourceSchema}.checkpoint_writes drop column task_path`);
  expect(await runImport(options, ["--yes"])).toMatchObject({ exitCode: 0, imported: 0, unchanged: 2 });
  expect(await runImport({ ...options, ...createTestDatabase() }, ["--yes"])).toMatchObject(counts);
  expect(effects.toSorted()).toEqual(["lookup", "refund"]);
});

test("each kind of pause becomes a request, and only what had not run runs", async () => {
  const context = await setUp();
  const { checkpointer, effects, model, tools, createHook, createStockAgent, createGatedAgent } = context;
  const [late, early] = [createHook("late"), createHook("early")];
  const cases = {
    gatedTools: [
      createStockAgent(),
      createAgent({ model, tools: gatedTools(tools, { lookup: "read" }) }),
      ["lookup", "refund"],
    ],
    perCall: [createStockAgent({ interruptMode: "per_call" }), createGatedAgent(), ["refund"]],
    exit: [createStockAgent(), createGatedAgent(), ["lookup", "refund"]],
    deepAgent: [
      createDeepAgent({ model, tools, checkpointer, interruptOn: { refund: true } }),
      createGatedDeepAgent({ model, tools }, { lookup: "read" }),
      ["lookup", "refund"],
    ],
    hooks: [
      createStockAgent({ before: [late], after: [early] }),
      createGatedAgent([late, early]),
      ["late", "lookup", "refund", "early", "late"],
    ],
    subgraph: [
      wrapInGraph(createStockAgent({ checkpointer: undefined }).graph, checkpointer),
      wrapInGraph(createGatedAgent().graph),
      ["lookup", "refund"],
    ],
  };
  for (const [id, [stock]] of Object.entries(cases)) {
    await stock.invoke(input, createConfig(id, id === "exit" ? { durability: "exit" } : {}));
  }
  const options = { graphs: Object.fromEntries(Object.entries(cases).map(([id, [, gated]]) => [id, gated])) };

  for (const [id, [, gated, expectedEffects]] of Object.entries(cases)) {
    effects.length = 0;
    const files = { "map.mjs": `export default ({ id }) => id === "${id}" && { graph: id };` };
    const report = await context.runImport(options, ["--yes", "--map", "./map.mjs"], files);
    expect(report, id).toMatchObject({ skippedThreads: [], awaitingApproval: 1, excluded: 5 });
    const { service, waitForThread, approveThread } = await context.startService({ graphs: { [id]: gated } });
    const { requests } = await waitForThread(id);
    expect(
      requests.filter(({ status }) => status === "pending"),
      id,
    ).toMatchObject([{ action: "refund" }]);
    expect(effects, id).not.toContain("refund");
    expect((await approveThread(id)).status, id).toBe("done");
    expect(effects, id).toEqual(expectedEffects);
    await service.close();
  }
});

test("a graph's own interrupt stays open, and its node does not run until it is resumed", async () => {
  const { checkpointer, effects, runImport, startService } = await setUp();
  const askQuestion = () => effects.push("ask") && { messages: [["ai", interrupt({ "~lc": "Which account?" })]] };
  await wrapInGraph(askQuestion, checkpointer).invoke(input, createConfig("t"));
  const options = { graphs: { graph: wrapInGraph(askQuestion) } };
  expect(await runImport(options, ["--yes"])).toMatchObject({ interrupted: 1 });

  const { service, waitForThread } = await startService(options);
  const { interrupts } = await waitForThread("t");
  expect([interrupts, effects]).toMatchObject([[{ value: { "~lc": "Which account?" } }], ["ask"]]);
  await service.parts.threads.resume({ user: starter, channel: "process" }, "t", {
    interruptId: interrupts[0].id,
    value: "main",
  });
  expect(JSON.stringify((await waitForThread("t")).values)).toContain("main");
});

test("lists what cannot be imported, with the reason", async () => {
  const { checkpointer, createStockAgent, createGatedAgent, runImport } = await setUp();
  const stock = createStockAgent();
  for (const id of ["a/b", "changed"]) await stock.invoke(input, createConfig(id));
  await wrapInGraph(() => ({}), checkpointer).invoke(input, createConfig("other"));
  // The old deployment ends while each approved call is running.
  for (const interruptMode of ["batched", "per_call"]) {
    const started = Promise.withResolvers<void>();
    const hang = () => new Promise(() => started.resolve());
    const tools = [
      tool(() => "", { name: "lookup", schema: z.object({}) }),
      tool(hang, { name: "refund", schema: z.object({}) }),
    ];
    const agent = createStockAgent({ interruptMode, tools });
    const config = createConfig(interruptMode, { durability: "sync" });
    await agent.invoke(input, config);
    void agent.invoke(interruptMode === "batched" ? approval() : new Command({ resume: { type: "approve" } }), config);
    await started.promise;
  }
  const options = { graphs: { agent: createGatedAgent() } };
  expect((await runImport({ ...options, ungatedTools: ["refund"] }, ["--dry-run"])).skippedThreads).toContainEqual({
    id: "changed",
    reason: expect.stringContaining("would run without one"),
  });
  await runImport(options, ["--yes"]);
  await stock.invoke(approval(), createConfig("changed"));

  const { exitCode, skippedThreads } = await runImport(options, ["--yes"]);
  expect(exitCode).toBe(1);
  expect(Object.fromEntries(skippedThreads.map(({ id, reason }) => [id, reason]))).toEqual({
    "a/b": expect.stringContaining("must not contain a slash"),
    changed: expect.stringContaining("changed in the source"),
    other: expect.stringContaining("Another graph"),
    batched: expect.stringContaining("may have had effects"),
    per_call: expect.stringContaining("may have had effects"),
  });
  expect(await runImport(options, ["--yes", "--include-unfinished"])).toMatchObject({ imported: 2, failed: 2 });
});
