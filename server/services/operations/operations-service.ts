import { hash } from "node:crypto";
import { Problem } from "../../../nodes/common/errors.js";
import { withTimeout } from "../../../nodes/common/timeout.js";
import type { Actor } from "../../auth/identity.js";
import { hasRole } from "../../auth/permissions.js";
import type { Db } from "../../store/db.js";
import { probeWrites } from "../../store/health.js";
import type { PubSub } from "../../store/pubsub.js";
import type { Writer } from "../../store/write.js";
import { collectMetrics } from "./metrics.js";

const PROBE_TIMEOUT_MS = 2000;
/** Metrics are cached for this multiple of their collection time, so that no scrape rate can overload the database. */
const METRICS_CACHE_FACTOR = 20;
const MAX_METRICS_CACHE_MS = 10_000;

/** Health checks and metrics. */
export class OperationsService {
  /** Shared by concurrent callers, so that a locked table blocks at most one pooled connection. */
  #probe: Promise<void> | undefined;
  #metrics: { text: Promise<string>; expiresAt: number } | undefined;

  constructor(private readonly dependencies: { db: Db; writer: Writer; pubsub: PubSub; metricsToken?: string }) {}

  /** Throws if the process needs a restart. */
  assertHealthy() {
    if (!this.dependencies.db.hasFailed?.()) return;
    throw new Problem("not_healthy", {
      status: 503,
      detail: "The embedded database has stopped, and has not reopened.",
      remedy: "Check that its disk is writable and has free space.",
    });
  }

  /** Throws if this replica cannot store a write. */
  async assertReady() {
    const detail = await this.#findReadinessFailure();
    if (detail) throw new Problem("not_ready", { status: 503, detail, remedy: "Send requests to another replica." });
  }

  async #findReadinessFailure() {
    const { db, pubsub, writer } = this.dependencies;
    if (pubsub.closed) return "The service is closing.";
    if (writer.isBlocked) return "The database is rejecting writes.";
    this.#probe ??= probeWrites(db).finally(() => {
      this.#probe = undefined;
    });
    return withTimeout(PROBE_TIMEOUT_MS, () => this.#probe).catch(() => "The database is unreachable or read-only.");
  }

  /** Returns Prometheus text. `findActor` is called only if `token` is not `metricsToken`. */
  async getMetrics(token: string, findActor: () => Promise<Actor | undefined>) {
    const { metricsToken } = this.dependencies;
    // Compares digests, so that the timing does not leak the token.
    if (metricsToken && hash("sha256", token) === hash("sha256", metricsToken)) return this.#getCachedMetrics();
    const actor = await findActor();
    if (actor && hasRole(actor.user, "admin", "auditor")) return this.#getCachedMetrics();
    throw new Problem("unauthenticated", {
      status: 401,
      detail: "/metrics requires metricsToken, or the key of an admin or auditor.",
      remedy: "Send the token or key as `Authorization: Bearer`.",
    });
  }

  #getCachedMetrics() {
    const startedAt = performance.now();
    if (this.#metrics && startedAt < this.#metrics.expiresAt) return this.#metrics.text;
    const entry = { text: collectMetrics(this.dependencies.db), expiresAt: Infinity };
    this.#metrics = entry;
    const getCacheMs = () => Math.min(METRICS_CACHE_FACTOR * (performance.now() - startedAt), MAX_METRICS_CACHE_MS);
    entry.text.then(
      () => (entry.expiresAt = performance.now() + getCacheMs()),
      () => (entry.expiresAt = 0),
    );
    return entry.text;
  }
}
