import { getHeapStatistics } from "node:v8";
import type { LeasableThread } from "../store/leases.js";
import { LARGE_WRITE_BYTES } from "../store/write.js";

/** Loading and running a thread takes several times its stored size on the heap. */
const BUDGET_BYTES = Math.floor(getHeapStatistics().heap_size_limit / 16);

/** Limits the total stored size of the large threads that polling runs concurrently. One can always run. */
export class MemoryBudget {
  #reservedBytes = 0;

  /** The maximum stored size of a thread that may start, or undefined if there is no limit. */
  get maxByteCount() {
    return this.#reservedBytes ? Math.max(BUDGET_BYTES - this.#reservedBytes, LARGE_WRITE_BYTES) : undefined;
  }

  hasCapacity({ byteCount }: LeasableThread) {
    return byteCount <= (this.maxByteCount ?? Infinity);
  }

  reserve({ byteCount }: LeasableThread) {
    if (byteCount > LARGE_WRITE_BYTES) this.#reservedBytes += byteCount;
  }

  release({ byteCount }: LeasableThread) {
    if (byteCount > LARGE_WRITE_BYTES) this.#reservedBytes -= byteCount;
  }
}
