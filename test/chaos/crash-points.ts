// Named crash points, made from outside the product: the relay and the provider stop what passes through them.

/** How to tell each of the product's writes on the wire. A run fails if a point is never reached. */
export const WRITES = {
  start: /"create":/,
  pause: /type\W+proposed\W/,
  decision: /type\W+approved\W[^}]*actor/,
  claim: /type\W+claimed\W/,
  outcome: /type\W+finished\W/,
  end: /"status":"done"/,
};

/** `before` a write, Postgres has not seen it. `after` it, it is committed and its reply has not been passed on. */
export const listCrashPoints = (steps: string[]) => steps.flatMap((step) => [`before ${step}`, `after ${step}`]);

/** Returned by a crash point handler to close the connection and discard the intercepted data. */
export const DROP = "drop";

export class CrashPoints {
  readonly #set = new Set();

  get empty() {
    return this.#set.size === 0;
  }

  /**
   * Calls `act({ replica, cut })` the next time that `point` is reached, by `thread` if one is given.
   * Resolves to true once it has acted, or to false if the point was not reached within `timeoutMs`.
   */
  set(point: string, act, { thread = "", timeoutMs = 40_000 } = {}): Promise<boolean> {
    return new Promise((resolve) => {
      const timer = setTimeout(() => this.#set.delete(crashPoint) && resolve(false), timeoutMs).unref();
      const crashPoint = { point, act, thread, timer, resolve };
      this.#set.add(crashPoint);
    });
  }

  async reach(points: string[], text: string, caller) {
    const crashPoint = [...this.#set].find(({ point, thread }) => points.includes(point) && text.includes(thread));
    if (!crashPoint) return;
    this.#set.delete(crashPoint);
    clearTimeout(crashPoint.timer);
    try {
      return await crashPoint.act(caller);
    } finally {
      crashPoint.resolve(true);
    }
  }
}

export async function kill({ replica }) {
  await replica.kill();
  return DROP;
}
