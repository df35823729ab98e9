// The stored forms of a thread and of its next command.
import { PROPOSAL_GRAPH } from "../../../graphs/proposal.js";
import type { CheckpointRow } from "../checkpointer/thread-saver.js";
import type { Thread, ThreadCommand, ThreadSnapshot, ThreadState } from "../types.js";
import { defineCodec, defineListCodec, defineTextCodec, defineVerbatimField } from "./codec.js";
import { decodeRequest, FORMAT_1_CALLBACK_PREFIX, type RequestRow } from "./request.js";
import { openRunCodec } from "./stream.js";

type State = Required<ThreadState>;

const interruptCodec = defineCodec<State["interrupts"][number]>({
  id: "id",
  value: defineVerbatimField("value"),
  hasSchema: "hasSchema",
});

export const threadStateCodec = defineTextCodec(
  defineCodec<ThreadState>({
    starter: defineVerbatimField("starter"),
    channel: "channel",
    isLimited: "isLimited",
    hasCallback: "hasCallback",
    origin: "origin",
    forked: "forked",
    forkCreator: defineVerbatimField("forkCreator"),
    ancestorIds: "ancestorIds",
    forkedFrom: defineVerbatimField("forkedFrom"),
    subjectErased: "subjectErased",
    turnAt: "turnAt",
    metadata: defineVerbatimField("metadata"),
    config: defineVerbatimField("config"),
    needsConfig: "needsConfig",
    mayRepeatCalls: "mayRepeatCalls",
    isUpdated: "isUpdated",
    next: "next",
    gateInterruptId: "bell",
    interrupts: ["interrupts", defineListCodec(interruptCodec)],
    rejectedAnswer: [
      "rejectedAnswer",
      defineCodec<State["rejectedAnswer"]>({ answerId: "answerId", issues: "issues" }),
    ],
    userTextDigests: "userTextDigests",
    error: defineVerbatimField("error"),
    failureCount: "setbacks",
    writeFailures: ["writeFailures", defineCodec<State["writeFailures"]>({ count: "count", finalError: "finalError" })],
    autoResumeCount: "passes",
  }),
);

/** Returns an object, which the checkpoint serializer turns into text. */
export const threadCommandCodec = defineCodec<ThreadCommand>({
  input: defineVerbatimField("input"),
  supersedes: "supersedes",
  isReplayed: "isReplayed",
  resume: [
    "resume",
    defineCodec<Required<ThreadCommand>["resume"]>({
      id: "id",
      value: defineVerbatimField("value"),
      answerId: "answerId",
    }),
  ],
});

export const threadCodec = defineCodec<Thread>({
  id: "id",
  tenant: "tenant",
  graph: "graph",
  subject: "subject",
  status: "status",
  fence: "fence",
  turn: "turn",
  head: "head",
  requirements: "needs",
  createdAt: "createdAt",
  state: ["state", threadStateCodec],
  openRun: ["openRun", openRunCodec],
  hasSecrets: "hasSecrets",
});

/** The result of the SQL function `thread_json`: the stored keys of `threadCodec`. */
export type ThreadRow = { subject: string | null; head: string | null; openRun?: object | null };

export function decodeThread(row: ThreadRow): Thread {
  const thread = threadCodec.decode({
    ...row,
    subject: row.subject ?? undefined,
    head: row.head ?? undefined,
    openRun: row.openRun ?? undefined,
  });
  if (thread.graph === PROPOSAL_GRAPH && thread.id.startsWith(FORMAT_1_CALLBACK_PREFIX))
    thread.state.hasCallback = true;
  return thread;
}

/** The result of the SQL function `read_thread`. */
export interface SnapshotRow {
  thread: ThreadRow;
  input: string | null;
  checkpoint: CheckpointRow | null;
  requests: RequestRow[] | null;
}

export const decodeSnapshot = (row: SnapshotRow): ThreadSnapshot => ({
  thread: decodeThread(row.thread),
  input: row.input ?? undefined,
  checkpoint: row.checkpoint ?? undefined,
  requests: row.requests?.map(decodeRequest) ?? [],
});
