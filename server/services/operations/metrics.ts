import type { Queryable } from "../../store/db.js";
import { readGauges, readThreadGroups, type ThreadGroup } from "../../store/gauges.js";
import { readOutboxLag } from "../../store/outbox.js";
import { getSealDelay } from "../audit/seal.js";

/** Totals with no labels: they name no tenant, action or person. Every replica returns the same values. */
export async function collectMetrics(db: Queryable): Promise<string> {
  const totals = await readGauges(db);
  const groups = await readThreadGroups(db);
  const outbox = await readOutboxLag(db);
  const countThreads = (predicate: (group: ThreadGroup) => boolean) =>
    groups.filter(predicate).reduce((sum, { count }) => sum + count, 0);
  const queueDelay = Math.max(0, ...groups.map(({ served, delay }) => (served ? delay : 0)));
  const gauges: [name: string, help: string, value: number][] = [
    ["requests_waiting", "Requests that wait for a decision.", totals.waiting],
    ["oldest_wait_seconds", "Age of the oldest request that waits for a decision.", totals.oldestWait],
    ["requests_executing", "Calls in progress, or pending at their provider.", totals.executing],
    ["outcomes_unknown", "Calls that may have happened, and wait for proof or a person.", totals.unknown],
    [
      "threads_running",
      "Threads that are running or queued.",
      countThreads((group) => group.served && group.status === "running"),
    ],
    ["threads_stranded", "Threads that no live replica can run.", countThreads((group) => !group.served)],
    ["queue_delay_seconds", "Wait time of the oldest queued thread.", queueDelay],
    ["follow_up_delay_seconds", "Delay of the most overdue expiry, reminder or reconciliation.", totals.followUpDelay],
    ["outbox_queued", "Notifications that have not been sent yet.", outbox.queued],
    ["outbox_lag_seconds", "Age of the oldest notification that has not been sent.", outbox.oldestMs / 1000],
    ["outbox_failed", "Notifications that failed permanently or bounced.", outbox.failed],
    ["seal_delay_seconds", "Age of the oldest event that no seal covers.", await getSealDelay(db)],
    ["replicas", "Live replicas.", totals.replicas],
    ["restored_timestamp_seconds", "Time of the last detected restore, or 0.", totals.restoredAt],
  ];
  // Imported on first use, as it loads about 80 modules.
  const { Gauge, Registry } = await import("prom-client");
  const registry = new Registry();
  for (const [name, help, value] of gauges) {
    new Gauge({ name: `countersign_${name}`, help, registers: [registry] }).set(value);
  }
  return registry.metrics();
}
