import type { Logger } from "pino";
import { PeriodicTask } from "../common/periodic-task.js";
import type { Db } from "./db.js";
import type { PubSub } from "./pubsub.js";
import { readChangedVersions, type ThreadVersion } from "./streams.js";

const POLL_MS = 1000;
/** A thread that changed within `ACTIVE_MS` is polled at this interval, as `NOTIFY` is lost behind PgBouncer. */
const ACTIVE_POLL_MS = 100;
const ACTIVE_MS = 3000;
/** Idle watches take turns to recheck their access, so that their total cost is constant. */
const RECHECKS_PER_POLL = 5;

/** The pubsub topic that announces new batches in a thread's stream log. */
export const getStreamTopic = (threadId: string) => `stream ${threadId}`;

interface WatchedThread extends ThreadVersion {
  watchCount: number;
  changedAt: number;
}

/** Detects changes to all the threads that this replica's streams and long polls watch, with one shared poll. */
export class ThreadWatcher {
  readonly #threads = new Map<string, WatchedThread>();
  /** The private topic of each watch, least recently rechecked first. */
  readonly #topics = new Set<string>();
  readonly #task: PeriodicTask;
  #nextWatchId = 0;
  #nextFullPollAt = 0;

  constructor(private readonly dependencies: { db: Db; pubsub: PubSub; logger: Logger }) {
    this.#task = new PeriodicTask("watch", ACTIVE_POLL_MS, dependencies.logger, () => this.#poll());
  }

  /** Yields true at once and after each change, and false when the caller should recheck what no write announces. */
  async *watch(threadId: string, options: { timeoutMs?: number; signal?: AbortSignal; includesStream?: boolean }) {
    const { pubsub } = this.dependencies;
    // Started on first use, as a service that is not started still serves long polls.
    if (this.#nextWatchId === 0 && !pubsub.closed) void this.#task.start();
    const topic = `watch ${this.#nextWatchId++}`;
    const thread = this.#threads.getOrInsert(threadId, {
      id: threadId,
      version: "",
      lastIndex: 0,
      watchCount: 0,
      changedAt: -Infinity,
    });
    let hasChanged = true;
    const onChange = () => {
      hasChanged = true;
      pubsub.emitLocally(topic);
    };
    using cleanup = new DisposableStack();
    cleanup.defer(pubsub.on(`thread ${threadId}`, onChange));
    if (options.includesStream) cleanup.defer(pubsub.on(getStreamTopic(threadId), onChange));
    thread.watchCount++;
    this.#topics.add(topic);
    cleanup.defer(() => {
      this.#topics.delete(topic);
      if (--thread.watchCount === 0) this.#threads.delete(threadId);
    });
    for await (const _ of pubsub.watch(topic, options.timeoutMs, options.signal, false)) {
      const isChange = hasChanged;
      hasChanged = false;
      yield isChange;
    }
  }

  close = () => this.#task.close();

  async #poll() {
    const { db, pubsub } = this.dependencies;
    const now = performance.now();
    const isFullPoll = now >= this.#nextFullPollAt;
    if (isFullPoll) {
      this.#nextFullPollAt = now + POLL_MS;
      this.#requestRechecks();
    }
    // Every write to an embedded database is this replica's, and is announced in memory.
    if (db.embedded || !(isFullPoll || pubsub.hasOtherReplicas)) return;
    const threads = [...this.#threads.values().filter(({ changedAt }) => isFullPoll || now - changedAt < ACTIVE_MS)];
    if (!threads.length) return;
    for (const latest of await readChangedVersions(db, threads)) {
      const thread = this.#threads.get(latest.id);
      if (!thread) continue;
      pubsub.emitLocally(latest.version === thread.version ? getStreamTopic(thread.id) : `thread ${thread.id}`);
      Object.assign(thread, latest, { changedAt: now });
    }
  }

  #requestRechecks() {
    for (const topic of [...this.#topics.values().take(RECHECKS_PER_POLL)]) {
      this.#topics.delete(topic);
      this.#topics.add(topic);
      this.dependencies.pubsub.emitLocally(topic);
    }
  }
}
