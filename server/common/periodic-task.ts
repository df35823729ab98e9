import type { Logger } from "pino";
import { toLoggableError } from "./logger.js";

/** `close` is called even if `start` was not. */
export interface BackgroundJob {
  start?(): void | Promise<void>;
  close?(): void | Promise<void>;
}

/** Runs `step` repeatedly, never concurrently. An error is logged, and the step is retried after `intervalMs`. */
export class PeriodicTask {
  #timer: NodeJS.Timeout | undefined;
  #iteration: Promise<void> | undefined;
  #isRerunRequested = false;
  #isStarted = false;
  #isFailing = false;

  /** If `step` returns true, meaning that work remains, it runs again immediately. */
  constructor(
    private readonly name: string,
    private readonly intervalMs: number,
    private readonly logger: Logger,
    private readonly step: () => Promise<unknown>,
  ) {}

  /** Resolves after the first iteration. */
  async start() {
    this.#isStarted = true;
    this.runNow();
    await this.#iteration;
  }

  /** Starts the next iteration without waiting for the interval. */
  runNow() {
    if (!this.#isStarted) return;
    clearTimeout(this.#timer);
    if (this.#iteration) this.#isRerunRequested = true;
    else this.#iteration = this.#runIteration();
  }

  async #runIteration() {
    this.#isRerunRequested = false;
    const hasMore = await this.step().then(
      (result) => {
        this.#isFailing = false;
        return result === true;
      },
      (error) => {
        // An outage is logged once, not at every iteration.
        if (!this.#isFailing)
          this.logger.warn({ job: this.name, error: toLoggableError(error) }, "A background job failed");
        this.#isFailing = true;
      },
    );
    this.#iteration = undefined;
    if (!this.#isStarted) return;
    this.#timer = setTimeout(
      () => this.runNow(),
      (hasMore || this.#isRerunRequested) && !this.#isFailing ? 0 : this.intervalMs,
    );
  }

  async close() {
    this.#isStarted = false;
    clearTimeout(this.#timer);
    await this.#iteration;
  }
}
