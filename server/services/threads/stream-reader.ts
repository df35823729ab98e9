import { Problem } from "../../../nodes/common/errors.js";
import type { RecordedEvent, StreamEvent } from "../../common/schemas/streams.js";
import type { Runner } from "../../runner/runner.js";
import type { StreamRecorder } from "../../runner/stream-recorder.js";
import { decodeEvent, type StoredRun } from "../../store/codecs/stream.js";
import type { Db } from "../../store/db.js";
import { isUnavailable } from "../../store/postgres.js";
import { readStreamPage, type StreamPage, type StreamPosition } from "../../store/streams.js";
import type { ThreadWatcher } from "../../store/thread-watcher.js";
import type { StreamViewer } from "./stream-viewer.js";

export interface ReaderDependencies {
  db: Db;
  runner: Runner;
  watcher: ThreadWatcher;
}

export interface ReaderOptions {
  threadId: string;
  /** The position of the last event that the caller has. */
  after: StreamPosition;
  /** Whether the stream ends with this run. */
  isLastRun(run: StoredRun): boolean;
  /** Whether the stream ends once the thread has ended and no event remains. */
  endsWithThread: boolean;
  /** Whether missing chunks of a pruned run are skipped. Otherwise they are an error. */
  skipsPrunedRuns: boolean;
  /** The first lease of the run that starts after `after`, if it is on this replica. */
  recorder?: StreamRecorder;
  signal?: AbortSignal;
}

export const formatPosition = ({ fence, index }: StreamPosition) => `${fence}-${index}`;

export const createExpiredError = (runId: string) =>
  new Problem("stream_expired", {
    status: 410,
    detail: `The events of run ${runId} have been pruned.`,
    remedy: "Read the thread's state, and join its stream without Last-Event-ID.",
  });

/** Iterates one thread's stream for one viewer. It holds at most one page, and reads the next only on demand. */
export class StreamReader {
  #position: StreamPosition;

  constructor(
    private readonly dependencies: ReaderDependencies,
    private readonly viewer: StreamViewer,
    private readonly options: ReaderOptions,
  ) {
    this.#position = options.after;
  }

  async *iterateEvents(): AsyncGenerator<StreamEvent> {
    const { threadId, signal, recorder } = this.options;
    if (recorder && !this.viewer.isDeferred) {
      yield { type: "start", ...this.#advance(recorder.run.runId, recorder.run.startFence, 0) };
      this.#position = { fence: recorder.thread.fence, index: 0 };
      yield* this.#followRecorder(recorder);
    }
    let isCurrent = false;
    for await (const hasChanged of this.dependencies.watcher.watch(threadId, { signal, includesStream: true })) {
      try {
        await this.viewer.refreshIfStale();
        if (isCurrent && !hasChanged) continue;
        isCurrent = false;
        if (yield* this.#readAvailableEvents()) return;
        isCurrent = true;
      } catch (error) {
        // The watcher's next recheck repeats the read.
        if (!isUnavailable(error)) throw error;
      }
    }
    if (signal?.aborted) return;
    throw new Problem("closed", { status: 503, detail: "The service is closed.", remedy: "Join on another replica." });
  }

  /** Returns whether the stream has ended. */
  async *#readAvailableEvents(): AsyncGenerator<StreamEvent, boolean> {
    const { db, runner } = this.dependencies;
    const { threadId, signal, isLastRun, endsWithThread } = this.options;
    while (!signal?.aborted) {
      // Obtained before the page, which therefore has every event of earlier leases.
      const recorder = runner.getRecorder(threadId);
      if (recorder && this.#canFollow(recorder)) yield* this.#followRecorder(recorder);
      const page = await readStreamPage(db, threadId, this.#position, this.viewer.receivesChunks);
      const { run, threadStatus } = page;
      if (!run) return endsWithThread && threadStatus !== "running" && threadStatus !== "waiting";
      const isOpen = run.status === "running";
      const isStarting = this.#position.fence < run.startFence;
      if (isStarting || !isOpen) await this.viewer.refresh();
      if (run.isPruned && this.viewer.receivesChunks && !this.options.skipsPrunedRuns) throw createExpiredError(run.id);
      if (isStarting) yield { type: "start", ...this.#advance(run.id, run.startFence, 0) };
      if (isOpen && this.viewer.isDeferred) return false;
      yield* this.#decodeBatches(run.id, page);
      if (page.hasMore) continue;
      if (!isOpen) {
        const { status, error } = this.viewer.toRunView(run);
        yield { type: "end", status, error, ...this.#advance(run.id, run.endFence, 0) };
        if (isLastRun(run)) return true;
      } else if (recorder?.run.runId === run.id && this.#position.fence < recorder.thread.fence) {
        this.#position = { fence: recorder.thread.fence, index: 0 };
      } else if (!recorder || recorder.isClosed || !this.#canFollow(recorder)) return false;
    }
    return true;
  }

  #canFollow(recorder: StreamRecorder) {
    const { fence, index } = this.#position;
    return !this.viewer.isDeferred && fence === recorder.thread.fence && recorder.retainsEventsAfter(index);
  }

  /** Yields events from memory until the lease ends, or this reader falls too far behind. */
  async *#followRecorder(recorder: StreamRecorder) {
    const { signal } = this.options;
    while (!signal?.aborted && this.#canFollow(recorder)) {
      const { fence, index } = this.#position;
      const event = recorder.getEvent(index + 1);
      if (event) yield* this.#deliverEvent(event, recorder.run.runId, fence, index + 1);
      else if (recorder.isClosed) return;
      else await recorder.waitForChange(signal);
    }
  }

  async *#decodeBatches(runId: string, { batches }: StreamPage) {
    for (const { fence, lastIndex, body } of batches) {
      const lines = body.split("\n");
      for (const [offset, line] of lines.entries()) {
        const index = lastIndex - lines.length + offset + 1;
        if (fence === this.#position.fence && index <= this.#position.index) continue;
        yield* this.#deliverEvent(await decodeEvent(line), runId, fence, index);
      }
    }
  }

  async *#deliverEvent(event: RecordedEvent, runId: string, fence: number, index: number): AsyncGenerator<StreamEvent> {
    await this.viewer.refreshIfStale();
    const visibleEvent = this.viewer.filterEvent(event);
    const identity = this.#advance(runId, fence, index);
    if (visibleEvent) yield { ...visibleEvent, ...identity };
  }

  #advance(runId: string, fence: number, index: number) {
    this.#position = { fence, index };
    return { id: formatPosition(this.#position), runId };
  }
}
