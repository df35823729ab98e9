import { withTimeout } from "../../nodes/common/timeout.js";
import { isRunnable } from "../../nodes/domain/request.js";
import { runDetached } from "../../nodes/execution/langgraph/config.js";
import { PeriodicTask } from "../common/periodic-task.js";
import { deregisterReplica, findWork, type LeasableThread, type Replica, sendHeartbeat } from "../store/leases.js";
import type { Thread, ThreadCommand, ThreadSnapshot, ThreadWrite, WriteResult } from "../store/types.js";
import { LeaseLostError, ThreadLedger } from "./ledger.js";
import { createNodeTimeoutError } from "./limits.js";
import { MemoryBudget } from "./memory-budget.js";
import { Quarantine } from "./quarantine.js";
import { RequestMaintainer } from "./request-maintainer.js";
import { type RunDependencies, type RunOptions, type RunResult, ThreadRun } from "./run.js";

// Another replica continues a crashed replica's work within one lease and one poll.
const LEASE_MS = 6000;
const HEARTBEAT_MS = 2000;
const POLL_MS = 1000;
const THREADS_PER_POLL = 50;
/** A run that has finished no task for this long does not count against an approved call's `concurrency`. */
const STALLED_MS = 3000;
/** The pubsub topic that announces a running thread with no lease. */
export const WORK = "work";

/** An unresponsive connection must not block a periodic task, whose next iteration uses another. */
const withQueryTimeout = <T>(query: Promise<T>) => withTimeout(LEASE_MS / 2, () => query);

export interface RunnerDependencies
  extends Omit<RunDependencies, "closeSignal" | "submit" | "quarantine" | "adjustActiveCount"> {
  concurrency: number;
  nodeTimeout: number;
}

/** Acquires and renews this replica's thread leases, starts a `ThreadRun` for each, and polls for due requests. */
export class Runner {
  readonly #replicaId = crypto.randomUUID();
  readonly #closeController = new AbortController();
  readonly #runs = new Map<string, { run: ThreadRun; result: Promise<RunResult | undefined> }>();
  /** Includes aborted runs that have been replaced in `#runs`. */
  readonly #pendingResults = new Set<Promise<unknown>>();
  readonly #activeCountByTenant = new Map<string, number>();
  readonly #runDependencies: RunDependencies;
  readonly #memoryBudget = new MemoryBudget();
  readonly #quarantine: Quarantine;
  readonly #maintainer: RequestMaintainer;
  readonly #heartbeat: PeriodicTask;
  readonly #poll: PeriodicTask;
  #isAcceptingWork = false;
  /** Work was skipped at a concurrency limit. */
  #hasBacklog = false;

