import { addAbortListener } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Problem } from "../../nodes/common/errors.js";
import { abandonRequest } from "../../nodes/domain/approval.js";
import type { ApprovalRequest } from "../../nodes/domain/request.js";
import { guardStorage, type ToolPatterns } from "../../nodes/execution/guard.js";
import { createCheckpointerConfig, createRunConfig } from "../../nodes/execution/langgraph/config.js";
import { MissingTarget } from "../../nodes/execution/langgraph/graph-targets.js";
import type { Run } from "../../nodes/execution/ports.js";
import { isPause } from "../../nodes/gate.js";
import { IN_PROCESS } from "../auth/identity.js";
import { toLoggableError } from "../common/logger.js";
import { reserveRunSlots } from "../store/caller-limits.js";
import { ItemStore } from "../store/item-store.js";
import { incrementCrashCount, type LeasableThread } from "../store/leases.js";
import { readThread } from "../store/threads.js";
import type { Thread, ThreadCommand, ThreadSnapshot } from "../store/types.js";
import { type BufferDependencies, CheckpointBuffer } from "./checkpoint-buffer.js";
import { Continuation } from "./continuation.js";
import { LeaseLostError, type LedgerDependencies, ThreadLedger } from "./ledger.js";
import { countWriteFailure, createCrashError, findWriteError, MAX_CRASHES } from "./limits.js";
import { addMissingToolResults } from "./missing-tool-results.js";
import { isSuspect, type Quarantine } from "./quarantine.js";
import type { Graph } from "./registry.js";
import { describeInvalidAnswer } from "./rejected-answer.js";
import { RequestTracker } from "./request-tracker.js";
import { RunControl } from "./run-control.js";
import { createRunPort, type RunPortDependencies } from "./run-port.js";
import { type GraphResult, streamGraph } from "./stream-graph.js";
import { type RecorderDependencies, StreamRecorder } from "./stream-recorder.js";
import { BREAKPOINT, decodeCommand, encodeCommand, toGraphInput } from "./thread-command.js";
import {
  markDone,
  markFailed,
  markPaused,
  markStranded,
  scheduleRetry,
  type ThreadUpdate,
} from "./thread-transitions.js";
import { type LocalConfigs, toRunnableConfig } from "./turn-config.js";

export interface RunDependencies
  extends LedgerDependencies,
    BufferDependencies,
    RunPortDependencies,
    RecorderDependencies {
  quarantine: Quarantine;
  localConfigs: LocalConfigs;
  ungatedTools: ToolPatterns;
}

export interface RunOptions {
  /** The thread's stored command, if the caller has it in memory. */
  command?: ThreadCommand;
  /** Whether a decision arrived during the previous run. */
  isInBurst: boolean;
  /** Set if a poll found the thread. */
  polled?: LeasableThread;
  /** Set if the previous run left the thread running. */
  continuation?: Continuation;
}

/** The thread at the end of a run, which saves a waiting caller a query. */
export interface RunResult {
  thread: Thread;
  requests: ApprovalRequest[];
  values: unknown;
}

/** How long to wait for the other calls of a paused task to reach the gate. */
const STRAGGLER_MS = 1000;
/** The maximum delay for batching decisions, at one millisecond for each waiting call. */
const MAX_BATCH_DELAY_MS = 500;

const createAbortError = () =>
  new Problem("aborted", { detail: "The caller's signal aborted the run.", remedy: "Retry it, or send new input." });

/**
 * One run of a thread, from acquiring its lease to the write that releases it. The gate's nodes change requests
 * through `createRunPort`, LangGraph writes to a `CheckpointBuffer`, and this class decides how the run ends.
 */
export class ThreadRun {
  readonly thread: Thread;
  readonly control = new RunControl();
  continuation: Continuation | undefined;
  /** Set if the thread's turn is streamed. */
  readonly recorder: StreamRecorder | undefined;
  readonly #tracker: RequestTracker;
  #lastWriteError: unknown;

  constructor(
    private readonly dependencies: RunDependencies,
    private readonly snapshot: ThreadSnapshot,
    private readonly options: RunOptions,
  ) {
    this.thread = snapshot.thread;
    this.recorder = this.thread.openRun && new StreamRecorder(dependencies, this.thread, this.thread.openRun);
    this.#tracker = new RequestTracker(snapshot.requests);
  }

