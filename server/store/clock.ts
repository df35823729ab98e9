import type { Queryable } from "./db.js";

/** Tracks the database's time from its responses, so that no deadline depends on a replica's system clock. */
export class Clock {
  #offset = -Infinity;

  now = (): number => Math.floor(performance.now() + this.#offset);

  /** The database read `time` at some moment between `sentAt`, by `performance.now()`, and now. */
  observe(time: number, sentAt: number) {
    this.#offset = Math.min(Math.max(this.#offset, time - performance.now()), time + 1 - sentAt);
  }

  async sync(db: Queryable) {
    const sentAt = performance.now();
    const [row] = await db.query<{ now: number }>("select {schema}.to_ms({schema}.now()) as now");
    if (row) this.observe(row.now, sentAt);
  }
}
