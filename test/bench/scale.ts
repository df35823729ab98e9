// What a large database costs: the inbox, a decision, each other read, and a service with nothing to do.
import { setTimeout as sleep } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { createService } from "countersign/server";
import { copyRequest, copyRows } from "../support/generated-rows.js";
import { ARGS, createGatedNode, createStockFlat, identity, people } from "./contenders.js";
import { computeMedian, measureMs, round, runConcurrently, sampleInterleaved, withPostgres } from "./measure.js";

const SAMPLES = 41;

/** Adds copies of a thread's row, and of its request with its version, with other ids, times and arguments. */
async function copyThread(db, { id, requests }, count: number, series: number) {
  const threadId = `'${series}-' || n`;
  // One a minute, so a million go back about two years.
  const created_at = "created_at - n * interval '1 minute'";
  await copyRows(db, "threads", ["id", id], count, { id: threadId, created_at });
  const changes = {
    thread_id: threadId,
    created_at,
    decided_at: "decided_at - n * interval '1 minute' + n % 1000 * interval '1 second'",
    expires_at: "expires_at + n * interval '1 ms'",
    body: `replace(replace(body, '1042', '${series}-' || n), 'customer@', 'customer' || n % 5000 || '@')`,
  };
  await copyRequest(db, requests[0].id, count, changes, series);
}

/** A service with some real pending requests, and copies of a pending and of a finished one. */
export async function createFilledService(url: string, pending: number, finished: number) {
  const created = await createGatedNode(url);
  const threads = [];
  while (threads.length < SAMPLES + 3)
    threads.push(await created.service.invoke("main", { args: ARGS }, { as: people.bot }));
  const [done, paused] = threads.splice(0, 2);
  await created.approve(done.requests[0]);
  await created.service.wait(done.id);
  const { db, indexer } = created.service.parts;
  await copyThread(db, paused, pending, 1);
  await copyThread(db, done, finished, 2);
  await db.script("analyze {schema}.threads, {schema}.versions, {schema}.requests");
  const indexingMs = await measureMs(() => indexer.flush());
  for (const table of ["threads", "versions", "requests", "request_index", "request_index_queue", "request_totals"])
    await db.script(`vacuum analyze {schema}.${table}`);
  async function get(as, path) {
    const response = await created.service.app.request(path, { headers: { authorization: `Bearer ${as}` } });
    if (!response.ok) throw new Error(`${path} gave ${response.status}.`);
    return response.text();
  }
  return { ...created, threads, paused, get, indexingMs };
}

/** The stock checkpointer has no index of pauses, so its latest checkpoints are read until 50 are found. */
async function readStockInbox({ checkpointer }) {
  const seen = new Set();
  let pauseCount = 0;
  for await (const { config, pendingWrites } of checkpointer.list({ configurable: { checkpoint_ns: "" } })) {
    if (seen.has(config.configurable.thread_id)) continue;
    seen.add(config.configurable.thread_id);
    if (pendingWrites.some(([, channel]) => channel === "__interrupt__") && ++pauseCount === 50) return;
  }
  throw new Error("The stock checkpointer has fewer than 50 pauses.");
}

export const inbox = () =>
  withPostgres(async (url) => {
    const [stock, gated] = [await createStockFlat(url), await createGatedNode(url)];
    for (const { pause } of [stock, gated]) await runConcurrently(10_000, 32, pause);
    await gated.db.pool.query("analyze");
    const list = () =>
      gated.service.app.request("/v1/requests?status=pending", { headers: { authorization: "Bearer ana" } });
    const samples = await sampleInterleaved(7, {
      stock: () => measureMs(() => readStockInbox(stock)),
      gated: () => measureMs(async () => (await list()).json()),
    });
    console.log("The first 50 among 10,000 paused threads. Medians of 7 interleaved rounds.");
    console.table([
      { "stock, ms": round(computeMedian(samples.stock)), "gated, ms": round(computeMedian(samples.gated)) },
    ]);
    for (const { close } of [stock, gated]) await close();
  });

