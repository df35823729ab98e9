import type { Logger } from "pino";
import type { ApprovalRequest } from "../../../nodes/domain/request.js";
import { isDeniedByPolicy, RequestRedactor, type Secret } from "../../../nodes/domain/secrets.js";
import { toLoggableError } from "../../common/logger.js";
import { type BackgroundJob, PeriodicTask } from "../../common/periodic-task.js";
import type { Category } from "../../common/schemas/inspector.js";
import { truncateToLine } from "../../common/truncate.js";
import type { Registry } from "../../runner/registry.js";
import { loadSecretsByThread } from "../../runner/secrets.js";
import type { Db } from "../../store/db.js";
import {
  decodeQueuedRequest,
  dequeueRequests,
  hasQueuedRequests,
  type IndexEntry,
  type QueuedRequest,
  storeEntries,
  vacuumQueue,
} from "../../store/request-index.js";
import { buildIndexedText } from "./search.js";

const INTERVAL_MS = 1000;
const ENTRIES_PER_VACUUM = 20_000;

function getCategory(request: ApprovalRequest): Category | undefined {
  const { status, decided, edited } = request;
  if (status === "pending") return "waiting";
  if (status === "expired") return "expired";
  if (status === "cancelled") return undefined;
  if (status === "approved") return decided ? (edited ? "edited" : "approved") : "allowedByPolicy";
  if (decided) return "denied";
  return isDeniedByPolicy(request) ? "deniedByPolicy" : undefined;
}

function buildEntry({ request, firstVersion, events }: QueuedRequest, secrets: Secret[]): IndexEntry {
  // An edit counts against the rules that required the review, even if other rules apply to the edited call.
  const { ruling } = firstVersion;
  const { isQuotation } = new RequestRedactor(undefined, request, secrets);
  const rules = ((ruling.kind === "review" && ruling.each) || [ruling]).flatMap(({ rule }) =>
    rule && !isQuotation(rule) ? truncateToLine(rule.replace(/[\p{Cc}\p{Cs}]/gu, " "), 200) : [],
  );
  // The events also name those whose votes an edit dropped.
  const votes = events.filter(({ type }) => ["voted", "approved", "denied"].includes(type));
  const ownSecret = secrets.find((secret) => secret.request.id === request.id);
  return {
    request,
    searchText: buildIndexedText(request, ownSecret?.paths ?? request.current.sensitive),
    voters: [...new Set([...votes.map(({ actor }) => actor), request.decided?.user.id].flatMap((id) => id ?? []))],
    rules: [...new Set(rules)],
    category: getCategory(request),
  };
}

/** Indexes changed requests in the background, and before a read that needs a current index. */
export class RequestIndexer implements BackgroundJob {
  readonly #task: PeriodicTask;
  #currentBatch: Promise<unknown> = Promise.resolve();
  #nextBatch: Promise<boolean> | undefined;
  #entriesSinceVacuum = 0;

  constructor(private readonly dependencies: { db: Db; logger: Logger; registry: Registry }) {
    this.#task = new PeriodicTask("index", INTERVAL_MS, dependencies.logger, () => this.#scheduleBatch());
  }

  /** Does not wait for the first batch, so that start-up is not delayed. */
  start() {
    void this.#task.start();
  }

  close() {
    return this.#task.close();
  }

  /** Resolves when every change that was committed before the call is indexed. */
  async flush() {
    while (await this.#scheduleBatch());
  }

  /** Concurrent callers share one batch, and so one connection. It starts after the call, so it sees their writes. */
  #scheduleBatch(): Promise<boolean> {
    this.#nextBatch ??= this.#currentBatch.then(() => {
      this.#nextBatch = undefined;
      const batch = this.#indexBatch();
      this.#currentBatch = Promise.allSettled([batch]);
      return batch;
    });
    return this.#nextBatch;
  }

  /** Returns whether queued requests remain. */
  async #indexBatch(): Promise<boolean> {
    const { db, logger, registry } = this.dependencies;
    if (!(await hasQueuedRequests(db))) return false;
    const { entryCount, hasMore } = await db.transaction(async (tx) => {
      const batch = await dequeueRequests(tx);
      const queued = batch.rows.flatMap((row) => {
        try {
          return [decodeQueuedRequest(row)];
        } catch (error) {
          // One corrupt row must not block the queue.
          logger.warn({ requestId: row.request.id, error: toLoggableError(error) }, "Failed to index a request");
          return [];
        }
      });
      const threadIds = queued.map(({ request }) => request.threadId);
      const secrets = await loadSecretsByThread({ db: tx, registry }, threadIds);
      const entries = queued.map((item) => buildEntry(item, secrets.get(item.request.threadId) ?? []));
      await storeEntries(tx, entries);
      return batch;
    });
    this.#entriesSinceVacuum += entryCount;
    if (this.#entriesSinceVacuum >= ENTRIES_PER_VACUUM) {
      this.#entriesSinceVacuum = 0;
      await vacuumQueue(db);
    }
    return hasMore;
  }
}
