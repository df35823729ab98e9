// Adapts a thread's stream to the format of LangGraph's `stream`.

import { z } from "zod";
import { Problem } from "../nodes/common/errors.js";
import type { Untyped } from "../nodes/common/types.js";
import { StreamMode } from "./common/schemas/streams.js";
import type { EventStream } from "./services/threads/stream-service.js";

export interface ChunkOptions {
  streamMode?: StreamMode | StreamMode[];
  subgraphs?: boolean;
  /** Called before the chunks of an attempt that repeats the steps after the last stored checkpoint. */
  onRestart?(restart: { runId: string; attempt: number }): void;
}

export interface ChunkStream extends AsyncIterable<Untyped> {
  /** Resolves once the stream is subscribed. */
  ready: Promise<void>;
  /** The position after the last chunk, from which `joinStream` can continue. */
  lastEventId: string | undefined;
}

export const chunkOptions = {
  streamMode: z.preprocess((mode) => [mode].flat(), z.array(StreamMode)).optional(),
  subgraphs: z.boolean().optional(),
  onRestart: z.function().optional(),
};

export const toRunRequest = ({ streamMode = "updates", subgraphs = false }: ChunkOptions) => ({
  modes: [streamMode].flat(),
  subgraphs,
});

/** Throws once the stream has ended, if `turn` rejects or the last run failed. */
export function iterateChunks(
  subscription: Promise<EventStream>,
  options: ChunkOptions,
  turn?: Promise<unknown>,
): ChunkStream {
  const { streamMode, subgraphs, onRestart } = options;
  async function* generateChunks() {
    let failure: Problem | undefined;
    for await (const event of await subscription) {
      stream.lastEventId = event.id;
      if (event.type === "restart") onRestart?.({ runId: event.runId, attempt: event.attempt });
      if (event.type === "end") {
        const { error, runId } = event;
        failure = error && new Problem(error.code, { detail: error.message ?? `Run ${runId} failed.`, remedy: "" });
      }
      if (event.type !== "chunk") continue;
      const prefix = [...(subgraphs ? [event.namespace] : []), ...(Array.isArray(streamMode) ? [event.mode] : [])];
      yield prefix.length ? [...prefix, event.data] : event.data;
    }
    await turn;
    if (failure) throw failure;
  }
  const ready = subscription.then(({ initialId }) => {
    stream.lastEventId = initialId;
  });
  // The iteration throws the same error.
  ready.catch(() => {});
  const stream: ChunkStream = Object.assign(generateChunks(), { ready, lastEventId: undefined });
  return stream;
}
