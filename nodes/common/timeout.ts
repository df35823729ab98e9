export class TimeoutError extends Error {
  override name = "TimeoutError";
}

/** Runs `operation` with a signal, and rejects after `ms` even if the operation ignores the signal. */
export function withAbortTimeout<T>(ms: number, operation: (signal: AbortSignal) => T | Promise<T>): Promise<T> {
  const controller = new AbortController();
  return withTimeout(ms, () => operation(controller.signal), controller);
}

/** Rejects with `TimeoutError` after `ms`. `controller` is optional, because creating a signal is expensive. */
export function withTimeout<T>(ms: number, operation: () => T | Promise<T>, controller?: AbortController): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(
      () => {
        const reason = new TimeoutError(`Timed out after ${Math.round(ms)} ms.`);
        reject(reason);
        controller?.abort(reason);
      },
      // `setTimeout` fires immediately for a longer delay.
      Math.min(ms, 2 ** 31 - 1),
    );
    (async () => operation())()
      .then(resolve, reject)
      .finally(() => clearTimeout(timer));
  });
}
