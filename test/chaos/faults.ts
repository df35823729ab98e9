// Every fault, by family and name. Each reverts its change, and returns false if its crash point was not reached.
import { setTimeout as sleep } from "node:timers/promises";
import { withConnection } from "./connection.js";
import { TIMEOUT_MS } from "./constants.js";
import { DROP, kill, listCrashPoints, WRITES } from "./crash-points.js";
import { PAST_LEASE_MS } from "./replica-pool.js";

const STEPS = Object.keys(WRITES);
const HOUR = 3_600_000;

export function createFaults({ pool, cluster, random }) {
  const { crashPoints, replicas } = pool;
  async function pickLiveReplica() {
    for (;;) {
      const up = replicas.filter(({ url, frozen }) => url && !frozen);
      if (up.length) return random.pick(up);
      await sleep(100);
    }
  }
  /** As a supervisor would: start-up fails while the database is away. */
  async function restart(replica, tries = 30) {
    await replica.start().catch((error) => {
      if (!tries) throw error;
      return sleep(500).then(() => restart(replica, tries - 1));
    });
  }
  const createCrashPointFaults = (points: string[], act) =>
    Object.fromEntries(points.map((point) => [point, () => crashPoints.set(point, act)]));
  const withRestart = (fault) => async () => {
    const result = await fault();
    await Promise.all(replicas.map((replica) => restart(replica)));
    return result;
  };
  const killFaults = {
    ...createCrashPointFaults(listCrashPoints([...STEPS, "effect"]), kill),
    "at random": async () => (await pickLiveReplica()).kill(),
    "of every replica": () => Promise.all(replicas.map((replica) => replica.kill())),
  };
  const delayResult = (ms: number, verdict?) => () => sleep(ms, verdict);
  const disconnectAndWait = (ms: () => number) => (caller) => {
    caller.cut();
    return sleep(ms());
  };
  let lastDatabaseFault = Promise.resolve();
  /** Faults of the database run sequentially, as a restart would end the connection that injects another. */
  const serializeFault = (fault) => () => {
    lastDatabaseFault = lastDatabaseFault.then(fault);
    return lastDatabaseFault;
  };
  const restartPostgres = (mode) => serializeFault(() => cluster.restart(mode));
  /** Changes a setting of the whole server while `action` runs. */
  const withSetting = (name: string, value: string, action) =>
    serializeFault(() =>
      withConnection(cluster.url, async (db) => {
        await db.query("set statement_timeout = 0; set default_transaction_read_only = off");
        const alterSystem = (clause) =>
          db.query(`alter system ${clause}`).then(() => db.query("select pg_reload_conf()"));
        await alterSystem(`set ${name} = '${value}'`);
        await action(db).finally(() => alterSystem(`reset ${name}`));
      }),
    );
  const makeReadOnly = (ms: number) => withSetting("default_transaction_read_only", "on", () => sleep(ms));
  const lockTable = (table: string) =>
    withSetting("statement_timeout", "500ms", async (db) => {
      await db.query(`begin; lock ${pool.settings.schema}.${table} in exclusive mode`);
      await sleep(2000);
      await db.query("commit");
    });

  return {
    "kill -9": Object.fromEntries(Object.entries(killFaults).map(([name, fault]) => [name, withRestart(fault)])),
    SIGSTOP: {
      // What the replica had sent, or was about to be told, arrives only once it has lost its leases.
      ...createCrashPointFaults(
        ["before pause", "before end", ...listCrashPoints(["claim", "effect"])],
        ({ replica }) => replica.freeze(),
      ),
      "at random": async () => (await pickLiveReplica()).freeze(),
    },
    "Postgres restart": { "in good order": restartPostgres("fast"), "after a crash": restartPostgres("immediate") },
    "connection cut": {
      ...createCrashPointFaults(listCrashPoints(STEPS), () => DROP),
      "for longer than a lease": async () => {
        (await pickLiveReplica()).relay.disconnect(PAST_LEASE_MS);
        await sleep(PAST_LEASE_MS);
      },
    },
    "write delivered after its connection was cut": createCrashPointFaults(
      ["pause", "decision", "claim", "outcome"].map((step) => `before ${step}`),
      disconnectAndWait(() => random.pick([100, 300, 2000, PAST_LEASE_MS])),
    ),
    provider: {
      hangs: () => crashPoints.set("before effect", delayResult(2 * TIMEOUT_MS, DROP)),
      "answers late": () => crashPoints.set("after effect", delayResult(2 * TIMEOUT_MS)),
      "acts late": () => crashPoints.set("before effect", delayResult(2 * TIMEOUT_MS)),
      "acts and hangs up": () => crashPoints.set("after effect", () => DROP),
      "hangs up and then acts": () =>
        crashPoints.set(
          "before effect",
          disconnectAndWait(() => TIMEOUT_MS * 0.6),
        ),
    },
    "clock skew": {
      ahead: async () => (await pickLiveReplica()).setClock(random.pick([10_000, HOUR, 48 * HOUR])),
      behind: async () => (await pickLiveReplica()).setClock(-random.pick([10_000, HOUR, 48 * HOUR])),
    },
    "rolling deploy": {
      async "with a changed graph"() {
        pool.settings.release++;
        for (const replica of replicas) {
          await replica.kill("SIGTERM");
          await restart(replica);
        }
      },
    },
    "read-only database": { briefly: makeReadOnly(2000), "for longer than a lease": makeReadOnly(PAST_LEASE_MS) },
    "statement timeout": { "on events": lockTable("events"), "on checkpoints": lockTable("checkpoints") },
    "large state": { "of 5 MB in each step": () => new Promise((resolve) => pool.largeStateRequests.push(resolve)) },
  };
}

/** One fault of each family, so that a short run has them all; then the whole list, shuffled again and again. */
export function* generateFaults(faults, random) {
  const families = Object.entries(faults).map(([family, named]) =>
    Object.entries(named).map(([name, inject]) => ({ family, name, inject })),
  );
  yield* random.shuffle(families.map(random.pick));
  for (;;) yield* random.shuffle(families.flat());
}