  constructor(private readonly dependencies: RunnerDependencies) {
    const { db, logger, registry } = dependencies;
    const closeSignal = this.#closeController.signal;
    this.#quarantine = new Quarantine({ db, closeSignal });
    this.#runDependencies = {
      ...dependencies,
      closeSignal,
      quarantine: this.#quarantine,
      submit: this.submit.bind(this),
      adjustActiveCount: this.#adjustActiveCount.bind(this),
    };
    const onCapacityFreed = () => this.#pollIfBacklogged();
    this.#maintainer = new RequestMaintainer({
      db,
      logger,
      registry,
      createLedger: this.createLedger,
      onCapacityFreed,
    });
    this.#heartbeat = new PeriodicTask("heartbeat", HEARTBEAT_MS, logger, () => this.#renewLeases());
    this.#poll = new PeriodicTask("poll", POLL_MS, logger, () => this.#pollForWork());
  }

  /** Creates a ledger for changing the thread's requests outside a run. */
  createLedger = (thread: Thread) => new ThreadLedger(this.#runDependencies, thread);

  get #replica(): Replica {
    return { id: this.#replicaId, capabilities: [...this.dependencies.registry.capabilities], leaseMs: LEASE_MS };
  }

  /** Whether a due request is being processed outside a run, as in a retry or a reconciliation. */
  get isMaintainingRequests() {
    return !this.#maintainer.pendingJobs.next().done;
  }

  async start() {
    this.#isAcceptingWork = true;
    this.dependencies.pubsub.on(WORK, () => this.#poll.runNow());
    await this.#heartbeat.start();
    await this.#poll.start();
  }

  /** Stores `write`. With `acquireLease`, also runs the thread if it is then runnable and this replica has capacity. */
  async submit(
    thread: Pick<Thread, "tenant" | "requirements"> & { polled?: LeasableThread },
    write: ThreadWrite,
    acquireLease: boolean,
    command?: ThreadCommand,
  ): Promise<WriteResult> {
    const { writer, pubsub, registry } = this.dependencies;
    const { tenant, polled } = thread;
    const hasApprovedCall = polled?.hasApprovedCall ?? write.requests?.some(({ request }) => isRunnable(request));
    const willAcquire =
      acquireLease &&
      this.#isAcceptingWork &&
      !registry.findMissingCapabilities(write.set?.requirements ?? thread.requirements).length &&
      // A run that releases its own lease passes its slot to the next run.
      (this.#runs.has(write.thread) || this.#hasCapacity(tenant, hasApprovedCall));
    if (willAcquire) this.#adjustActiveCount(tenant, 1);
    try {
      const result = await writer.write(willAcquire ? { acquireLeaseMs: LEASE_MS, ...write } : write);
      if (result.verdict !== "stored") return result;
      const snapshot =
        willAcquire && write.create && !write.stream ? { thread: write.create, requests: [] } : result.leasedSnapshot;
      const isContinued = write.fence !== undefined && write.set?.status === "running";
      const continuation = isContinued ? this.#runs.get(write.thread)?.run.continuation : undefined;
      if (snapshot)
        this.#startRun(snapshot, { continuation, command, isInBurst: write.set?.status === "waiting", polled });
      else if (result.isLeasable) pubsub.emit(WORK);
      this.#logEvents(write);
      pubsub.notifyThreadChanged(write.thread);
      return result;
    } finally {
      if (willAcquire) this.#adjustActiveCount(tenant, -1);
    }
  }

  #logEvents({ thread: threadId, requests = [] }: ThreadWrite) {
    const { logger } = this.dependencies;
    for (const { request, events } of requests) {
      const { id: requestId, action } = request;
      for (const { type, actor, version } of events) {
        const level = type === "late" ? "error" : type === "unknown" || type === "deferred" ? "warn" : "debug";
        logger[level]({ requestId, threadId, action, version, actor, event: type }, `A request's event: ${type}`);
      }
    }
  }

  #startRun(snapshot: ThreadSnapshot, options: RunOptions) {
    const { id, tenant } = snapshot.thread;
    this.abort(id);
    const run = new ThreadRun(this.#runDependencies, snapshot, options);
    this.#adjustActiveCount(tenant, 1);
    const result = runDetached(() => run.execute()).finally(() => {
      if (this.#runs.get(id)?.run === run) this.#runs.delete(id);
      this.#pendingResults.delete(result);
      if (options.polled) this.#releasePolledThread(options.polled);
      this.#adjustActiveCount(tenant, -1);
    });
    this.#runs.set(id, { run, result });
    this.#pendingResults.add(result);
  }

  /** Aborts this replica's run of a thread whose fencing token has changed. */
  abort(threadId: string) {
    this.#runs.get(threadId)?.run.control.abort(new LeaseLostError());
  }

  /** Returns the thread as it was when its lease was acquired, if this replica is running it. */
  getRunningThread = (threadId: string): Thread | undefined => this.#runs.get(threadId)?.run.thread;

  /** Returns the recorder of this replica's run of a streamed thread. */
  getRecorder = (threadId: string) => this.#runs.get(threadId)?.run.recorder;

  /** Waits until this replica stops running a thread, and returns the last run's result, if it has one. */
  async waitForRun(threadId: string): Promise<RunResult | undefined> {
    let result: RunResult | undefined;
    while (this.#runs.has(threadId)) result = await this.#runs.get(threadId)?.result;
    return result;
  }

  #listRuns = () => Array.from(this.#runs.values(), ({ run }) => run);

  #hasCapacity(tenant: string, hasApprovedCall = false) {
    const excess = (this.#activeCountByTenant.get(tenant) ?? 0) - this.dependencies.concurrency;
    const isStalled = ({ thread, control }: ThreadRun) => thread.tenant === tenant && control.stalledMs > STALLED_MS;
    const hasCapacity = excess < 0 || (hasApprovedCall && excess < this.#listRuns().filter(isStalled).length);
    this.#hasBacklog ||= !hasCapacity;
    return hasCapacity;
  }

  #adjustActiveCount(tenant: string, change: 1 | -1) {
    const activeCount = (this.#activeCountByTenant.get(tenant) ?? 0) + change;
    if (activeCount) this.#activeCountByTenant.set(tenant, activeCount);
    else this.#activeCountByTenant.delete(tenant);
    if (change < 0) this.#pollIfBacklogged();
  }

  #pollIfBacklogged() {
    if (!this.#hasBacklog) return;
    this.#hasBacklog = false;
    this.#poll.runNow();
  }

  async #renewLeases() {
    const { db, pubsub, writer, nodeTimeout } = this.dependencies;
    const runs = this.#listRuns();
    for (const { control } of runs) {
      if (control.stalledMs > nodeTimeout) control.failThread(createNodeTimeoutError(nodeTimeout));
    }
    const leases = runs.map(({ thread }) => thread);
    const { lost, company } = await withQueryTimeout(sendHeartbeat(db, this.#replica, leases));
    pubsub.hasOtherReplicas = company;
    for (const index of lost) runs[index]?.control.abort(new LeaseLostError());
    await withQueryTimeout(writer.detectRollback());
  }

  /** Returns whether to poll again immediately. */
  async #pollForWork() {
    const { db, clock } = this.dependencies;
    const fullTenants = [...this.#activeCountByTenant.keys()].filter((tenant) => !this.#hasCapacity(tenant));
    const capacity = {
      ...this.#maintainer.capacity,
      threads: THREADS_PER_POLL,
      fullTenants,
      saturatedTenants: fullTenants.filter((tenant) => !this.#hasCapacity(tenant, true)),
      lossLimits: this.#quarantine.limits,
      maxByteCount: this.#memoryBudget.maxByteCount,
    };
    const { threads, requests } = await withQueryTimeout(findWork(db, clock, this.#replica, capacity));
    this.#hasBacklog ||= requests.length === capacity.requests || capacity.fullActions.length > 0;
    for (const requestId of requests) this.#maintainer.processRequest(requestId);
    const attempts = threads.map((thread) => this.#acquireLease(thread));
    this.#hasBacklog ||= this.#memoryBudget.maxByteCount !== undefined;
    const hasAttempted = (await Promise.all(attempts)).some(Boolean);
    return threads.length === THREADS_PER_POLL && hasAttempted;
  }

  async #acquireLease(polled: LeasableThread): Promise<boolean> {
    const { id, tenant, fence, hasApprovedCall } = polled;
    // The lease expired during an outage, but the run is alive, and the next heartbeat renews it.
    if (this.getRunningThread(id)?.fence === fence) return false;
    if (!this.#hasCapacity(tenant, hasApprovedCall) || !this.#memoryBudget.hasCapacity(polled)) return false;
    if (!this.#quarantine.admit(polled)) return false;
    this.#memoryBudget.reserve(polled);
    let result: WriteResult | undefined;
    try {
      result = await this.submit({ tenant, requirements: [], polled }, { thread: id }, true);
      return true;
    } finally {
      if (!result?.leasedSnapshot) this.#releasePolledThread(polled);
    }
  }

  #releasePolledThread(polled: LeasableThread) {
    this.#quarantine.release(polled);
    this.#memoryBudget.release(polled);
  }

  /** Stops accepting work, and waits up to `timeoutMs` for active work. Another replica continues the rest. */
  async close(timeoutMs: number) {
    const wasStarted = this.#isAcceptingWork;
    this.#isAcceptingWork = false;
    await this.#poll.close();
    const drainWork = async () => {
      do await Promise.all([...this.#pendingResults, ...this.#maintainer.pendingJobs]);
      while (this.#pendingResults.size);
    };
    await withTimeout(timeoutMs, drainWork).catch(() => {});
    this.#closeController.abort();
    for (const id of this.#runs.keys()) this.abort(id);
    await this.#heartbeat.close();
    if (wasStarted) await deregisterReplica(this.dependencies.db, this.#replica).catch(() => {});
  }
}
