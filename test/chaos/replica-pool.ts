// Replica processes on one database, with the provider that they call.
import { fork } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { bundleReplica } from "./bundle.js";
import { CrashPoints } from "./crash-points.js";
import { startProvider } from "./provider.js";
import { startRelay } from "./relay.js";

/** Longer than a lease and a poll. */
export const PAST_LEASE_MS = 8500;

class Replica {
  /** Where it listens, while it does. */
  url: string | undefined;
  frozen = false;
  skew = 0;
  relay;
  #child;
  #exited: Promise<unknown> = Promise.resolve();
  #starting: Promise<void> | undefined;

  constructor(
    readonly name: string,
    private readonly pool,
  ) {}

  /** Starts it with the pool's current release, unless it is running. */
  start() {
    this.#starting ??= this.#launch();
    return this.#starting;
  }

  async #launch() {
    const { pool, name, skew } = this;
    const settings = { ...pool.settings, name, skew, ...(this.relay && { database: this.relay.url }) };
    const child = fork(pool.program, [JSON.stringify(settings)], {
      execArgv: [],
      stdio: ["ignore", "ignore", "pipe", "ipc"],
    });
    this.#child = child.on("error", () => {});
    let log = "";
    child.stderr.on("data", (text) => {
      log = (log + text).slice(-2000);
      pool.log?.write(text);
    });
    this.#exited = once(child, "exit").then(() => {
      if (this.url && !child.killed) pool.crashes.push(`${name} exited unexpectedly:\n${log}`);
      this.url = this.#starting = undefined;
    });
    const [ready] = await Promise.race([once(child, "message"), this.#exited.then(() => [])]);
    if (!ready) throw new Error(`Replica ${name} did not start:\n${log}`);
    this.url = ready.url;
  }

  async kill(signal = "SIGKILL") {
    this.#child?.kill(signal);
    await this.#exited;
  }

  async freeze(whileFrozen: () => Promise<unknown> = () => sleep(PAST_LEASE_MS)) {
    const child = this.#child;
    // Not `child.kill`, which would mark it as ended by us.
    const signal = (name) => child.exitCode === null && child.signalCode === null && process.kill(child.pid, name);
    this.frozen = signal("SIGSTOP");
    await whileFrozen().finally(() => {
      this.frozen = false;
      signal("SIGCONT");
    });
  }

  setClock(skew: number) {
    this.skew = skew;
    this.#child.send({ skew });
  }
}

/** `database` is a Postgres URL, which each replica reaches through a relay of its own, or an embedded data directory. */
export async function startReplicaPool({ database, schema, smtp, log }) {
  const { directory, program } = await bundleReplica();
  const crashPoints = new CrashPoints();
  const replicas: Replica[] = [];
  const provider = await startProvider(crashPoints, (name) => replicas.find((replica) => replica.name === name));
  const pool = {
    ...{ crashPoints, replicas, provider, program, log },
    settings: { database, schema, smtp, provider: provider.url, release: 1 },
    /** Replicas that exited unexpectedly. */
    crashes: [] as string[],
    /** Each makes the next thread of the load one with a large state, and is called when that starts. */
    largeStateRequests: [] as (() => void)[],
    add: (count: number) => Promise.all(Array.from({ length: count }, addReplica)),
    async close() {
      await Promise.all(replicas.map((replica) => replica.kill()));
      for (const { relay } of replicas) relay?.close();
      provider.close();
      rmSync(directory, { recursive: true });
    },
  };
  async function addReplica() {
    const replica = new Replica(`replica-${replicas.length}`, pool);
    replicas.push(replica);
    if (typeof database === "string") replica.relay = await startRelay(database, crashPoints, replica);
    await replica.start();
    return replica;
  }
  return pool;
}
