import { hash } from "node:crypto";

/** Choices that depend only on their seed. */
export function createSeededRandom(...seed: unknown[]) {
  let drawCount = 0;
  const below = (limit: number) => hash("sha256", `${seed} ${drawCount++}`, "buffer").readUInt32BE() % limit;
  return {
    below,
    pick: (items) => items[below(items.length)],
    shuffle: (items) =>
      items
        .map((item) => [below(2 ** 32), item])
        .sort(([a], [b]) => a - b)
        .map(([, item]) => item),
  };
}
