// The stored forms of a run and of its events.
import type { RecordedEvent, RunRequest, RunView } from "../../common/schemas/streams.js";
import { serde } from "../checkpointer/serde.js";
import type { OpenRun, StreamBatch, StreamWrite } from "../types.js";
import { defineCodec, defineListCodec, defineTextCodec, defineVerbatimField } from "./codec.js";

const defineJsonTextField = <T>(storedKey: string) =>
  [storedKey, defineTextCodec(defineVerbatimField<T>(storedKey)[1])] as const;

export const runRequestCodec = defineCodec<RunRequest>({
  modes: "modes",
  subgraphs: "subgraphs",
  runId: "runId",
  metadata: defineJsonTextField("metadata"),
});

export const openRunCodec = defineCodec<OpenRun>({
  modes: "modes",
  subgraphs: "subgraphs",
  runId: "runId",
  startFence: "startFence",
  leaseCount: "takes",
});

export const streamWriteCodec = defineCodec<StreamWrite>({
  run: ["run", runRequestCodec],
  batches: [
    "batches",
    defineListCodec(defineCodec<StreamBatch>({ lastIndex: "lastIndex", body: "body", isPause: "isPause" })),
  ],
  failure: [
    "failure",
    defineCodec<Required<StreamWrite>["failure"]>({ status: "status", error: defineJsonTextField("error") }),
  ],
});

export interface StoredRun extends Omit<RunView, "createdAt" | "endedAt"> {
  createdAt: number;
  endedAt?: number;
  startFence: number;
  endFence: number;
  isPruned: boolean;
}

export const runCodec = defineCodec<StoredRun>({
  id: "id",
  status: "status",
  modes: "modes",
  subgraphs: "subgraphs",
  metadata: defineJsonTextField("metadata"),
  error: defineJsonTextField("error"),
  createdAt: "createdAt",
  endedAt: "endedAt",
  startFence: "startFence",
  endFence: "endFence",
  isPruned: "isPruned",
});

/** Returns one line. Uses the checkpoint serializer, so that messages are revived. `event` is read synchronously. */
export async function encodeEvent(event: RecordedEvent): Promise<string> {
  const fields = event.type === "chunk" ? [event.mode, event.data, event.namespace] : [event.type, event.attempt];
  const [, bytes] = await serde.dumpsTyped(fields);
  return new TextDecoder().decode(bytes);
}

export async function decodeEvent(line: string): Promise<RecordedEvent> {
  // A chunk may hold an instance of a class that cannot be revived, which is then returned in its serialized form.
  const [mode, data, namespace] = await serde.loadsTyped("json", line).catch(() => JSON.parse(line));
  return mode === "restart" ? { type: "restart", attempt: data } : { type: "chunk", mode, namespace, data };
}
