import type { RunnableConfig } from "@langchain/core/runnables";
import type { Checkpoint, CheckpointMetadata } from "@langchain/langgraph";
import { toPublicThreadId } from "../../../nodes/domain/thread-id.js";
import { isNestedGraphResuming, takeStartingGraph } from "../../../nodes/execution/langgraph/graph-start.js";
import {
  dropRemovedTriggers,
  findMissingTarget,
  listPendingTargets,
  MissingTarget,
  type Target,
} from "../../../nodes/execution/langgraph/graph-targets.js";
import type { Db } from "../db.js";
import { StateSizes } from "../state-size.js";
import type { ThreadSnapshot } from "../types.js";
import { type CheckpointRows, ThreadSaver } from "./thread-saver.js";

export type TaskWrites = [channel: string, value: unknown][];

/** The run that a saver serves. */
export interface SaverOwner {
  /** Whether the root graph continues from its checkpoint, and does not start again with new input. */
  readonly isResuming: boolean;
  /** Whether to keep what LangGraph has just written: a checkpoint, or a task's writes. */
  accept(task?: { id: string; writes: TaskWrites; root: boolean }): boolean;
  /** Whether a step may have this much state. If not, the thread fails. */
  acceptStateSize(byteCount: number): boolean;
  /** Resolves when the graph may continue: a full buffer is stored, and the event loop has had a turn. */
  applyBackpressure(): Promise<void>;
  /** Stores what is buffered. */
  flush(): Promise<void>;
  /** Aborts the run if the promise rejects, so that an infrastructure error does not fail the graph. */
  guard<T>(operation: Promise<T>): Promise<T>;
}

/** Values stay off the heap, as bytes, until their write is encoded. */
const toLazyBase64 = (bytes: unknown) =>
  bytes instanceof Uint8Array
    ? { toJSON: () => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("base64") }
    : null;

const getByteCount = (bytes: unknown) => (bytes instanceof Uint8Array ? bytes.length : 0);
const sumBytes = (rows: unknown[][], column: number) => rows.reduce((sum, row) => sum + getByteCount(row[column]), 0);
/** An estimate of an entry's size without its values, so that many small steps fill the buffer too. */
const ENTRY_OVERHEAD_BYTES = 500;

interface BufferEntry {
  checkpoint?: unknown[];
  blobs?: unknown[][];
  writes?: unknown[][];
  byteCount: number;
  /** It exceeds the limit on state. Later entries may build on it, so they are dropped with it. */
  isTooLarge?: boolean;
}

/** Buffers one run's checkpoints in order, so that they reach Postgres in one write with the ledger's changes. */
export class RunSaver extends ThreadSaver {
  /** The latest root checkpoint, if the run has made one. */
  latestId: string | undefined;
  /** For each namespace, the targets of its latest checkpoint and of the tasks that have finished since. */
  readonly #targets = new Map<string, Target[]>();
  bufferedBytes = 0;
  readonly #sizes = new StateSizes();
  #isTruncated = false;
  #entries: Promise<BufferEntry>[] = [];
  readonly #writtenNamespaces = new Set<string>();
  readonly #isNewThread: boolean;

