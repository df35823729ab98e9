import { END } from "@langchain/langgraph";
import { v7 as uuid } from "uuid";
import { Problem } from "../../../nodes/common/errors.js";
import { computeDigest } from "../../../nodes/common/json.js";
import { parseRequestInput } from "../../../nodes/common/options.js";
import { getTenant } from "../../../nodes/domain/request.js";
import type { Actor } from "../../auth/identity.js";
import type { RunCreate, RunStreamMode } from "../../common/schemas/langgraph.js";
import type { RunRequest, RunView, StreamMode } from "../../common/schemas/streams.js";
import { TurnConfigBody } from "../../common/schemas/threads.js";
import { findFirstCheckpointId } from "../../store/checkpoint-history.js";
import type { Db } from "../../store/db.js";
import type { ServedBy } from "../../store/served-interrupts.js";
import { requirePermission, requireUnrestrictedKey, type ThreadAccess } from "../threads/access.js";
import { createConflictError, isAtBreakpoint } from "../threads/commands.js";
import type { StreamService } from "../threads/stream-service.js";
import type { ThreadService } from "../threads/thread-service.js";
import type { AssistantService } from "./assistant-service.js";
import type { ChatThreadService } from "./chat-thread-service.js";
import type { InterruptService } from "./interrupt-service.js";
import { RunQueue } from "./run-queue.js";

interface Dependencies {
  db: Db;
  assistants: AssistantService;
  chatThreads: ChatThreadService;
  interrupts: InterruptService;
  threads: ThreadService;
  streams: StreamService;
}

/** What is stored with a run that input started. */
export interface RunMetadata {
  /** Of the request, to recognize its retries. */
  digest?: string;
  /** The checkpoint that `rollback` returns to. Null for a thread's first run. */
  baseCheckpointId?: string | null;
  strategy?: RunCreate["multitask_strategy"];
  streamModes?: RunStreamMode[];
  client?: RunCreate["metadata"];
}

export interface StartedRuns {
  /** Oldest first. Decisions on parallel calls can start several. Empty if the thread did not move. */
  runIds: string[];
  isResume: boolean;
  mayInspect: boolean;
}

interface Submission {
  actor: Actor;
  id: string;
  body: RunCreate;
  digest: string;
  signal?: AbortSignal;
}

const MAX_RUNS_PER_RESUME = 100;

export const getRunMetadata = (run: RunView | undefined) => (run?.metadata ?? {}) as RunMetadata;

export const toStreamModes = (modes: RunStreamMode[]): StreamMode[] => [
  ...new Set(modes.map((mode) => (mode === "messages-tuple" ? "messages" : mode))),
];

export const getRequestedModes = ({ stream_mode }: RunCreate): RunStreamMode[] =>
  stream_mode?.length ? stream_mode : ["values"];

const hasErrorCode = (error: unknown, ...codes: string[]) => error instanceof Problem && codes.includes(error.code);

function parseTurn({ config, context, metadata, checkpoint, checkpoint_id }: RunCreate) {
  // The URL names the thread.
  const { thread_id: _, checkpoint_id: configuredId, ...configurable } = config?.configurable ?? {};
  const turnConfig = parseRequestInput(TurnConfigBody, {
    configurable: Object.keys(configurable).length ? configurable : undefined,
    context,
    metadata: (metadata ?? config?.metadata) && { ...config?.metadata, ...metadata },
    tags: config?.tags,
    runName: config?.run_name,
    recursionLimit: config?.recursion_limit,
  });
  return { turnConfig, checkpointId: checkpoint?.checkpoint_id ?? checkpoint_id ?? configuredId?.toString() };
}

/** Starts the runs that LangGraph's clients request, with their multitask strategies. */
export class ChatRunService {
  readonly #queue = new RunQueue<StartedRuns>();

  constructor(private readonly dependencies: Dependencies) {}

