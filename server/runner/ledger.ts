import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { Problem } from "../../nodes/common/errors.js";
import { type ApprovalRequest, hasEnded, isRunnable, type UserAction } from "../../nodes/domain/request.js";
import type { User } from "../../nodes/domain/schemas.js";
import { BudgetExceededError, type Ledger, type TransitionFunction } from "../../nodes/execution/ports.js";
import { type Identity, IN_PROCESS, parseUser } from "../auth/identity.js";
import { toLoggableError } from "../common/logger.js";
import type { Clock } from "../store/clock.js";
import type { Db } from "../store/db.js";
import { isUnavailable } from "../store/postgres.js";
import { readRequest } from "../store/requests.js";
import type { Thread, ThreadWrite, WriteResult } from "../store/types.js";
import type { Writer } from "../store/write.js";
import { type ThreadInfo, toThreadInfo } from "./thread-info.js";
import { mergeContext } from "./turn-config.js";

export interface LedgerDependencies {
  db: Db;
  clock: Clock;
  logger: Logger;
  writer: Writer;
  identity: Identity;
  /** Whether `identity` is the application's own, and not the built-in accounts. */
  hasCustomIdentity: boolean;
  policy?: Ledger["policy"];
  context?(run: { thread: ThreadInfo; requester: User }): unknown;
  /** Aborted when the service has closed, which ends all retries. */
  closeSignal: AbortSignal;
  submit(thread: Thread, write: ThreadWrite, acquireLease: boolean): Promise<WriteResult>;
}

/** Another run has acquired the thread's lease, or the thread was cancelled. */
export class LeaseLostError extends Error {
  override name = "LeaseLost";
}

/** No run has this fencing token, so a write with it always wakes the thread. */
const NO_FENCE = -1;
const RETRY_MS = 250;
/** Retries of a claim that a reachable database rejects. An outcome is retried without limit. */
const MAX_REJECTIONS = 8;

/**
 * The ledger of one thread, on Postgres. Every change to a stored request goes through `update`.
 * Its members are bound, so that a run can copy them into a ledger of its own.
 */
export class ThreadLedger implements Ledger {
  readonly thread: Ledger["thread"];
  readonly policy: Ledger["policy"];
  readonly now: () => number;
  #requester: Promise<User> | undefined;
  #context: Promise<unknown> | undefined;

  constructor(
    private readonly dependencies: LedgerDependencies,
    private readonly storedThread: Thread,
    /** The fencing token of the caller's lease. */
    private readonly fence = NO_FENCE,
  ) {
    const { id, graph, tenant, subject, turn, createdAt } = storedThread;
    const {
      turnAt = createdAt,
      forked,
      forkCreator,
      hasCallback,
      userTextDigests,
      mayRepeatCalls,
    } = storedThread.state;
    this.thread = {
      id,
      graph,
      tenant,
      subject,
      turn,
      turnAt,
      forked,
      forkCreator,
      hasCallback,
      userTextDigests,
      mayRepeatCalls,
    };
    this.policy = dependencies.policy;
    this.now = dependencies.clock.now;
  }

  getRestoredAt = () => this.dependencies.writer.restoredAt;

  loadRequester = (): Promise<User> => {
    const { starter, channel } = this.storedThread.state;
    this.#requester ??= this.findVoter({ user: starter, channel }).then((user) => user ?? starter);
    return this.#requester;
  };

  findVoter = async ({ user, channel }: Omit<UserAction, "at">): Promise<User | undefined> => {
    const { identity, hasCustomIdentity } = this.dependencies;
    // Without the `identity` option, an in-process caller is the only authority on its users.
    if (channel === IN_PROCESS && !hasCustomIdentity) return user;
    const currentUser = await identity.find(user.id, user.tenant ?? null);
    return currentUser ? parseUser(currentUser, "The result of identity.find") : undefined;
  };

  loadContext = (): Promise<unknown> => {
    const { context } = this.dependencies;
    const thread = this.storedThread;
    const callContextHook = async () =>
      context?.({ thread: toThreadInfo(thread), requester: await this.loadRequester() });
    this.#context ??= callContextHook().then((hookContext) => mergeContext(thread.state, hookContext));
    return this.#context;
  };

  runWithoutSlot = <T>(providerCall: Promise<T>) => providerCall;

  runInBackground = (task: Promise<unknown>) => {
    const { logger } = this.dependencies;
    task.catch((error) =>
      logger.warn({ threadId: this.thread.id, error: toLoggableError(error) }, "Background task failed"),
    );
  };

  async update(
    request: ApprovalRequest,
    apply: TransitionFunction,
    { retryOnOutage = false } = {},
  ): Promise<ApprovalRequest> {
    const { closeSignal, writer, logger, submit } = this.dependencies;
    const requestId = request.id;
    using cleanup = new DisposableStack();
    let rejectionCount = 0;
    let isRetrying = false;
    let isClaim = false;
    const waitOrRethrow = async (error: unknown) => {
      const isOutage = isUnavailable(error);
      if (!retryOnOutage || (error instanceof Problem && !isOutage)) throw error;
      if (closeSignal.aborted) {
        if (!isClaim) logger.error({ requestId }, "The service closed before an outcome could be stored");
        throw error;
      }
      if (!isOutage && ++rejectionCount > MAX_REJECTIONS && isClaim) throw error;
      if (!isOutage && rejectionCount === MAX_REJECTIONS) {
        logger.error({ requestId, error: toLoggableError(error) }, "The database keeps rejecting a request's write");
      }
      if (isOutage && !isRetrying) {
        isRetrying = true;
        writer.retryingCount++;
        cleanup.defer(() => void writer.retryingCount--);
      }
      await sleep(RETRY_MS);
      return undefined;
    };
    // After a restore the stored request may have the same `seq` and a different history, so it is read again.
    const isStale = this.getRestoredAt() > (request.attempts.at(-1)?.startedAt ?? Infinity);
    for (
      let latest = isStale ? undefined : request;
      ;
      latest = await this.#readRequest(requestId).catch(waitOrRethrow)
    ) {
      if (!latest) continue;
      const transition = await apply(latest);
      const next = transition.request;
      if (next === latest) return latest;
      isClaim = transition.conditions.fenced === true;
      // A run needs no wake-up for its own change, but one applied after a conflict may commit after its pause.
      const awareFence = latest === request ? this.fence : NO_FENCE;
      // The thread of a monitored success has already continued.
      const isActionable = isRunnable(next) || (hasEnded(next) && latest.monitorUntil === undefined);
      const wakesThread = isActionable && transition.events[0]?.type !== "commented";
      const write = {
        thread: this.thread.id,
        requests: [transition],
        fence: isClaim ? this.fence : undefined,
        wakeUnless: wakesThread ? awareFence : undefined,
      };
      const result = await submit(this.storedThread, write, write.wakeUnless === NO_FENCE).catch(waitOrRethrow);
      if (result?.verdict === "stored") return next;
      if (result?.verdict === "over_budget") throw new BudgetExceededError();
      if (result?.verdict === "fenced") throw new LeaseLostError();
    }
  }

  async #readRequest(requestId: string): Promise<ApprovalRequest> {
    const stored = await readRequest(this.dependencies.db, requestId);
    if (stored) return stored.request;
    const detail = `Request ${requestId} no longer exists.`;
    throw new Problem("not_found", { status: 404, detail, remedy: "Nothing was changed." });
  }
}
