// The audit log's background jobs: sealing and retention.
import type { Logger } from "pino";
import { Problem } from "../../../nodes/common/errors.js";
import { toLoggableError } from "../../common/logger.js";
import { type BackgroundJob, PeriodicTask } from "../../common/periodic-task.js";
import { createRetentionStep, type ErasureDependencies } from "./erase.js";
import type { SealKey } from "./key.js";
import { createNextSeal, formatAnchor } from "./seal.js";

const SEAL_INTERVAL_MS = 5000;
/** The process log is outside the database, so an anchor in it reveals deleted seals. */
const ANCHOR_INTERVAL_MS = 10 * 60 * 1000;
const MAX_RETENTION_INTERVAL_MS = 60 * 60 * 1000;

type Dependencies = ErasureDependencies & { logger: Logger; sealKey: SealKey; retentionMs?: number };

export function createAuditMaintenance(dependencies: Dependencies): BackgroundJob {
  const { db, logger, sealKey, retentionMs } = dependencies;
  const isKeyMissing = !sealKey.id && !db.embedded;
  if (isKeyMissing && process.env.NODE_ENV === "production") {
    throw new Problem("no_key", {
      detail: "NODE_ENV is production, but neither auditKey nor COUNTERSIGN_AUDIT_KEY is set to seal the audit log.",
      remedy:
        "Set COUNTERSIGN_AUDIT_KEY to the output of `openssl rand -base64 32`. If the log already has seals, run `countersign audit adopt`.",
    });
  }

  let anchoredAt = -Infinity;
  async function sealEvents() {
    const { seal, hasMore } = await createNextSeal(db, sealKey);
    if (seal && seal.at >= anchoredAt + ANCHOR_INTERVAL_MS) {
      anchoredAt = seal.at;
      logger.info({ anchor: formatAnchor(seal) }, "Audit log sealed");
    }
    return hasMore;
  }
  const tasks = [new PeriodicTask("seal", SEAL_INTERVAL_MS, logger, sealEvents)];
  if (retentionMs) {
    // The interval scales with `retentionMs`, so that content does not outlive a short retention by much.
    const intervalMs = Math.min(MAX_RETENTION_INTERVAL_MS, Math.max(retentionMs / 10, 1000));
    tasks.push(new PeriodicTask("retention", intervalMs, logger, createRetentionStep(dependencies, retentionMs)));
  }

  let isStarted = false;
  return {
    async start() {
      isStarted = true;
      if (isKeyMissing) logger.warn("The audit log is sealed with no key. Set COUNTERSIGN_AUDIT_KEY.");
      for (const task of tasks) await task.start();
    },
    async close() {
      for (const task of tasks) await task.close();
      try {
        while (isStarted && (await sealEvents()));
      } catch (error) {
        logger.warn({ error: toLoggableError(error) }, "Sealing failed during shutdown");
      }
    },
  };
}