  constructor(
    db: Db,
    { thread, checkpoint }: ThreadSnapshot,
    private readonly owner: SaverOwner,
  ) {
    super(db, thread.id, checkpoint);
    this.#isNewThread = !checkpoint;
    const storedBlobs = checkpoint?.blobs?.filter((blob) => blob !== null) ?? [];
    this.#sizes.addCheckpoint(
      "",
      storedBlobs.map(([channel, , value]) => [channel, Buffer.byteLength(value ?? "", "base64")]),
    );
  }

  get pendingTargets(): Target[] {
    return [...this.#targets.values()].flat();
  }

  /** Stops the run if the graph that continues from the checkpoint lacks one of its targets. */
  override async getTuple(config: RunnableConfig) {
    const graph = takeStartingGraph(config);
    const tuple = await super.getTuple(config);
    const namespace = config.configurable?.checkpoint_ns ?? "";
    if (!graph || !tuple) return tuple;
    if (!(namespace ? isNestedGraphResuming(config) : this.owner.isResuming)) {
      dropRemovedTriggers(graph, tuple.checkpoint);
      return tuple;
    }
    const writes = (tuple.pendingWrites ?? []).map(([, channel, value]): TaskWrites[number] => [channel, value]);
    const targets = listPendingTargets(namespace, [...Object.entries(tuple.checkpoint.channel_values), ...writes]);
    this.#targets.set(namespace, targets);
    const missing = findMissingTarget(graph, namespace, targets);
    return missing ? this.owner.guard(Promise.reject(new MissingTarget(missing))) : tuple;
  }

  override async put(
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    versions: Checkpoint["channel_versions"],
  ) {
    const { checkpoint_ns: namespace = "", checkpoint_id: parent } = config.configurable ?? {};
    if (this.owner.accept()) {
      if (namespace === "") {
        this.latestId = checkpoint.id;
        this.#targets.clear();
      }
      this.#targets.set(namespace, listPendingTargets(namespace, Object.entries(checkpoint.channel_values)));
      const row = [namespace, checkpoint.id, parent, this.encodeCheckpoint(checkpoint), metadata];
      const blobs = this.encodeBlobs(this.threadId, namespace, checkpoint.channel_values, versions);
      await this.#buffer(
        namespace,
        blobs.then((rows) => {
          const stateBytes = this.#sizes.addCheckpoint(
            namespace,
            rows.map((blob) => [blob[2], getByteCount(blob[5])]),
          );
          if (!this.owner.acceptStateSize(stateBytes)) return { byteCount: 0, isTooLarge: true };
          return {
            checkpoint: row,
            // A version with no row reads as empty.
            blobs: rows.flatMap(([, ...blob]) =>
              blob[3] === "empty" ? [] : [[...blob.slice(0, 4), toLazyBase64(blob[4])]],
            ),
            byteCount: sumBytes(rows, 5),
          };
        }),
      );
    }
    return {
      configurable: {
        thread_id: toPublicThreadId(this.threadId),
        checkpoint_ns: namespace,
        checkpoint_id: checkpoint.id,
      },
    };
  }

  override async putWrites(config: RunnableConfig, writes: TaskWrites, taskId: string, taskPath?: string) {
    const { checkpoint_ns: namespace = "", checkpoint_id: id } = config.configurable ?? {};
    if (!this.owner.accept({ id: taskId, writes, root: namespace === "" })) return;
    for (const target of listPendingTargets(namespace, writes)) this.#targets.getOrInsert(namespace, []).push(target);
    const rows = this.encodeWrites(this.threadId, namespace, id, taskId, writes, taskPath);
    await this.#buffer(
      namespace,
      rows.then((writeRows) => {
        const byteCount = sumBytes(writeRows, 8);
        const stepBytes = this.#sizes.addWrites(namespace, id, byteCount);
        if (!this.owner.acceptStateSize(stepBytes)) return { byteCount: 0, isTooLarge: true };
        return { writes: writeRows.map(([, ...row]: unknown[]) => row.with(7, toLazyBase64(row[7]))), byteCount };
      }),
    );
  }

  async #buffer(namespace: string, serialized: Promise<BufferEntry>) {
    const entry = serialized.then((sizedEntry) => {
      sizedEntry.byteCount += ENTRY_OVERHEAD_BYTES;
      this.bufferedBytes += sizedEntry.byteCount;
      return sizedEntry;
    });
    this.#writtenNamespaces.add(namespace);
    if (namespace === "") this.head = undefined;
    // State that cannot be serialized is the graph's error, which the caller gets.
    this.#entries.push(entry.catch(() => ({ byteCount: 0 })));
    await entry;
    await this.owner.applyBackpressure();
  }

  /** Removes and returns the entries buffered so far. */
  async take(): Promise<CheckpointRows & { byteCount: number }> {
    const buffered = await Promise.all(this.#entries.splice(0));
    const byteCount = buffered.reduce((sum, entry) => sum + entry.byteCount, 0);
    this.bufferedBytes -= byteCount;
    const entries = buffered.filter(({ isTooLarge = false }) => {
      this.#isTruncated ||= isTooLarge;
      return !this.#isTruncated;
    });
    // An upsert cannot affect one row twice.
    const deduplicateRows = (rows: unknown[][], key: (row: unknown[]) => string) => [
      ...new Map(rows.map((row) => [key(row), row])).values(),
    ];
    return {
      byteCount,
      checkpoints: deduplicateRows(
        entries.flatMap(({ checkpoint }) => (checkpoint ? [checkpoint] : [])),
        (row) => `${row[0]} ${row[1]}`,
      ),
      blobs: entries.flatMap(({ blobs }) => blobs ?? []),
      writes: deduplicateRows(
        entries.flatMap(({ writes }) => writes ?? []),
        (row) => `${row[0]} ${row[1]} ${row[2]} ${row[4]}`,
      ),
    };
  }

  protected override async read(namespace: string, id?: string) {
    if (this.#writtenNamespaces.has(namespace)) await this.owner.flush();
    // A namespace with a task id in it is as new as the root checkpoint that the task came from.
    else if (this.#isNewThread || (this.latestId && /^[^|]*:/.test(namespace))) return undefined;
    return this.owner.guard(super.read(namespace, id));
  }

  override async getDeltaChannelHistory(
    options: Parameters<ThreadSaver["getDeltaChannelHistory"]>[0],
  ): ReturnType<ThreadSaver["getDeltaChannelHistory"]> {
    return this.owner.guard(super.getDeltaChannelHistory(options));
  }
}