  /** Never rejects: after an error of the service, the thread is rescheduled. */
  async execute(): Promise<RunResult | undefined> {
    const { db, logger, quarantine } = this.dependencies;
    const { polled, command } = this.options;
    const { id: threadId, state } = this.thread;
    const suspect = polled && isSuspect(polled) ? polled : undefined;
    try {
      this.control.threadFailure =
        suspect && suspect.crashCount >= MAX_CRASHES ? createCrashError() : findWriteError(state);
      if (suspect) await incrementCrashCount(db, threadId);
      const { input } = this.snapshot;
      return await this.#executeCommand(command ?? (input === undefined ? {} : await decodeCommand(input)));
    } catch (thrown) {
      this.control.abort(thrown);
      await this.control.drainCalls();
      const error = this.control.internalError?.error;
      if (error instanceof LeaseLostError) return undefined;
      logger.warn({ threadId, error: toLoggableError(error) }, "Run aborted; rescheduling its thread");
      // If this fails too, the lease expires.
      await this.#rescheduleThread(error).catch(() => {});
      return undefined;
    } finally {
      this.recorder?.close();
      if (suspect) void quarantine.recordSurvival(threadId);
    }
  }

  /** Reads the state again, as a write of this run may have changed it, even one that reported an error. */
  async #rescheduleThread(error: unknown) {
    const { db, submit } = this.dependencies;
    const { thread } = (await readThread(db, this.thread.id)) ?? this.snapshot;
    const state = error === this.#lastWriteError ? await countWriteFailure(db, thread.state, error) : thread.state;
    const set = error instanceof MissingTarget ? markStranded(thread, error.target) : scheduleRetry(state);
    await submit(thread, { thread: thread.id, fence: this.thread.fence, set }, false);
  }

  #createParts(command: ThreadCommand) {
    const { thread, control, recorder } = this;
    const tracker = this.#tracker;
    const submit: RunDependencies["submit"] = (...args) =>
      this.dependencies.submit(...args).catch((error) => {
        this.#lastWriteError = error;
        throw error;
      });
    const dependencies = { ...this.dependencies, submit };
    const submitWithEvents: typeof submit = (target, write, acquireLease) =>
      recorder
        ? recorder.store(write, (full) => submit(target, full, acquireLease))
        : submit(target, write, acquireLease);
    const superseded = Boolean(
      command.supersedes && tracker.requests.some(({ callSite: site }) => site.checkpointId === thread.head),
    );
    const hasInput = command.input !== undefined;
    const threadLedger = new ThreadLedger(dependencies, thread, thread.fence);
    return {
      run: createRunPort(dependencies, { threadLedger, tracker, control }, superseded),
      buffer: new CheckpointBuffer({ ...dependencies, submit: submitWithEvents }, this.snapshot, {
        tracker,
        control,
        superseded,
        hasInput,
      }),
    };
  }

  async #executeCommand(command: ThreadCommand): Promise<RunResult | undefined> {
    const { state, head } = this.thread;
    const tracker = this.#tracker;
    const { run, buffer } = this.#createParts(command);
    const isAtBreakpoint = command.input === undefined && !command.resume && state.interrupts?.[0]?.id === BREAKPOINT;
    if (isAtBreakpoint) return void (await buffer.commit({ status: "waiting" }));

    const result: GraphResult = this.control.threadFailure ? {} : await this.#runGraph(command, run, buffer);
    const deadline = performance.now() + STRAGGLER_MS;
    while (buffer.interrupts.size && tracker.expectsStraggler && performance.now() < deadline) await sleep(20);
    await this.control.drainCalls();
    buffer.cancelScheduledFlush();
    if (this.control.internalError) throw this.control.internalError.error;

    // The new input was acknowledged, so it is applied however the superseded turn ended.
    const update: ThreadUpdate = run.superseded
      ? { status: "running", input: await encodeCommand({ input: command.input, isReplayed: true }) }
      : await this.#computeFinalUpdate(command, result, buffer);
    const isPausing = update.status === "waiting" || (update.status === "running" && !run.superseded);
    await this.#cancelRequests(
      run,
      tracker.listAbandonedRequests(isPausing ? (buffer.saver.latestId ?? head) : undefined),
      update,
    );
    // Each run replays every waiting call, so a burst of decisions is batched into the next run.
    if (this.options.isInBurst && update.status === "waiting") {
      await sleep(Math.min(tracker.pausedCalls.length, MAX_BATCH_DELAY_MS));
    }
    const status = await buffer.commit(update, isPausing);
    if (status === "done" || status === "failed") this.dependencies.localConfigs.delete(state.config?.localId);
    if (status === "running" || status === "failed" || tracker.hasInheritedOpenRequest || update.state?.interrupts)
      return;
    const thread = { ...this.thread, ...update, status } as Thread;
    return { thread, requests: tracker.storedRequests, values: result.values };
  }

  async #runGraph(command: ThreadCommand, run: Run, { saver }: CheckpointBuffer): Promise<GraphResult> {
    const { registry, ungatedTools } = this.dependencies;
    const { id, state } = this.thread;
    const followsUnfinishedTurn = !run.superseded && (command.supersedes || command.isReplayed);
    const input = followsUnfinishedTurn
      ? await addMissingToolResults(this.dependencies, this.snapshot, command.input)
      : command.input;
    const { callbacks, signal } = this.dependencies.localConfigs.get(state.config?.localId) ?? {};
    using _ = signal && addAbortListener(signal, () => this.control.failThread(createAbortError()));
    const turnConfig = toRunnableConfig(state);
    const config = {
      ...turnConfig,
      callbacks,
      configurable: { ...turnConfig.configurable, ...createCheckpointerConfig(saver, id), ...createRunConfig(run) },
      context: await run.ledger.loadContext(),
      signal: this.control.signal,
      ...(run.superseded && { interruptAfter: "*" }),
    };
    const graph = registry.graphs.get(this.thread.graph) as Graph;
    const graphInput = toGraphInput(run.superseded ? {} : { ...command, input }, state.gateInterruptId);
    const continuation = new Continuation(input === undefined ? this.options.continuation : undefined);
    this.continuation = continuation;
    const { tenant, subject } = this.thread;
    const defaultStore = new ItemStore(this.dependencies.db, { tenant, subject, owner: state.starter.id });
    // Awaited, so that the abort listener is not disposed before the graph stops.
    return await guardStorage.run(
      { run, ungatedTools, defaultStore, untrackedValues: continuation.untrackedValues },
      () => streamGraph(graph, graphInput, config, continuation, this.recorder),
    );
  }

  async #computeFinalUpdate(
    command: ThreadCommand,
    result: GraphResult,
    buffer: CheckpointBuffer,
  ): Promise<ThreadUpdate> {
    const { id: threadId, state } = this.thread;
    const { threadFailure } = this.control;
    const { pausedCalls } = this.#tracker;
    const interrupts = [...buffer.interrupts.values()];
    const gateInterruptId = interrupts.find(({ value }) => isPause(value))?.id;
    const issues = command.resume && !threadFailure && describeInvalidAnswer(result.error);
    if (issues) {
      // The thread returns to its previous pause, as a step that throws reports none of its interrupts.
      const previous = (state.interrupts ?? []).map((interrupt) => ({ hasSchema: true, ...interrupt }));
      const nextState = { ...state, rejectedAnswer: { answerId: command.resume?.answerId, issues } };
      return { input: null, ...markPaused(nextState, pausedCalls, gateInterruptId ?? state.gateInterruptId, previous) };
    }
    const error = threadFailure ?? this.#tracker.findRunError(result.error) ?? (await this.#reservePendingSlots());
    // Input that no checkpoint contains is kept for a retry.
    const input = error && command.input !== undefined && !buffer.saver.latestId ? undefined : null;
    if (error) {
      this.dependencies.logger.error({ threadId, error: toLoggableError(error) }, "A thread failed");
      return { input, ...markFailed(state, error) };
    }
    if (!interrupts.length && !result.isAtBreakpoint) return { input, ...markDone(state) };
    const userInterrupts = interrupts.length ? interrupts.filter(({ value }) => !isPause(value)) : [{ id: BREAKPOINT }];
    return { input, ...markPaused(state, pausedCalls, gateInterruptId, userInterrupts) };
  }

  /** A running thread holds one slot of its starter's `maxPending`, so only a pause on several requests needs more. */
  async #reservePendingSlots(): Promise<Problem | undefined> {
    const pending = this.#tracker.pausedCalls.filter(({ request }) => request.status === "pending");
    const hasNewRequest = pending.some(({ request }) => !this.#tracker.isStored(request));
    const { channel, isLimited = channel !== IN_PROCESS } = this.thread.state;
    if (pending.length < 2 || !hasNewRequest || !isLimited) return undefined;
    return reserveRunSlots(this.dependencies.db, this.thread, pending.length);
  }

  async #cancelRequests({ ledger }: Run, requests: ApprovalRequest[], { status }: ThreadUpdate) {
    const reason = status === "failed" ? "Its thread failed." : "Its thread no longer makes this call.";
    const cancelRequest = (latest: ApprovalRequest) => abandonRequest(latest, reason, ledger.now());
    await Promise.all(requests.map((request) => ledger.update(request, cancelRequest)));
  }
}
