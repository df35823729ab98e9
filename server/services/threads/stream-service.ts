import type { z } from "zod";
import { Problem } from "../../../nodes/common/errors.js";
import { getTenant } from "../../../nodes/domain/request.js";
import type { Actor } from "../../auth/identity.js";
import { createNotFoundError } from "../../auth/permissions.js";
import type { RunQuery, RunView, StreamEvent } from "../../common/schemas/streams.js";
import type { StoredRun } from "../../store/codecs/stream.js";
import { listRuns, pruneStreams, readThreadHeader, requestStream, type StreamPosition } from "../../store/streams.js";
import type { Thread } from "../../store/types.js";
import { createExpiredError, formatPosition, type ReaderDependencies, StreamReader } from "./stream-reader.js";
import { type ChunkFilter, StreamViewer, type ViewerDependencies } from "./stream-viewer.js";

/** How long a run's events can be replayed after its end. */
const RETENTION_MS = 3_600_000;
/** The event id that replays every retained event. */
const REPLAY_ALL = "-1";

export interface JoinOptions extends ChunkFilter {
  /** Streams only this run, by default from its start. */
  runId?: string;
  /** The id of the last event received. Default without `runId`: the current end of the stream. */
  after?: string;
  /** Without `runId`, the stream ends with the next run, with the thread (the default), or never. */
  until?: "pause" | "end" | "never";
  signal?: AbortSignal;
}

/** `initialId` resumes the stream before it has yielded an event. */
export type EventStream = AsyncGenerator<StreamEvent> & { initialId: string };

function parseEventId(id: string, thread: Thread): StreamPosition {
  if (id === REPLAY_ALL) return { fence: -1, index: 0 };
  const [, fence, index] = /^(-1|\d{1,9})-(\d{1,9})$/.exec(id) ?? [];
  if (fence && Number(fence) <= thread.fence) return { fence: Number(fence), index: Number(index) };
  throw new Problem("invalid_cursor", {
    status: 400,
    detail: `${JSON.stringify(id.slice(0, 50))} is not the id of an event of this thread.`,
    remedy: `Send the id of the last event received, or ${REPLAY_ALL} to replay all.`,
  });
}

/** The use cases of runs and their streams. Every `threadId` is a public thread id. */
export class StreamService {
  constructor(private readonly dependencies: ReaderDependencies & ViewerDependencies) {}

  /** Newest first. Only the runs of streamed turns are recorded. */
  async listRuns(actor: Actor, threadId: string, query: z.output<typeof RunQuery> & { id?: string } = {}) {
    const { thread } = await this.#readHeader(actor, threadId);
    const runs = await listRuns(this.dependencies.db, thread.id, query);
    const viewer = new StreamViewer(this.dependencies, async () => actor, thread, { modes: [] });
    await viewer.refresh();
    return runs.map((run) => viewer.toRunView(run));
  }

  async getRun(actor: Actor, threadId: string, runId: string): Promise<RunView> {
    const [run] = await this.listRuns(actor, threadId, { id: runId, limit: 1 });
    if (!run) throw createNotFoundError("run");
    return run;
  }

  /** Returns the run once it has ended, or as it is when `signal` aborts. */
  async waitForRun(actor: Actor, threadId: string, runId: string, signal?: AbortSignal): Promise<RunView> {
    await Array.fromAsync(await this.join(async () => actor, threadId, { runId, modes: [], signal }));
    return this.getRun(actor, threadId, runId);
  }

  /**
   * Checks access and fixes the position before it resolves. Without `runId`, also adds `modes` to the later runs of
   * the thread's turn. `authenticate` is called repeatedly, so that revoking access ends the iteration.
   */
  async join(authenticate: () => Promise<Actor>, threadId: string, options: JoinOptions = {}): Promise<EventStream> {
    const { db, runner } = this.dependencies;
    const { runId, after, modes, subgraphs, signal, until = "end" } = options;
    // A run that has just started on this replica is joined without a query.
    const localRecorder = after === undefined ? runner.getRecorder(threadId) : undefined;
    const recorder = localRecorder?.isFirstLease && localRecorder.run.runId === runId ? localRecorder : undefined;
    const actor = await authenticate();
    const { thread, lastIndex } = recorder ?? (await this.#readHeader(actor, threadId));
    const viewer = new StreamViewer(this.dependencies, authenticate, thread, options);
    await viewer.refresh(actor);

    const { fence } = thread;
    const isLocal = localRecorder?.thread.id === thread.id && localRecorder.thread.fence === fence;
    let position = after === undefined ? undefined : parseEventId(after, thread);
    if (runId === undefined) {
      position ??= { fence, index: isLocal ? localRecorder.lastIndex : lastIndex };
      await requestStream(db, thread.id, { modes: modes ?? [], subgraphs });
    } else {
      const run = recorder ? { ...recorder.run, endFence: Infinity } : await this.#findRun(thread, runId);
      if (!position || position.fence < run.startFence) position = { fence: run.startFence - 1, index: 0 };
      if (position.fence >= run.endFence) return Object.assign((async function* () {})(), { initialId: after ?? "" });
      if ("isPruned" in run && run.isPruned && viewer.receivesChunks) throw createExpiredError(runId);
    }
    const isLastRun = ({ status, endFence }: StoredRun) =>
      runId !== undefined || until === "pause" || (until === "end" && status !== "interrupted" && endFence >= fence);
    const reader = new StreamReader(this.dependencies, viewer, {
      threadId: thread.id,
      after: position,
      isLastRun,
      endsWithThread: runId !== undefined || until !== "never",
      skipsPrunedRuns: runId === undefined && position.fence < 0,
      recorder,
      signal,
    });
    return Object.assign(reader.iterateEvents(), { initialId: formatPosition(position) });
  }

  /** A `PeriodicTask` step. */
  prune = () => pruneStreams(this.dependencies.db, RETENTION_MS);

  async #readHeader({ user }: Actor, threadId: string) {
    const header = await readThreadHeader(this.dependencies.db, getTenant(user), threadId);
    if (!header) throw createNotFoundError("thread");
    return header;
  }

  async #findRun(thread: Thread, id: string) {
    const [run] = await listRuns(this.dependencies.db, thread.id, { id, limit: 1 });
    if (!run) throw createNotFoundError("run");
    return run;
  }
}
