// A cycle is start, pause, approve, effect and done.
import {
  createGatedNode,
  createGatedOverHttp,
  createMiddlewareAgent,
  createStockAgent,
  createStockFlat,
  createStockSubgraph,
  gatedAgent,
} from "./contenders.js";
import { createDbosContender } from "./dbos.js";
import {
  computeMedian,
  formatRange,
  measureMs,
  round,
  runConcurrently,
  sampleInterleaved,
  withPostgres,
} from "./measure.js";

const ROUNDS = Number(process.env.BENCH_ROUNDS ?? 7);
const CYCLES = Number(process.env.BENCH_CYCLES ?? 500);
/** An odd count, so that the median is a sample. */
const SINGLE_CYCLES = 2 * Math.ceil(CYCLES / 10) + 1;
const CONCURRENCY = 32;

async function measureThroughput({ pause, runCycles, effects, db }, cycles) {
  runCycles ??= (count, concurrency) => runConcurrently(count, concurrency, async () => (await pause())());
  const [before, log, cpu] = [effects.count, await db.getWalBytes(), process.cpuUsage()];
  const { statements } = db.counters;
  const ms = await measureMs(() => runCycles(cycles, CONCURRENCY));
  const { user, system } = process.cpuUsage(cpu);
  if (effects.count - before !== cycles) throw new Error(`${cycles} cycles had ${effects.count - before} effects.`);
  return {
    rate: (1000 * cycles) / ms,
    cpu: (user + system) / 1000 / cycles,
    statements: (db.counters.statements - statements) / cycles,
    log: ((await db.getWalBytes()) - log) / cycles,
  };
}

/** One cycle alone, where no statement is shared with another. */
async function alone({ pause, effects, db }) {
  const { statements } = db.counters;
  const approve = await pause();
  const start = performance.now();
  await approve();
  return { latency: effects.lastEffectAt - start, statements: db.counters.statements - statements };
}

async function compare(url, factories, cycles) {
  const contenders = [];
  for (const [name, make] of Object.entries(factories)) contenders.push([name, await make(url)]);
  const createSamplers = (sample) =>
    Object.fromEntries(contenders.map(([name, contender]) => [name, () => sample(contender)]));
  const loaded = await sampleInterleaved(
    ROUNDS,
    createSamplers((contender) => measureThroughput(contender, cycles)),
  );
  const single = await sampleInterleaved(SINGLE_CYCLES, createSamplers(alone));
  const table = {};
  for (const [name, { db, effects, close }] of contenders) {
    const of = (samples, field) => samples[name].map((sample) => sample[field]);
    table[name] = {
      "cycles/s": round(computeMedian(of(loaded, "rate"))),
      spread: formatRange(of(loaded, "rate")),
      "Node CPU, ms": round(computeMedian(of(loaded, "cpu"))),
      "approval to effect, ms": round(computeMedian(of(single, "latency"))),
      statements: round(computeMedian(of(loaded, "statements"))),
      alone: computeMedian(of(single, "statements")),
      "stored, kB": round((await db.bytes()) / effects.count / 1000),
      "compacted, kB": round((await db.compact().then(db.bytes)) / effects.count / 1000),
      "log, kB": round(computeMedian(of(loaded, "log")) / 1000),
    };
    await close();
  }
  console.log(
    `Medians of ${ROUNDS} interleaved rounds of ${cycles} cycles, ${CONCURRENCY} at a time, and of ${SINGLE_CYCLES} alone.`,
  );
  console.table(table);
}

export const cycle = () =>
  withPostgres((url) =>
    compare(
      url,
      {
        "stock flat": createStockFlat,
        "stock subgraph": createStockSubgraph,
        DBOS: createDbosContender,
        gated: createGatedNode,
        "gated, over HTTP": createGatedOverHttp,
      },
      CYCLES,
    ),
  );

export const agent = () =>
  withPostgres((url) =>
    compare(
      url,
      { humanInTheLoopMiddleware: createStockAgent, approvalMiddleware: createMiddlewareAgent, gatedTools: gatedAgent },
      Math.ceil(CYCLES / 2),
    ),
  );
