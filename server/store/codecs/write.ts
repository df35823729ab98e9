// The input and output of the SQL function `write_one`.
import type { LimitRefusal, ProposalAdmission, ThreadAdmission } from "../caller-limits.js";
import type { ThreadWrite, WriteResult } from "../types.js";
import { defineCodec, defineVerbatimField } from "./codec.js";
import { type ChannelSelector, encodeRequest } from "./request.js";
import { streamWriteCodec } from "./stream.js";
import { decodeSnapshot, type SnapshotRow, threadCodec, threadStateCodec } from "./thread.js";

const updateCodec = defineCodec<NonNullable<ThreadWrite["set"]>>({
  status: "status",
  delay: "delay",
  turn: "turn",
  head: "head",
  requirements: "needs",
  input: "input",
  state: ["state", threadStateCodec],
});

const limitFields = { tenant: "tenant", caller: "caller", perMinute: "perMinute", maxPending: "maxPending" };
const admissionCodec = defineCodec<ThreadAdmission>({ ...limitFields, starter: "starter" });
const proposalCodec = defineCodec<ProposalAdmission>({
  ...limitFields,
  key: "key",
  payload: "payload",
  replacing: "replacing",
  callback: "callback",
});

/** `encodeWrite` adds `create` and `requests`. The writer consumes `byteCount` and `operations`. */
const writeCodec = defineCodec<Omit<ThreadWrite, "create" | "requests" | "byteCount" | "operations">>({
  thread: "thread",
  fence: "fence",
  set: ["set", updateCodec],
  stream: ["stream", streamWriteCodec],
  wakeUnless: "wakeUnless",
  acquireLeaseMs: "take",
  admission: ["admission", admissionCodec],
  proposal: ["proposal", proposalCodec],
  checkpoints: defineVerbatimField("checkpoints"),
  blobs: defineVerbatimField("blobs"),
  writes: defineVerbatimField("writes"),
});

export function encodeWrite(write: ThreadWrite, selectChannels?: ChannelSelector): string {
  const { create, requests } = write;
  return JSON.stringify({
    ...writeCodec.encode(write),
    create: create && { ...threadCodec.encode(create), starter: create.state.starter.id, input: create.input },
    requests: requests?.length ? requests.map((transition) => encodeRequest(transition, selectChannels)) : undefined,
  });
}

export interface WriteResultRow {
  verdict: WriteResult["verdict"];
  refusal?: LimitRefusal;
  known?: WriteResult["known"];
  status?: WriteResult["status"];
  free?: boolean;
  taken?: SnapshotRow | null;
}

export const decodeWriteResult = (row: WriteResultRow): WriteResult => ({
  verdict: row.verdict,
  refusal: row.refusal,
  known: row.known,
  status: row.status,
  isLeasable: row.free,
  leasedSnapshot: row.taken ? decodeSnapshot(row.taken) : undefined,
});
