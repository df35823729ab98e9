import { once } from "node:events";
import { rmSync } from "node:fs";
import pg from "pg";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { bundleReplica } from "../../chaos/bundle.js";
import { startProgram } from "../../support/cli.js";
import { createTestDatabase } from "../../support/database.js";

let bundle;
beforeAll(async () => {
  bundle = await bundleReplica("test/server/runner/small-heap-replica.ts");
});
afterAll(() => rmSync(bundle.directory, { recursive: true }));

function spawnReplica(stored) {
  return startProgram(process.execPath, ["--max-old-space-size=256", bundle.program, JSON.stringify(stored)]);
}

async function setUp() {
  const stored = createTestDatabase();
  const client = new pg.Client(stored.database);
  await client.connect();
  onTestFinished(() => client.end());
  const query = async (sql) => (await client.query(sql.replaceAll("{schema}", stored.schema))).rows;
  const replica = spawnReplica(stored);
  const url = (await once(replica.child.stdout, "data"))[0].trim();
  const startThread = (id, graph, input = {}) =>
    fetch(`${url}/v1/threads`, {
      method: "POST",
      headers: { authorization: "Bearer bot", "content-type": "application/json" },
      body: JSON.stringify({ id, graph, input }),
    });
  /** Each thread's error code, or else its status. */
  async function getResults() {
    const rows = await query("select id, status, state::json from {schema}.threads");
    return Object.fromEntries(rows.map(({ id, status, state }) => [id, state.error?.code ?? status]));
  }
  return { stored, replica, query, startThread, getResults };
}

test("a 256 MB heap runs many steps of 5 MB, and fails a step above the limit", async () => {
  const { replica, startThread, getResults } = await setUp();
  await startThread("long", "large", { steps: 21, megabytes: 5 });
  await startThread("near-limit", "large", { steps: 2, megabytes: 15 });
  await startThread("above-limit", "large", { steps: 2, megabytes: 17 });
  await expect
    .poll(getResults, { timeout: 50_000 })
    .toEqual({ long: "done", "near-limit": "done", "above-limit": "state_too_large" });
  expect(replica.child.exitCode ?? replica.child.signalCode).toBeNull();
});

test("a thread that keeps killing its process fails, and the threads running concurrently finish", async () => {
  const { stored, replica, query, startThread, getResults } = await setUp();
  await Promise.all([startThread("first", "slow"), startThread("last", "slow"), startThread("crash", "crash")]);
  let crashCount = 0;
  const supervise = ({ child }) =>
    child.once("exit", async () => {
      if (child.killed || ++crashCount > 8) return;
      await query("update {schema}.threads set due_at = now() where due_at is not null");
      supervise(spawnReplica(stored));
    });
  supervise(replica);
  await expect.poll(getResults, { timeout: 50_000 }).toEqual({ first: "done", last: "done", crash: "process_crashed" });
  expect(crashCount).toBe(5);
});

test("a 256 MB heap resumes many large threads that become due together", async () => {
  const { replica, query, startThread, getResults } = await setUp();
  await startThread("0", "failsOnce");
  await expect.poll(getResults).toEqual({ 0: "graph_error" });
  const ids = Array.from({ length: 24 }, (_, index) => index);
  for (const [table, column] of [
    ["threads", "id"],
    ["checkpoints", "thread_id"],
    ["checkpoint_blobs", "thread_id"],
  ]) {
    await query(`insert into {schema}.${table} select copy.* from {schema}.${table} original,
      generate_series(1, ${ids.length - 1}) n, jsonb_populate_record(original, jsonb_build_object('${column}', n)) copy`);
  }
  await query("update {schema}.threads set status = 'running', due_at = now()");
  const getExit = () => replica.child.exitCode ?? replica.child.signalCode;
  const isSettled = async () => getExit() !== null || !Object.values(await getResults()).includes("graph_error");
  await expect.poll(isSettled, { timeout: 50_000 }).toBe(true);
  expect(getExit()).toBeNull();
  expect(await getResults()).toEqual(Object.fromEntries(ids.map((id) => [id, "done"])));
});
