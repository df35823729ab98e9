import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { INTERRUPT, type Interrupt } from "@langchain/langgraph";
import { classifyTaskWrites } from "../../nodes/execution/langgraph/config.js";
import { isPause } from "../../nodes/gate.js";
import { RunSaver, type SaverOwner } from "../store/checkpointer/run-saver.js";
import type { Db } from "../store/db.js";
import { RUNTIME_REQUIREMENT_PREFIX } from "../store/leases.js";
import type { Thread, ThreadSnapshot, ThreadWrite } from "../store/types.js";
import { LARGE_WRITE_BYTES } from "../store/write.js";
import { LeaseLostError, type LedgerDependencies } from "./ledger.js";
import { createStateSizeError } from "./limits.js";
import { type Registry, requirement } from "./registry.js";
import type { RequestTracker } from "./request-tracker.js";
import type { RunControl } from "./run-control.js";
import { markInProgress, type ThreadUpdate } from "./thread-transitions.js";

/** A run that lasts longer than this stores its progress at this interval. */
const FLUSH_MS = 100;
/** How long consecutive steps may block timers and sockets. */
const YIELD_MS = 10;

export interface BufferDependencies extends Pick<LedgerDependencies, "submit"> {
  db: Db;
  registry: Registry;
  maxStateBytes: number;
}

/** Collects one run's checkpoints, and stores them in one write with its new requests and its thread's status. */
export class CheckpointBuffer implements SaverOwner {
  readonly saver: RunSaver;
  /** The interrupts that tasks of the root graph have raised, by id. */
  readonly interrupts = new Map<string | undefined, Interrupt>();
  readonly isResuming: boolean;
  readonly #thread: Thread;
  #hasStoredCheckpoint = false;
  #lastWrite: Promise<unknown> = Promise.resolve();
  #flushTimer: NodeJS.Timeout | undefined;
  #lastYieldAt = performance.now();

  constructor(
    private readonly dependencies: BufferDependencies,
    snapshot: ThreadSnapshot,
    private readonly run: { tracker: RequestTracker; control: RunControl; superseded: boolean; hasInput: boolean },
  ) {
    this.#thread = snapshot.thread;
    this.isResuming = run.superseded || !run.hasInput;
    this.saver = new RunSaver(dependencies.db, snapshot, this);
  }

  accept(task?: Parameters<SaverOwner["accept"]>[0]): boolean {
    const { control, tracker } = this.run;
    if (!control.isActive) return false;
    control.recordProgress();
    const taskResult = task && classifyTaskWrites(task.id, task.writes);
    if (taskResult === "resumeSignal") return false;
    if (task?.root && taskResult === "interrupted") {
      const raised = task.writes.flatMap(([channel, value]) => (channel === INTERRUPT ? (value as Interrupt[]) : []));
      for (const interrupt of raised) this.interrupts.set(interrupt.id, interrupt);
      const requestIds = raised.flatMap(({ value }) => (isPause(value) ? value.countersign.requestId : []));
      tracker.markTaskInterrupted(task.id, requestIds);
    }
    const swallowedPause = task && taskResult === "returned" && tracker.markTaskFinished(task.id);
    if (swallowedPause) control.failThread(swallowedPause);
    this.#flushTimer ??= setTimeout(() => {
      this.#flushTimer = undefined;
      // A pause is stored only by the write that publishes its requests.
      if (!this.interrupts.size) this.flush().catch(() => {});
    }, FLUSH_MS);
    return !swallowedPause;
  }

  acceptStateSize(byteCount: number): boolean {
    const { maxStateBytes } = this.dependencies;
    if (byteCount > maxStateBytes) this.run.control.failThread(createStateSizeError(byteCount, maxStateBytes));
    return byteCount <= maxStateBytes;
  }

  async applyBackpressure() {
    // A failed flush has already aborted the run.
    if (this.saver.bufferedBytes >= LARGE_WRITE_BYTES) await this.flush().catch(() => {});
    else if (performance.now() - this.#lastYieldAt > YIELD_MS) await yieldToEventLoop();
    else return;
    this.#lastYieldAt = performance.now();
  }

  guard = <T>(operation: Promise<T>) => this.run.control.abortOnError(operation);

  cancelScheduledFlush() {
    clearTimeout(this.#flushTimer);
  }

  async flush() {
    await this.commit();
  }

  /** Stores the buffer after all earlier writes. `update` ends the run, and `isPausing` publishes the requests of its pause. */
  commit(update?: ThreadUpdate, isPausing = false): Promise<Thread["status"] | undefined> {
    const status = this.#lastWrite.then(() => this.run.control.abortOnError(this.#writeBuffer(update, isPausing)));
    this.#lastWrite = status.catch(() => {});
    return status;
  }

  async #writeBuffer(update: ThreadUpdate | undefined, isPausing: boolean) {
    const { control, tracker, superseded } = this.run;
    if (control.internalError) throw control.internalError.error;
    const { id, fence, state } = this.#thread;
    const requests = tracker.takeBufferedTransitions(isPausing);
    const needs = this.#listRequirements(update);
    const rows = await this.saver.take();
    const head = rows.checkpoints.findLast(([namespace]) => namespace === "")?.[1] as string | undefined;
    // The first new checkpoint contains the thread's command, and ends its previous pause.
    const progress = head && !this.#hasStoredCheckpoint && !superseded && markInProgress(state);
    this.#hasStoredCheckpoint ||= head !== undefined && head !== this.#thread.head;
    const write: ThreadWrite = {
      thread: id,
      fence,
      requests,
      ...rows,
      set: { head, ...progress, ...update, requirements: needs },
    };
    const { verdict, status } = await this.dependencies.submit(this.#thread, write, update !== undefined);
    if (verdict === "stored") return status;
    throw verdict === "fenced"
      ? new LeaseLostError()
      : new Error(`The write of thread ${id} was rejected: ${verdict}.`);
  }

  /** Returns the capabilities that a replica needs to continue the thread from this write. */
  #listRequirements(update: ThreadUpdate | undefined): string[] {
    const { graph, requirements: previous } = this.#thread;
    const targets = this.dependencies.registry.listTargetRequirements(graph, this.saver.pendingTargets);
    // Until there is a new checkpoint or a pause, the run may not have reached the pending tasks of earlier runs.
    const isComplete = this.saver.latestId !== undefined || update?.requirements !== undefined;
    const retained = isComplete ? [] : previous.filter((name) => !name.startsWith(RUNTIME_REQUIREMENT_PREFIX));
    return [...new Set([requirement.graph(graph), ...targets, ...(update?.requirements ?? []), ...retained])];
  }
}
