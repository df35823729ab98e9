/** Returns the exponential backoff delay: `initialMs`, doubled `retryCount` times, and at most `maxMs`. */
export const computeBackoffMs = (retryCount: number, initialMs: number, maxMs: number) =>
  Math.min(initialMs * 2 ** retryCount, maxMs);