export const READS = [
  ["ana", "/v1/requests?status=pending"],
  ["ana", "/v1/requests"],
  ["ana", "/v1/requests?outcome=unknown"],
  ["ana", "/v1/requests?q=nothing"],
  ["audit", "/v1/requests?q=refunded"],
  ["audit", "/v1/requests?q=customer77@example.com"],
  ["ana", "/v1/requests?q=order 2-777."],
  ["audit", "/v1/requests?q=zq"],
  ["fay", "/v1/requests?q=refunded"],
  ["audit", "/v1/requests?decidedBy=ana"],
  ["audit", "/v1/requests?decidedBy=ben"],
  ["audit", "/v1/requests?decidedBy=ana&status=pending"],
  ["audit", "/v1/requests?requester=otherBot"],
  ["audit", "/v1/requests?subject=nobody"],
  ["audit", "/v1/requests?action=other"],
  ["audit", "/v1/requests?outcome=succeeded&to=LAST_MONTH"],
  ["fay", "/v1/requests?status=pending"],
  ["otherBot", "/v1/requests"],
  ["ana", "/v1/requests/REQUEST"],
  ["ana", "/v1/requests/REQUEST/events"],
  ["ana", "/v1/requests/REQUEST/record"],
  ["bot", "/v1/threads/THREAD"],
  ["bot", "/v1/threads/THREAD/history"],
  ["bot", "/v1/threads"],
  ["ana", "/v1/threads"],
  ["fay", "/v1/threads"],
  ["otherBot", "/v1/threads?status=waiting"],
  ["audit", "/v1/threads?subject=nobody"],
  ["ana", "/v1/threads?status=failed"],
  ["ana", "/v1/threads?status=stranded"],
  ["ana", "/v1/inbox"],
  ["audit", "/v1/overview"],
  ["ana", "/v1/overview?days=366"],
  ["fay", "/v1/overview"],
];

export const routes = () =>
  withPostgres(async (url) => {
    const requestCount = Number(process.env.BENCH_REQUESTS ?? 1_000_000);
    const pendingCount = Math.ceil(requestCount / 10);
    const lastMonth = Temporal.Now.plainDateISO().subtract({ months: 1 }).toString();
    const sizes = {
      small: await createFilledService(url, 100, 900),
      large: await createFilledService(url, pendingCount, requestCount - pendingCount),
    };
    const table = {};
    async function compare(name, rounds, sample) {
      const { small, large } = await sampleInterleaved(rounds, {
        small: () => sample(sizes.small),
        large: () => sample(sizes.large),
      });
      table[name] = {
        "1,000, ms": round(computeMedian(small)),
        [`${requestCount.toLocaleString("en")}, ms`]: round(computeMedian(large)),
      };
    }
    await compare("a decision", SAMPLES, async ({ threads, approve, service }) => {
      const { id, requests } = threads.pop();
      return measureMs(() => approve(requests[0])).finally(() => service.wait(id));
    });
    for (const [as, path] of READS) {
      const datedPath = path.replace("LAST_MONTH", lastMonth);
      await compare(`${as}: ${path}`, 11, ({ get, paused }) =>
        measureMs(() => get(as, datedPath.replace("REQUEST", paused.requests[0].id).replace("THREAD", paused.id))),
      );
    }
    console.log("By the number of stored requests, a tenth of them pending. Medians of interleaved rounds.");
    console.log("ana is named by every request, and bot made them all. fay and otherBot may see none.");
    console.table(table);
    console.log(`Indexing took ${round(sizes.large.indexingMs / requestCount)} ms a request.`);
    for (const { close } of Object.values(sizes)) await close();
  });

export const idle = () =>
  withPostgres(async (url) => {
    setFlagsFromString("--expose-gc");
    const table = {};
    for (const paused of [0, 100_000]) {
      const { service: seeded, db, graphs } = await createFilledService(url, paused, 0);
      await seeded.close();
      const service = await createService({ graphs, identity, database: db.pool, schema: db.schema, log: "silent" });
      await service.start();
      // V8 compacts the heap for a while after heavy allocation.
      await sleep(30_000);
      const cpu = process.cpuUsage();
      const ms = await measureMs(() => sleep(20_000));
      const { user, system } = process.cpuUsage(cpu);
      runInNewContext("gc")();
      table[`${paused} more paused threads`] = {
        "heap, MB": round(process.memoryUsage().heapUsed / 1e6),
        "of a core, %": round((user + system) / 10 / ms),
      };
      await service.close().then(db.close);
    }
    console.log("A started service, left alone for 20 seconds.");
    console.table(table);
  });
