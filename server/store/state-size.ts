/** The serialized size of each graph's state in one run, by checkpoint namespace. */
export class StateSizes {
  readonly #namespaces = new Map<string, { channelBytes: Map<string, number>; writtenBytes: Map<string, number> }>();

  #get(namespace: string) {
    return this.#namespaces.getOrInsertComputed(namespace, () => ({
      channelBytes: new Map(),
      writtenBytes: new Map(),
    }));
  }

  /** Records the channels that a checkpoint changed, and returns the size of the whole state. */
  addCheckpoint(namespace: string, changed: [channel: string, byteCount: number][]): number {
    const { channelBytes, writtenBytes } = this.#get(namespace);
    writtenBytes.clear();
    for (const [channel, byteCount] of changed) channelBytes.set(channel, byteCount);
    return channelBytes.values().reduce((sum, byteCount) => sum + byteCount, 0);
  }

  /** Records a task's writes, and returns the size of all that the tasks of its step have written. */
  addWrites(namespace: string, checkpointId: string, byteCount: number): number {
    const { writtenBytes } = this.#get(namespace);
    const total = (writtenBytes.get(checkpointId) ?? 0) + byteCount;
    writtenBytes.set(checkpointId, total);
    return total;
  }
}
