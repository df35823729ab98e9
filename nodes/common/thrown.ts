// JavaScript can throw any value, and reading one can throw in turn: through a getter, a proxy or `toString`.

/** Returns `inspect()`, or `fallback` if inspecting a thrown value throws. */
export function inspectThrown<T>(inspect: () => T, fallback: T): T {
  try {
    return inspect();
  } catch {
    return fallback;
  }
}
