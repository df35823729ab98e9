// Reads a thread's server-sent events, and reconnects from the last one received.
import { EventSourceParserStream } from "eventsource-parser/stream";
import { Problem } from "../../nodes/common/errors.js";
import type { Untyped } from "../../nodes/common/types.js";
import type { StreamEvent, StreamMode } from "../common/schemas/streams.js";
import type { CheckpointView, ThreadView } from "../common/schemas/threads.js";
import { type Connection, type RequestOptions, sleep } from "./connection.js";

export const RECONNECT_DELAY_MS = 250;

export type ThreadEvent =
  { event: "checkpoint"; data: CheckpointView } | { event: "thread"; data: Omit<ThreadView, "values"> };

export type RunEvent =
  | { type: "open"; id: string }
  | { type: "chunk"; id: string; mode: StreamMode; namespace: string[]; data: Untyped }
  | Exclude<StreamEvent, { type: "chunk" }>;

export interface JoinStreamOptions {
  /** Default: "updates". */
  streamMode?: StreamMode | StreamMode[];
  subgraphs?: boolean;
  /** Streams only this run, from its start. */
  runId?: string;
  /** Continues after this event. "-1" replays all that is retained. Default: from now on. */
  lastEventId?: string;
  signal?: AbortSignal;
}

/** Never ends by itself. Throws only if the service refuses a connection, or `signal` aborts. */
async function* iterateMessages(connection: Connection, path: string, options: RequestOptions) {
  for (; ; await sleep(RECONNECT_DELAY_MS, options.signal)) {
    const body = await connection.openStream(path, options);
    options.retryFor = Infinity;
    try {
      for await (const message of body
        .pipeThrough(new TextDecoderStream())
        .pipeThrough(new EventSourceParserStream())) {
        if (message.id) options.headers = { "last-event-id": message.id };
        yield message;
      }
    } catch {
      options.signal?.throwIfAborted();
    }
  }
}

export async function* streamCheckpoints(
  connection: Connection,
  path: string,
  signal?: AbortSignal,
): AsyncGenerator<ThreadEvent> {
  let lastThread = "";
  for await (const { event, data: text } of iterateMessages(connection, path, { signal })) {
    if (event !== "checkpoint" && (event !== "thread" || text === lastThread)) continue;
    if (event === "thread") lastThread = text;
    const data = JSON.parse(text);
    yield { event, data };
    if (event === "thread" && ["done", "failed", "cancelled"].includes(data.status)) return;
  }
}

export async function* streamRuns(
  connection: Connection,
  path: string,
  { streamMode = "updates", subgraphs, runId, lastEventId, signal }: JoinStreamOptions = {},
): AsyncGenerator<RunEvent> {
  const query = { mode: [streamMode].flat().join(","), subgraphs, run: runId };
  const headers: Record<string, string> = lastEventId ? { "last-event-id": lastEventId } : {};
  let isOpen = false;
  for await (const { event = "", id = "", data: text } of iterateMessages(connection, path, {
    query,
    headers,
    signal,
  })) {
    const data = JSON.parse(text);
    if (event === "close") return;
    if (event === "error") throw new Problem(data.code, data);
    if (event === "open" && isOpen) continue;
    isOpen = true;
    const [mode, ...namespace] = event.split("|");
    if (["open", "start", "restart", "end"].includes(event)) yield { type: event, id, ...data };
    else yield { type: "chunk", id, mode: mode as StreamMode, namespace, data };
    // The connection may break before `close`, and the thread may start its next turn meanwhile.
    if (event === "end" && (runId !== undefined || (data.status !== "interrupted" && !lastEventId))) return;
  }
}
