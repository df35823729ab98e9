import type { Logger } from "pino";
import { processDueRequest } from "../../nodes/execution/maintenance.js";
import type { Ledger } from "../../nodes/execution/ports.js";
import { toLoggableError } from "../common/logger.js";
import type { Db } from "../store/db.js";
import { readRequest } from "../store/requests.js";
import type { Thread } from "../store/types.js";
import type { Registry } from "./registry.js";

interface MaintainerDependencies {
  db: Db;
  logger: Logger;
  registry: Registry;
  createLedger(thread: Thread): Ledger;
  onCapacityFreed(): void;
}

const MAX_JOBS = 200;
const JOBS_PER_POLL = 50;
/** Prevents one slow provider from using every job slot. */
const MAX_JOBS_PER_ACTION = 20;

/** Processes due requests in the background: expiry, reminders, provider polls, reconciliation and retries. */
export class RequestMaintainer {
  readonly #jobs = new Map<string, Promise<void>>();
  readonly #actionByRequestId = new Map<string, string>();

  constructor(private readonly dependencies: MaintainerDependencies) {}

  get capacity() {
    const jobsByAction = Map.groupBy(this.#actionByRequestId.values(), (action) => action);
    return {
      requests: Math.max(0, Math.min(MAX_JOBS - this.#jobs.size, JOBS_PER_POLL)),
      fullActions: [...jobsByAction].flatMap(([action, jobs]) => (jobs.length >= MAX_JOBS_PER_ACTION ? [action] : [])),
    };
  }

  get pendingJobs() {
    return this.#jobs.values();
  }

  processRequest(requestId: string) {
    this.#jobs.getOrInsertComputed(requestId, () => this.#runJob(requestId));
  }

  async #runJob(requestId: string) {
    const { registry, logger, createLedger, onCapacityFreed } = this.dependencies;
    try {
      const stored = await readRequest(this.dependencies.db, requestId);
      if (!stored) return;
      const { request, thread } = stored;
      this.#actionByRequestId.set(requestId, request.action);
      const isThreadCancelled = thread.status === "cancelled";
      await processDueRequest(createLedger(thread), registry.findRequestAction(request), request, {
        isThreadCancelled,
      });
    } catch (error) {
      logger.warn({ requestId, error: toLoggableError(error) }, "Processing a due request failed; it will be retried");
    } finally {
      this.#jobs.delete(requestId);
      this.#actionByRequestId.delete(requestId);
      onCapacityFreed();
    }
  }
}
