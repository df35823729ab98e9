import { EventEmitter, once } from "node:events";
import type { RecordedEvent } from "../common/schemas/streams.js";
import { encodeEvent } from "../store/codecs/stream.js";
import type { PubSub } from "../store/pubsub.js";
import { getStreamTopic } from "../store/thread-watcher.js";
import type { OpenRun, StreamBatch, Thread, ThreadWrite, WriteResult } from "../store/types.js";
import type { Writer } from "../store/write.js";
import { toPlainValues } from "./values.js";

/** The longest time for which an event is only in memory. */
const FLUSH_MS = 25;
const BATCH_CHARACTERS = 64 * 1024;
/** Stored events beyond this are dropped from memory. A reader that is further behind reads the log. */
const RETAINED_CHARACTERS = 1024 * 1024;

export interface RecorderDependencies {
  writer: Writer;
  pubsub: PubSub;
}

interface Entry {
  event: RecordedEvent;
  line: Promise<string>;
  /** Set once it is stored. */
  characterCount?: number;
}

/** Encodes at once, as the graph may mutate the chunk. A chunk that the serializer rejects is stored as plain JSON. */
const createEntry = (event: RecordedEvent): Entry => ({
  event,
  line: (async () => encodeEvent(event))().catch(() => encodeEvent(toPlainValues(event) as RecordedEvent)),
});

function groupIntoBatches(lines: string[], previousIndex: number): StreamBatch[] {
  const batches: StreamBatch[] = [];
  for (const [offset, line] of lines.entries()) {
    const lastIndex = previousIndex + offset + 1;
    const batch = batches.at(-1);
    if (batch && batch.body.length < BATCH_CHARACTERS)
      Object.assign(batch, { lastIndex, body: `${batch.body}\n${line}` });
    else batches.push({ lastIndex, body: line });
  }
  return batches;
}

/** The stream events of one lease. Local readers get them from memory, and the log in batches. It never waits for a reader. */
export class StreamRecorder {
  /** Whether no earlier lease has recorded events of this run. */
  readonly isFirstLease: boolean;
  isClosed = false;
  readonly #entries: Entry[] = [];
  /** Chunks that report a pause. They are stored only with the pause, and are read from the log. */
  readonly #pauseEntries: Entry[] = [];
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #evictedCount = 0;
  #storedCount = 0;
  #retainedCharacters = 0;
  #lastWrite: Promise<unknown> = Promise.resolve();
  #flushTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly dependencies: RecorderDependencies,
    readonly thread: Thread,
    readonly run: OpenRun,
  ) {
    const attempt = run.leaseCount + (thread.state.failureCount ?? 0);
    this.isFirstLease = attempt <= 1 && thread.fence <= run.startFence + 1;
    if (attempt > 1) this.record({ type: "restart", attempt });
  }

  get lastIndex() {
    return this.#evictedCount + this.#entries.length;
  }

  /** Whether every event after `index` is, or will be, in memory. */
  retainsEventsAfter = (index: number) => index >= this.#evictedCount;

  getEvent = (index: number) => this.#entries[index - this.#evictedCount - 1]?.event;

  /** Resolves after the next event, `close`, or the abort of `signal`. */
  waitForChange = (signal?: AbortSignal) => once(this.#changes, "change", { signal }).catch(() => {});

  record(event: RecordedEvent, isPause = false) {
    if (this.isClosed) return;
    (isPause ? this.#pauseEntries : this.#entries).push(createEntry(event));
    this.#changes.emit("change");
    this.#scheduleFlush();
  }

  /**
   * Stores `write` with the pending events, so that no checkpoint is ahead of the log. Writes are serialized, so that
   * the log has no gap.
   */
  store(write: ThreadWrite, submit: (write: ThreadWrite) => Promise<WriteResult>): Promise<WriteResult> {
    const result = this.#lastWrite.then(async () => {
      const pending = this.#entries.slice(this.#storedCount - this.#evictedCount);
      const lines = await Promise.all(pending.map(({ line }) => line));
      const batches = groupIntoBatches(lines, this.#storedCount);
      const { status, state } = write.set ?? {};
      if (status === "waiting") {
        const pauseLines = await Promise.all(this.#pauseEntries.map(({ line }) => line));
        const pauseBatches = groupIntoBatches(pauseLines, this.#storedCount + lines.length);
        batches.push(...pauseBatches.map((batch) => ({ ...batch, isPause: true })));
      }
      const failure = status === "failed" ? ({ status: "error", error: state?.error } as const) : undefined;
      const byteCount = lines.reduce((sum, { length }) => sum + length, write.byteCount ?? 0);
      const reply = await submit({ ...write, byteCount, stream: { batches, failure } });
      if (reply.verdict === "stored") this.#markStored(pending, lines);
      if (reply.verdict === "fenced" || (reply.verdict === "stored" && status)) this.close();
      return reply;
    });
    this.#lastWrite = result.catch(() => {});
    return result;
  }

  close() {
    this.isClosed = true;
    clearTimeout(this.#flushTimer);
    this.#changes.emit("change");
  }

  #markStored(entries: Entry[], lines: string[]) {
    for (const [offset, entry] of entries.entries()) {
      entry.characterCount = lines[offset]?.length ?? 0;
      this.#retainedCharacters += entry.characterCount;
    }
    this.#storedCount += entries.length;
    let evictionCount = 0;
    while (this.#retainedCharacters > RETAINED_CHARACTERS) {
      this.#retainedCharacters -= this.#entries[evictionCount++]?.characterCount ?? 0;
    }
    this.#entries.splice(0, evictionCount);
    this.#evictedCount += evictionCount;
    if (entries.length) this.dependencies.pubsub.emit(getStreamTopic(this.thread.id));
  }

  #scheduleFlush() {
    if (this.isClosed || this.#storedCount === this.lastIndex) return;
    this.#flushTimer ??= setTimeout(async () => {
      const { id, fence } = this.thread;
      // After an error the events stay pending, and the next write stores them.
      const isStored = await this.store({ thread: id, fence }, (write) => this.dependencies.writer.write(write)).then(
        () => true,
        () => false,
      );
      this.#flushTimer = undefined;
      if (isStored) this.#scheduleFlush();
    }, FLUSH_MS);
  }
}
