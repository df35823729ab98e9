// Leases one channel's notifications from the outbox, delivers them, and records each result.
import type { Logger } from "pino";
import { computeBackoffMs } from "../../nodes/common/backoff.js";
import { getErrorMessage } from "../../nodes/common/errors.js";
import { withAbortTimeout } from "../../nodes/common/timeout.js";
import { toLoggableError } from "../common/logger.js";
import { PeriodicTask } from "../common/periodic-task.js";
import type { Clock } from "../store/clock.js";
import type { Db } from "../store/db.js";
import {
  type DeliveryResult,
  endAttempts,
  leaseNotifications,
  type Notification,
  renewLeases,
} from "../store/outbox.js";
import type { PubSub } from "../store/pubsub.js";
import { batchWrites } from "./batch-writes.js";
import { type AttemptDelivery, type Channel, DeliveryError } from "./channel.js";
import type { Subscription } from "./subscriptions.js";

const POLL_INTERVAL_MS = 500;
const LEASE_MS = 6000;
const RENEW_INTERVAL_MS = 2000;
const ATTEMPT_TIMEOUT_MS = 20_000;
const DRAIN_TIMEOUT_MS = 2000;
const MAX_ACTIVE_PARTITIONS = 16;
const RETRY = { initialDelayMs: 2000, maxDelayMs: 15 * 60_000, maxAgeMs: 72 * 3_600_000, minAttempts: 10 };

/** Truncates a receiver's error text to one line that a `text` column can store. */
export const sanitizeCause = (text: string) =>
  text
    .slice(0, 500)
    .replace(/[\s\p{Cc}\p{Cs}]+/gu, " ")
    .trim();

function toFailureResult(
  { id, lease, attempts, createdAt }: Notification,
  error: unknown,
  now: number,
): DeliveryResult {
  const { status = "queued", delay = 0, providerId } = error instanceof DeliveryError ? error.result : {};
  const isExhausted = status === "queued" && attempts >= RETRY.minAttempts && now - createdAt > RETRY.maxAgeMs;
  const backoffMs = computeBackoffMs(attempts - 1, RETRY.initialDelayMs, RETRY.maxDelayMs);
  const cause = sanitizeCause(getErrorMessage(error));
  return { id, lease, status: isExhausted ? "failed" : status, cause, providerId, delay: Math.max(backoffMs, delay) };
}

export interface DispatcherDependencies {
  db: Db;
  clock: Clock;
  logger: Logger;
  pubsub: PubSub;
}

/** Each channel has its own dispatcher, so a slow channel delays no other. */
export class OutboxDispatcher {
  readonly #activePartitions = new Map<string, { lease: string; controller: AbortController; done: Promise<void> }>();
  readonly #pollTask: PeriodicTask;
  readonly #recordResults = batchWrites((results: DeliveryResult[]) => endAttempts(this.dependencies.db, results));
  #renewedAt = 0;

  constructor(
    private readonly subscription: Subscription,
    private readonly channel: Channel,
    private readonly dependencies: DispatcherDependencies,
  ) {
    const taskName = `outbox ${subscription.name}`;
    this.#pollTask = new PeriodicTask(taskName, POLL_INTERVAL_MS, dependencies.logger, () => this.#pollOutbox());
  }

  start() {
    // "change" is published after the commit, so this replica's notifications do not wait for the next poll.
    this.dependencies.pubsub.on("change", () => {
      if (this.subscription.consumeAcceptedFlag()) this.#pollTask.runNow();
    });
    return this.#pollTask.start();
  }

  async #pollOutbox() {
    const { db } = this.dependencies;
    const active = this.#activePartitions;
    if (performance.now() - this.#renewedAt > RENEW_INTERVAL_MS) {
      this.#renewedAt = performance.now();
      const leases = [...active.values()].map(({ lease }) => lease);
      if (leases.length) await renewLeases(db, leases, LEASE_MS);
    }
    if (active.size >= MAX_ACTIVE_PARTITIONS) return;
    const limits = { lanes: MAX_ACTIVE_PARTITIONS - active.size, busy: [...active.keys()], ms: LEASE_MS };
    const leased = (await leaseNotifications(db, this.subscription.name, limits)).sort((a, b) => a.n - b.n);
    for (const { lane: partitionKey, lease } of leased) {
      if (active.has(partitionKey) || !lease) continue;
      const controller = new AbortController();
      const partition = leased.filter((notification) => notification.lane === partitionKey);
      const done = this.#deliverPartition(partition, controller.signal).finally(() => {
        active.delete(partitionKey);
        if (this.#hasCapacity()) this.#pollTask.runNow();
      });
      active.set(partitionKey, { lease, controller, done });
    }
    return leased.length > 0 && this.#hasCapacity();
  }

  /** Leasing costs the same for one partition as for many, so an early poll waits until half the capacity is free. */
  #hasCapacity() {
    return this.#activePartitions.size <= MAX_ACTIVE_PARTITIONS / 2;
  }

  async #deliverPartition(partition: Notification[], closeSignal: AbortSignal) {
    const attemptDelivery: AttemptDelivery = async (notifications, send) => {
      closeSignal.throwIfAborted();
      await withAbortTimeout(ATTEMPT_TIMEOUT_MS, (signal) => send(AbortSignal.any([signal, closeSignal]))).then(
        () => this.#recordResults(notifications.map(({ id, lease }) => ({ id, lease, status: "sent" }))),
        (error) => this.#recordFailure(notifications, error),
      );
    };
    await this.channel
      .deliver(partition, attemptDelivery)
      .catch((error) => this.#recordFailure(partition, error))
      // The database is unavailable. The lease expires, and the notifications are leased again.
      .catch(() => {});
  }

  #recordFailure(notifications: Notification[], error: unknown) {
    const { clock, logger } = this.dependencies;
    const results = notifications.map((notification) => toFailureResult(notification, error, clock.now()));
    const { id, status, providerId } = results[0] ?? {};
    if (status === "failed" || (status === "queued" && !providerId && notifications[0]?.attempts === 1)) {
      // A `DeliveryError` can quote an address or the receiver's response, so only the delivery log has its message.
      const loggedError = error instanceof DeliveryError ? undefined : toLoggableError(error);
      const fields = { channel: this.subscription.name, noticeId: id, status, error: loggedError };
      logger.warn(fields, "Notification delivery failed");
    }
    return this.#recordResults(results);
  }

  async close() {
    await this.#pollTask.close();
    const waitForDeliveries = () => Promise.all(this.#activePartitions.values().map(({ done }) => done));
    await withAbortTimeout(DRAIN_TIMEOUT_MS, waitForDeliveries).catch(() => {});
    for (const { controller } of this.#activePartitions.values())
      controller.abort(new Error("The service was closing."));
    await withAbortTimeout(DRAIN_TIMEOUT_MS, waitForDeliveries).catch(() => {});
    this.channel.close?.();
  }
}
