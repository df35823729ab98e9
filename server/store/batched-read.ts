import DataLoader from "dataloader";

const OPTIONS = { cache: false, maxBatchSize: 32, batchScheduleFn: setImmediate };

/**
 * Returns a function that reads one key. The calls of one event loop iteration with the same `source` share one call
 * of `readAll`, which returns a value for each key, in order. Nothing is cached, so no value is older than its call.
 */
export function defineBatchedRead<Source extends object, Key, Value>(
  readAll: (source: Source, keys: readonly Key[]) => Promise<Value[]>,
) {
  const loaders = new WeakMap<Source, DataLoader<Key, Value>>();
  const createLoader = (source: Source) => new DataLoader((keys: readonly Key[]) => readAll(source, keys), OPTIONS);
  return (source: Source, key: Key) => loaders.getOrInsertComputed(source, createLoader).load(key);
}
