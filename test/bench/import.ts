// The time and memory of `countersign import`, by the number of threads. BENCH_THREADS overrides the sizes.
import { execFile } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { PostgresSaver } from "@langchain/langgraph-checkpoint-postgres";
import { createAgent, humanInTheLoopMiddleware, tool } from "langchain";
import { z } from "zod";
import { CLI, createProject } from "../support/cli.js";
import { root } from "../support/database.js";
import { createScriptedModel, createUserInput } from "../support/model.js";
import { measureMs, openPool, round, withPostgres } from "./measure.js";

const THREAD_COUNTS = (process.env.BENCH_THREADS ?? "1000,10000").split(",").map(Number);

/** Samples the heap after a full collection, as resident memory also counts garbage. */
const createConfigSource = (database: string, schema: string) => `
import { approvalMiddleware } from "countersign/langchain";
import { createAgent, tool } from "langchain";
import { z } from "zod";
import { createScriptedModel } from ${JSON.stringify(join(root, "test/support/model.ts"))};

let maxHeap = 0;
const sampleHeap = () => (gc(), (maxHeap = Math.max(maxHeap, process.memoryUsage().heapUsed)));
setInterval(sampleHeap, 2000);
process.on("exit", () => console.error(JSON.stringify({ heap: sampleHeap(), rss: process.resourceUsage().maxRSS * 1024 })));

const tools = [tool(() => "", { name: "refund", schema: z.object({}) })];
const agent = createAgent({ model: createScriptedModel([]), tools, middleware: [approvalMiddleware()] });
export default { graphs: { agent }, ...${JSON.stringify({ database, schema })} };
`;

/** The stock agent writes one finished thread and one paused thread, which SQL then copies. */
async function seedSource({ pool, schema }: ReturnType<typeof openPool>, threadCount: number) {
  const checkpointer = new PostgresSaver(pool, undefined, { schema });
  await checkpointer.setup();
  const agent = createAgent({
    model: createScriptedModel((messages) => (messages[0]?.text === "0" ? "Hello" : [{ name: "refund", args: {} }])),
    tools: [tool(() => "", { name: "refund", schema: z.object({}) })],
    middleware: [humanInTheLoopMiddleware({ interruptOn: { refund: true } })],
    checkpointer,
  });
  for (const id of ["0", "1"]) await agent.invoke(createUserInput(id), { configurable: { thread_id: id } });
  for (const table of ["checkpoints", "checkpoint_blobs", "checkpoint_writes"].map((name) => `${schema}.${name}`)) {
    await pool.query(
      `insert into ${table} select copy.* from ${table} t join generate_series(2, $1 - 1) n on t.thread_id = (n % 2)::text,
         jsonb_populate_record(t, jsonb_build_object('thread_id', n)) copy`,
      [threadCount],
    );
    await pool.query(`analyze ${table}`);
  }
}

async function measureImport(url: string, threadCount: number) {
  const [source, destination] = [openPool(url), openPool(url)];
  await seedSource(source, threadCount);
  const cwd = createProject({ "countersign.config.ts": createConfigSource(url, destination.schema) });
  const env = { ...process.env, JITI_TRY_NATIVE: "1", TSX_TSCONFIG_PATH: join(root, "tsconfig.json") };
  const args = ["import", url, "--source-schema", source.schema, "--starter", "bot", "--yes", "--json"];
  let output = { stdout: "", stderr: "" };
  const elapsedMs = await measureMs(async () => {
    output = await promisify(execFile)(process.execPath, ["--expose-gc", ...CLI, ...args], { cwd, env });
  });
  await Promise.all([source.close(), destination.close()]);
  rmSync(cwd, { recursive: true });
  const { imported, awaitingApproval } = JSON.parse(output.stdout);
  const { heap, rss } = JSON.parse(output.stderr);
  const memory = { "peak live heap, MB": round(heap / 1e6), "peak RSS, MB": round(rss / 1e6) };
  return { imported, paused: awaitingApproval, "seconds, with start-up": round(elapsedMs / 1000), ...memory };
}

export default () =>
  withPostgres(async (url) => {
    const rows = [];
    for (const threadCount of THREAD_COUNTS) rows.push(await measureImport(url, threadCount));
    console.table(rows);
  });
