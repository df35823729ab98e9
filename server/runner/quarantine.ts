// A thread that crashes the process interrupts every other run, and the cause cannot be attributed.
// So threads whose lease expired twice are restarted one at a time, and only a crash in such a run is counted.
import { setTimeout as sleep } from "node:timers/promises";
import type { Db } from "../store/db.js";
import { type LeasableThread, type LeaseLimits, QUARANTINE_LEASE_COUNT, resetCrashCount } from "../store/leases.js";

/** How long a suspect with a `crashCount` of 0 runs before the next one may start. */
const STAGGER_MS = 2000;
const RETRY_MS = 500;
const UNLIMITED = 2 ** 31 - 1;

export const isSuspect = ({ takes }: LeasableThread) => takes >= QUARANTINE_LEASE_COUNT;

/** Decides which of the threads whose lease expired may run on this replica together. */
export class Quarantine {
  readonly #running = new Map<LeasableThread, { startedAt: number }>();

  constructor(private readonly dependencies: { db: Db; closeSignal: AbortSignal }) {}

  get limits(): LeaseLimits {
    let takes = UNLIMITED;
    for (const [thread, { startedAt }] of this.#running) {
      if (!isSuspect(thread)) continue;
      // A suspect that has crashed runs concurrently with no other thread whose lease expired.
      if (thread.crashCount > 0) takes = 1;
      else if (performance.now() < startedAt + STAGGER_MS) takes = Math.min(takes, QUARANTINE_LEASE_COUNT);
    }
    return { takes, crashCount: this.#running.size ? 1 : UNLIMITED };
  }

  /** Returns whether `thread` may start. If so, call `release` when its run ends or does not start. */
  admit(thread: LeasableThread): boolean {
    if (thread.takes === 0) return true;
    const { takes, crashCount } = this.limits;
    if (thread.takes >= takes || (isSuspect(thread) && thread.crashCount >= crashCount)) return false;
    this.#running.set(thread, { startedAt: performance.now() });
    return true;
  }

  release(thread: LeasableThread) {
    this.#running.delete(thread);
  }

  /** Records that the process outlived a suspect's run. It retries, so that an outage is not counted as a crash. */
  async recordSurvival(threadId: string) {
    do {
      try {
        return await resetCrashCount(this.dependencies.db, threadId);
      } catch {
        await sleep(RETRY_MS);
      }
    } while (!this.dependencies.closeSignal.aborted);
  }
}
