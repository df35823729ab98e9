import { Problem } from "../../../nodes/common/errors.js";

const MAX_QUEUED_RUNS = 100;

/** This replica's run requests that are not stored yet. None has been acknowledged, so a crash loses none. */
export class RunQueue<Result> {
  /** By queue key and digest, oldest first. */
  readonly #queues = new Map<string, Map<string, Promise<Result>>>();

  /** Requests with the same `digest` share one result. With `isOrdered`, `start` waits for the earlier requests. */
  submit(queueKey: string, digest: string, isOrdered: boolean, start: () => Promise<Result>): Promise<Result> {
    const queue = this.#queues.getOrInsert(queueKey, new Map());
    return queue.getOrInsertComputed(digest, () => {
      if (queue.size >= MAX_QUEUED_RUNS) {
        const detail = `The thread already has ${MAX_QUEUED_RUNS} queued runs, which is the limit.`;
        throw new Problem("too_many_pending", { status: 429, detail, remedy: "Wait until one has started." });
      }
      return Promise.allSettled(isOrdered ? queue.values() : [])
        .then(start)
        .finally(() => {
          queue.delete(digest);
          if (!queue.size) this.#queues.delete(queueKey);
        });
    });
  }
}