  /** Resolves once the input or the decisions are stored. An identical request during its run joins that run. */
  async create(actor: Actor, id: string, body: RunCreate, signal?: AbortSignal): Promise<StartedRuns> {
    const { command, input, multitask_strategy = "enqueue", on_disconnect } = body;
    this.dependencies.assistants.get(body.assistant_id);
    const commandCount = Number(command?.resume !== undefined) + Number(command?.goto !== undefined);
    if (command && (commandCount !== 1 || Object.keys(input ?? {}).length)) {
      const detail = "A command must have either `resume` or `goto`, and cannot be combined with input.";
      throw new Problem("unsupported_option", { status: 422, detail, remedy: "Send them in separate runs." });
    }
    const digest = computeDigest(body);
    const submission = { actor, id, body, digest, signal: on_disconnect === "cancel" ? signal : undefined };
    const queueKey = JSON.stringify([getTenant(actor.user), actor.user.id, id]);
    return this.#queue.submit(queueKey, digest, !command && multitask_strategy === "enqueue", () =>
      command ? this.#runCommand(submission) : this.#runInput(submission),
    );
  }

  /** Returns the thread's values and interrupts after `run`, or the run's error. */
  async getResult(actor: Actor, id: string, run: RunView | undefined, servedBy: ServedBy) {
    const { threads, interrupts } = this.dependencies;
    if (run?.status === "error") return { error: run.error };
    const { own, approval } = await interrupts.serve(await threads.find(actor, id), servedBy);
    return { values: (await threads.get(actor, id)).values, interrupts: [...own, ...approval] };
  }

  async #runCommand({ actor, id, body, digest }: Submission): Promise<StartedRuns> {
    const { chatThreads, interrupts, streams, threads } = this.dependencies;
    const access = await threads.find(actor, id);
    this.#assertSameGraph(access, body);
    const result = { runIds: [], isResume: true, mayInspect: access.permissions.inspect };
    if (body.command?.goto) {
      await chatThreads.updateState(actor, id, { values: null, asNode: END });
      return result;
    }
    const openRunId = access.thread.openRun?.runId;
    if (openRunId && openRunId === (await interrupts.findResumeRunId(access, digest))) {
      return { ...result, runIds: [openRunId] };
    }

    const modes = result.mayInspect ? toStreamModes(getRequestedModes(body)) : [];
    await streams.join(async () => actor, id, { modes, subgraphs: result.mayInspect && body.stream_subgraphs });
    const [previous] = await streams.listRuns(actor, id, { limit: 1 });
    const { checkpointId } = parseTurn(body);
    await interrupts.resume(actor, access, { resume: body.command?.resume, digest, checkpointId });
    const runs = await streams.listRuns(actor, id, { limit: MAX_RUNS_PER_RESUME });
    const previousIndex = runs.findIndex((run) => run.id === previous?.id);
    const newRunCount = previousIndex < 0 ? runs.length : previousIndex + Number(previous?.status === "running");
    const runIds = runs.slice(0, newRunCount).map((run) => run.id);
    if (runIds[0]) await interrupts.recordResumeRun(access, runIds[0]);
    return { ...result, runIds: runIds.reverse() };
  }

  async #runInput(submission: Submission): Promise<StartedRuns> {
    const { actor, id, body, digest } = submission;
    const { chatThreads, streams } = this.dependencies;
    const toResult = (runId?: string) => ({ runIds: runId ? [runId] : [], isResume: false, mayInspect: true });
    const turn = parseTurn(body);
    requireUnrestrictedKey(actor);
    for (let isFirstAttempt = true; ; isFirstAttempt = false) {
      const access = await chatThreads.find(actor, id).catch(async (error) => {
        if (body.if_not_exists !== "create" || !hasErrorCode(error, "not_found")) throw error;
        await chatThreads.create(actor, { thread_id: id, if_exists: "do_nothing" });
        return chatThreads.find(actor, id);
      });
      const isRunning = access?.thread.status === "running";
      if (access) {
        requirePermission(access, "input");
        this.#assertSameGraph(access, body);
      }
      const [latest] = access && (isRunning || !isFirstAttempt) ? await streams.listRuns(actor, id, { limit: 1 }) : [];
      const isIdentical = getRunMetadata(latest).digest === digest;
      if (isIdentical && (latest?.status === "running" || !isFirstAttempt)) return toResult(latest?.id);
      if (isRunning) {
        turn.checkpointId = (await this.#endOpenRun(submission, access, latest)) ?? turn.checkpointId;
        continue;
      }
      try {
        return toResult(await this.#startTurn(submission, access, turn));
      } catch (error) {
        // Another request started a run first.
        const isRace = access
          ? hasErrorCode(error, "thread_running")
          : hasErrorCode(error, "thread_exists", "not_found");
        if (!isRace || (!access && !isFirstAttempt)) throw error;
      }
    }
  }

  /** Applies the multitask strategy. Returns the checkpoint to continue from after a rollback. */
  async #endOpenRun({ actor, id, body, signal }: Submission, { thread }: ThreadAccess, run: RunView | undefined) {
    const { db, threads, streams } = this.dependencies;
    const { multitask_strategy: strategy = "enqueue" } = body;
    if (strategy === "reject") {
      throw createConflictError("thread_running", thread, "is running", "Wait, or use another multitask_strategy.");
    }
    // The run has ended meanwhile, or has no record yet, which joining creates.
    if (run?.status !== "running") return void (await streams.join(async () => actor, id, { modes: [] }));
    if (strategy === "enqueue") {
      if ((await streams.waitForRun(actor, id, run.id, signal)).status !== "running") return undefined;
      throw new Problem("closed", { status: 503, detail: "The queued run was not started.", remedy: "Send it again." });
    }
    await threads.cancelRun(actor, id, run.id);
    const { baseCheckpointId } = getRunMetadata(run);
    if (strategy === "interrupt" || baseCheckpointId === undefined) return undefined;
    return baseCheckpointId ?? findFirstCheckpointId(db, thread.id);
  }

  /** Returns the id of the new run, or undefined if there is nothing to run. */
  async #startTurn(
    { actor, id, body, digest }: Submission,
    access: ThreadAccess | undefined,
    { turnConfig, checkpointId }: ReturnType<typeof parseTurn>,
  ) {
    const { threads, streams } = this.dependencies;
    const { assistant_id: graph, input, multitask_strategy: strategy } = body;
    const streamModes = getRequestedModes(body);
    const baseCheckpointId = checkpointId ?? access?.thread.head ?? null;
    const metadata = { digest, baseCheckpointId, strategy, streamModes, client: body.metadata } satisfies RunMetadata;
    const runId = uuid();
    const stream: RunRequest = { runId, modes: toStreamModes(streamModes), subgraphs: body.stream_subgraphs, metadata };
    if (!access) {
      if (input === undefined || checkpointId) {
        const detail = `Thread ${id} has no checkpoint to continue from.`;
        throw new Problem("invalid_request", { status: 400, detail, remedy: "Send input, and no checkpoint." });
      }
      await threads.start(actor, { id, graph, input, stream, ...turnConfig });
      // A start is idempotent, so a concurrent request may have created the thread with its own run.
      return (await streams.getRun(actor, id, runId)).id;
    }
    if (input !== undefined || checkpointId || isAtBreakpoint(access.thread)) {
      const onPending = strategy === "reject" ? "refuse" : "cancel";
      await threads.sendInput(actor, id, { input, checkpointId, onPending, stream, ...turnConfig }, graph);
      return runId;
    }
    if (access.thread.status !== "failed") return undefined;
    await threads.retry(actor, id, { configurable: turnConfig.configurable, context: turnConfig.context, stream });
    return runId;
  }

  #assertSameGraph({ thread }: ThreadAccess, { assistant_id }: RunCreate) {
    if (thread.graph === assistant_id) return;
    throw createConflictError("other_graph", thread, `belongs to the graph ${thread.graph}`, "Start a new thread.");
  }
}
