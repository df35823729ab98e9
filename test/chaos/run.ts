// Keeps a replica pool under load while faults are injected.
import { setTimeout as sleep } from "node:timers/promises";
import { startCluster } from "../support/cluster.js";
import { checkGuarantees, readLedger } from "./checker.js";
import { Clients } from "./clients.js";
import { withConnection } from "./connection.js";
import { getQuorum } from "./constants.js";
import { createFaults, generateFaults } from "./faults.js";
import { drain, runThreadToEnd, settleUnknown } from "./load.js";
import { startReplicaPool } from "./replica-pool.js";
import { removeSafeguard } from "./sabotage.js";
import { createSeededRandom } from "./seeded-random.js";

const SCHEMA = "countersign";
const FAULTS_AT_ONCE = 2;

/** Keeps `threads` going at once until `action` returns, then lets them all end. */
export async function runUnderLoad(pool, { seed, threads }, action) {
  const clients = new Clients(pool);
  let [started, loading, settling] = [0, true, true];
  async function work() {
    while (loading) {
      const acknowledge = pool.largeStateRequests.shift();
      acknowledge?.();
      await runThreadToEnd(clients, seed, started++, { hasLargeState: Boolean(acknowledge) });
    }
  }
  async function settle() {
    while (settling) await settleUnknown(clients).then(() => sleep(1000));
  }
  async function load() {
    const faults = action().finally(() => {
      loading = false;
    });
    await Promise.all([faults, ...Array.from({ length: threads }, work)]);
    await drain(clients);
  }
  await Promise.all([
    settle(),
    load().finally(() => {
      settling = false;
    }),
  ]);
  return clients;
}

/** Returns the inputs of the checker. */
export const collectEvidence = ({ provider: { effects }, crashes }, { clientLog, threads }: Clients, record) => ({
  ...{ clientLog, effects, record, crashes },
  threads: [...threads.values()],
});

/** Runs until both `approvals` calls that people approved have taken effect, and `faults` have been injected. */
export async function runChaos({ seed, approvals, faults, minutes = Infinity, threads = 120, without, log, onFault }) {
  const startedAt = performance.now();
  const cluster = await startCluster();
  const pool = await startReplicaPool({ database: cluster.url, schema: SCHEMA, log });
  try {
    await pool.add(3);
    if (without) await withConnection(cluster.url, (db) => removeSafeguard(db, SCHEMA, without));
    const random = createSeededRandom(seed, "faults");
    const faultSequence = generateFaults(createFaults({ pool, cluster, random }), createSeededRandom(seed, "deck"));
    const approved = () => pool.provider.effects.filter(({ args }) => getQuorum(args.cents)).length;
    const [injected, missed] = [[], []];
    let faultCount = 0;
    async function injectFaults() {
      while ((faultCount < faults || approved() < approvals) && performance.now() < startedAt + minutes * 60_000) {
        // Faults are spread over the approvals. Where these stall, the next fault comes all the same.
        const due = (++faultCount * approvals) / faults;
        const { family, name, inject } = faultSequence.next().value;
        for (let waits = 0; waits < 200 && approved() < due; waits++) await sleep(50);
        ((await inject()) === false ? missed : injected).push({ family, name });
        onFault?.({ family, name, faults: injected.length, approvals: approved() });
      }
    }
    const clients = await runUnderLoad(pool, { seed, threads }, () =>
      Promise.all(Array.from({ length: FAULTS_AT_ONCE }, injectFaults)),
    );
    const record = await withConnection(cluster.url, (db) => readLedger(db, SCHEMA));
    const unreached = missed.map(({ family, name }) => ({ kind: "fault not injected", about: family, detail: name }));
    const evidence = collectEvidence(pool, clients, record);
    const seconds = Math.round((performance.now() - startedAt) / 1000);
    const statistics = { seconds, approvals: approved(), ...computeStatistics(evidence, injected) };
    return { findings: [...checkGuarantees(evidence), ...unreached], statistics, evidence };
  } finally {
    await pool.close();
    await cluster.remove();
  }
}

function countByName(names: string[]) {
  const counts = {};
  for (const name of names) counts[name] = (counts[name] ?? 0) + 1;
  return counts;
}

function computeStatistics({ effects, clientLog, record: { threads, requests } }, injected) {
  const unknownRequests = requests.filter(({ events }) => events.some(({ type }) => type === "unknown"));
  const getResolver = ({ events }) => {
    const { actor, facts } = events.find(({ type }) => type === "finished") ?? { facts: {} };
    return actor ? "a person" : (facts.channel ?? (facts.attempt > 1 ? "a repeat" : "its own worker"));
  };
  const outcomes = new Map(requests.map(({ id, outcome }) => [id, outcome]));
  return {
    effects: effects.length,
    faults: injected.length,
    faultsByFamily: countByName(injected.map(({ family }) => family)),
    threads: countByName(threads.map(({ status }) => status)),
    requests: countByName(requests.map(({ status, outcome }) => outcome ?? status)),
    newVersions: countByName(requests.flatMap(({ versions }) => versions.slice(1).map(({ body }) => body.cause))),
    answers: countByName(clientLog.map(({ status }) => status || "none")),
    unknownSettledBy: countByName(unknownRequests.map(getResolver)),
    effectsAfterTheirTimeout: countByName(effects.flatMap((one) => (one.overdue ? outcomes.get(one.requestId) : []))),
  };
}
