import { Problem } from "../../nodes/common/errors.js";
import { BudgetExceededError } from "../../nodes/execution/ports.js";

/** The lifecycle of one run: its gated calls in flight, and the two ways in which it ends early. */
export class RunControl {
  readonly #abortController = new AbortController();
  readonly signal = this.#abortController.signal;
  readonly #callsInFlight = new Set<Promise<unknown>>();
  #lastProgressAt = performance.now();
  #hasEnded = false;
  /** Set by `abort`. */
  internalError: { error: unknown } | undefined;
  /** Set by `failThread`. */
  threadFailure: Problem | undefined;

  get isActive() {
    return !this.#hasEnded && !this.signal.aborted;
  }

  /** The time since the run last finished a task. It is 0 during a gated call, which has its own timeouts. */
  get stalledMs() {
    return this.#callsInFlight.size || this.#hasEnded ? 0 : performance.now() - this.#lastProgressAt;
  }

  recordProgress() {
    this.#lastProgressAt = performance.now();
  }

  /** Stops the graph for an error of the service: nothing more is stored, and the thread is rescheduled. Claimed calls finish. */
  abort(error: unknown) {
    this.internalError ??= { error };
    this.#abortController.abort(error);
  }

  abortOnError<T>(operation: Promise<T>): Promise<T> {
    return operation.catch((error) => {
      if (!(error instanceof BudgetExceededError)) this.abort(error);
      throw error;
    });
  }

  /** Stops the graph for an error of its own: the thread is stored as failed. */
  failThread(problem: Problem) {
    this.threadFailure ??= problem;
    this.#abortController.abort(problem);
  }

  async trackCall<T>(call: () => Promise<T>): Promise<T> {
    this.signal.throwIfAborted();
    if (this.#hasEnded) {
      throw new Problem("run_over", {
        detail: "A gated call was made after its node had returned or paused, so it was not executed.",
        remedy: "Await every gated call inside the node that makes it.",
      });
    }
    const promise = call();
    this.#callsInFlight.add(promise);
    return promise.finally(() => {
      this.#callsInFlight.delete(promise);
      this.recordProgress();
    });
  }

  /** Waits for the calls in flight, and then rejects new calls and checkpoints. */
  async drainCalls() {
    while (this.#callsInFlight.size) await Promise.allSettled(this.#callsInFlight);
    this.#hasEnded = true;
  }
}
