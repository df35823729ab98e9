import { EventEmitter } from "node:events";
import type { Db } from "./db.js";

/** `NOTIFY` commits under one server-wide lock, so messages are batched and sent separately from the writes. */
const BATCH_DELAY_MS = 20;
/** A payload must stay under 8000 bytes. */
const MAX_PAYLOAD_BYTES = 6000;
const POLL_MS = 1000;
const MAX_TIMER_MS = 2 ** 31 - 1;

/** Publishes topics to all replicas. Delivery is best effort: it reduces latency, and every subscriber also polls. */
export class PubSub {
  /** While false, `NOTIFY` is skipped. */
  hasOtherReplicas = true;
  readonly #events = new EventEmitter().setMaxListeners(0);
  readonly #origin = crypto.randomUUID();
  readonly #outgoing = new Set<string>();
  closed = false;
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly db: Db) {}

  listen() {
    if (this.db.embedded) return;
    this.db.listen(this.db.schema, (payload) => {
      const [origin, ...topics] = payload.split("\n");
      if (origin !== this.#origin) for (const topic of topics) this.#events.emit(topic);
    });
  }

  /** A thread, or one of its requests, has changed. */
  notifyThreadChanged(threadId: string) {
    this.emit(`thread ${threadId}`);
    this.emit("change");
  }

  emitLocally(topic: string) {
    this.#events.emit(topic);
  }

  emit(topic: string) {
    this.emitLocally(topic);
    if (this.db.embedded || !this.hasOtherReplicas || this.closed) return;
    this.#outgoing.add(topic);
    this.#timer ??= setTimeout(() => this.#send(), BATCH_DELAY_MS);
  }

  /** Subscribes to `topic` and returns the unsubscribe function. The topic "change" covers every thread. */
  on(topic: string, listener: () => void): () => void {
    this.#events.on(topic, listener);
    return () => this.#events.off(topic, listener);
  }

  async #send() {
    this.#timer = undefined;
    const payloads = [];
    let payload: string = this.#origin;
    for (const topic of this.#outgoing) {
      if (Buffer.byteLength(payload) > MAX_PAYLOAD_BYTES) {
        payloads.push(payload);
        payload = this.#origin;
      }
      payload += `\n${topic}`;
    }
    this.#outgoing.clear();
    await this.db
      .query("select pg_notify($1, payload) from unnest($2::text[]) as payload", [
        this.db.schema,
        [...payloads, payload],
      ])
      .catch(() => {});
  }

  /** Yields immediately, then after each message on `topic` and, with `polls`, each second, until the timeout or abort. */
  async *watch(topic: string, timeoutMs = Infinity, signal?: AbortSignal, polls = true): AsyncGenerator<void> {
    const deadline = performance.now() + timeoutMs;
    let isSignaled = false;
    let wakeWatcher = () => {};
    const listener = () => {
      isSignaled = true;
      wakeWatcher();
    };
    const unsubscribers = [this.on(topic, listener), this.on("close", listener)];
    signal?.addEventListener("abort", listener);
    try {
      for (;;) {
        isSignaled = false;
        yield;
        const remainingMs = deadline - performance.now();
        if (remainingMs <= 0 || signal?.aborted || this.closed) return;
        if (isSignaled) continue;
        await new Promise<void>((resolve) => {
          const timer = setTimeout(resolve, Math.min(remainingMs, polls ? POLL_MS : MAX_TIMER_MS));
          wakeWatcher = () => resolve(clearTimeout(timer));
        });
      }
    } finally {
      for (const unsubscribe of unsubscribers) unsubscribe();
      signal?.removeEventListener("abort", listener);
    }
  }

  /** Ends every watch, and sends the pending batch. */
  async close() {
    this.closed = true;
    this.#events.emit("close");
    clearTimeout(this.#timer);
    if (this.#outgoing.size) await this.#send();
  }
}
