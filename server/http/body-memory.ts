// Bounds the heap that parsed bodies use together. The total is per process, as the heap is.
import { getHeapStatistics } from "node:v8";
import { Problem } from "../../nodes/common/errors.js";

// Estimates that include the copies made by validation, serialization and a thread's first checkpoint.
const HEAP_BYTES_PER_VALUE = 250;
const HEAP_BYTES_PER_BODY_BYTE = 6;
/** Smaller bodies are not counted, so that large ones never block a decision. */
const MIN_RESERVED_BYTES = 256 * 1024;
const MAX_RESERVED_BYTES = getHeapStatistics().heap_size_limit / 3;

let totalReservedBytes = 0;

/** The heap reserved for one request's body. */
export class BodyReservation implements Disposable {
  #byteCount = 0;

  /** Throws 503 if concurrent bodies would exceed the memory budget. A single body is always accepted. */
  reserve(bodyBytes: number, valueCount: number) {
    const byteCount = bodyBytes * HEAP_BYTES_PER_BODY_BYTE + valueCount * HEAP_BYTES_PER_VALUE;
    if (byteCount < MIN_RESERVED_BYTES) return;
    if (totalReservedBytes && totalReservedBytes + byteCount > MAX_RESERVED_BYTES) {
      throw new Problem("overloaded", {
        status: 503,
        detail: `A body of ${bodyBytes} bytes and ${valueCount} JSON values exceeds the memory available for concurrent request bodies.`,
        remedy: "Nothing was changed. Retry the request, or raise the service's heap limit.",
        extra: { retryAfter: 1 },
      });
    }
    this.#byteCount += byteCount;
    totalReservedBytes += byteCount;
  }

  /** Keeps the reservation after disposal, until the task that uses the body has settled. */
  retainUntil(waitForTask: () => Promise<unknown>) {
    const byteCount = this.#byteCount;
    if (!byteCount) return;
    this.#byteCount = 0;
    void Promise.allSettled([waitForTask()]).then(() => (totalReservedBytes -= byteCount));
  }

  /** Keeps the reservation until the body of `response` ends, for a handler that continues after its headers. */
  retainWhileStreaming(response: Response): Response {
    const { body } = response;
    if (!body || !this.#byteCount) return response;
    // No backpressure, so that a client which stops reading does not keep the reservation.
    const { readable, writable } = new TransformStream({}, {}, { highWaterMark: Infinity });
    this.retainUntil(() => body.pipeTo(writable));
    return new Response(readable, response);
  }

  [Symbol.dispose]() {
    totalReservedBytes -= this.#byteCount;
    this.#byteCount = 0;
  }
}
