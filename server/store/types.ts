// A thread, and the changes that can be written to it. The stored forms are in codecs/.
import type { ErrorCode } from "../../nodes/common/error-codes.js";
import type { ApprovalRequest } from "../../nodes/domain/request.js";
import type { ThreadStatus, User } from "../../nodes/domain/schemas.js";
import type { Transition } from "../../nodes/domain/transition.js";
import type { RunRequest, RunView, StreamMode } from "../common/schemas/streams.js";
import type { ThreadView } from "../common/schemas/threads.js";
import type { LimitRefusal, ProposalAdmission, ThreadAdmission } from "./caller-limits.js";
import type { CheckpointRow, CheckpointRows } from "./checkpointer/thread-saver.js";
import type { OperationInput } from "./operations.js";

/** The JSON config of one turn. `configurable` and `context` may hold credentials, so it is never served or logged. */
export interface TurnConfig {
  configurable?: Record<string, unknown>;
  context?: Record<string, unknown>;
  metadata?: Record<string, unknown>;
  tags?: string[];
  runName?: string;
  recursionLimit?: number;
  /** Identifies the turn's `callbacks` and `signal` in the process that started it. */
  localId?: string;
}

export interface ThreadState {
  starter: User;
  /** The channel through which the thread was started. */
  channel: string;
  /** It was continued or forked by a caller with limits, so they apply even if it was started in process. */
  isLimited?: boolean;
  /** Digest of the start request, which makes a repeated start idempotent. */
  origin?: string;
  forked?: boolean;
  /** Absent from forks stored in format 1. */
  forkedFrom?: ThreadView["forkedFrom"];
  /** The storage ids of every thread that a fork descends from. Erasing one of them deletes its own link. */
  ancestorIds?: string[];
  /** Whether the thread is a proposal with a callback URL. */
  hasCallback?: boolean;
  forkCreator?: ApprovalRequest["forkCreator"];
  /** Whether the thread had a subject before its erasure. */
  subjectErased?: boolean;
  /** The start time of the current turn. Absent in the first turn. */
  turnAt?: number;
  /** Passed to the runs of every turn. */
  metadata?: Record<string, unknown>;
  /** Deleted when the turn ends. */
  config?: TurnConfig;
  /** The failed turn had `configurable` or `context`, so a retry must pass them again. */
  needsConfig?: boolean;
  /** The turn continues from a state that precedes one of the thread's calls, so its calls are reviewed. */
  mayRepeatCalls?: boolean;
  /** The last change was a state update. */
  isUpdated?: boolean;
  /** The nodes at which the thread is interrupted or failed. */
  next?: string[];
  /** The id of any one gate interrupt. Resuming it replays all gates. */
  gateInterruptId?: string;
  /** Interrupts raised by the graph's own code. */
  interrupts?: { id: string; value?: unknown; hasSchema?: boolean }[];
  /** The last answer that failed an interrupt's `responseSchema`. */
  rejectedAnswer?: { answerId?: string; issues: string };
  /** Identifies the text that the user wrote, among the human messages of the state. */
  userTextDigests?: string[];
  error?: { code: ErrorCode; message: string };
  /** Consecutive runs that an infrastructure error aborted. */
  failureCount?: number;
  /** Consecutive failures of its own writes. With `finalError`, its next run fails it. */
  writeFailures?: { count: number; finalError?: string };
  /** Consecutive interrupts that the policy resolved without an approver. */
  autoResumeCount?: number;
}

export interface Thread {
  id: string;
  tenant: string;
  graph: string;
  subject?: string;
  /** `stranded` is not stored: it depends on which replicas are alive. */
  status: Exclude<ThreadStatus, "stranded">;
  fence: number;
  turn: number;
  head?: string;
  requirements: string[];
  createdAt: number;
  state: ThreadState;
  /** Set while it is running, if its turn is streamed. */
  openRun?: OpenRun;
  /** Whether a stored version of one of its requests has a sensitive value. The database sets it. */
  hasSecrets?: boolean;
}

export interface OpenRun {
  runId: string;
  modes: StreamMode[];
  subgraphs: boolean;
  startFence: number;
  /** Lease acquisitions since a lease was last released. */
  leaseCount: number;
}

/** Consecutive events of one lease, one per line. */
export interface StreamBatch {
  lastIndex: number;
  body: string;
  /** It is stored only if the write leaves the thread waiting. */
  isPause?: boolean;
}

export interface StreamWrite {
  /** Requests a stream of the run that the write starts, and of the later runs of its turn. */
  run?: RunRequest;
  batches?: StreamBatch[];
  /** How the run ended, if the write fails the thread. */
  failure?: Pick<RunView, "status" | "error">;
}

/** A consistent read of a thread, its latest checkpoint, and its open, replayable and recently denied requests. */
export interface ThreadSnapshot {
  thread: Thread;
  input?: string;
  checkpoint?: CheckpointRow;
  requests: ApprovalRequest[];
}

/** What a thread does next. It is stored before it is acknowledged. */
export interface ThreadCommand {
  input?: unknown;
  /** The thread has not ended, so its cancelled calls receive their results before the input is applied. */
  supersedes?: boolean;
  /** The superseded turn has been replayed, and may still have left tool calls without a result. */
  isReplayed?: boolean;
  /** The resume value for an interrupt raised by the graph's own code. */
  resume?: { id: string; value?: unknown; answerId?: string };
}

/** Changes to one thread and its requests, stored atomically. */
export interface ThreadWrite extends Partial<CheckpointRows> {
  thread: string;
  /** Inserts the thread. Cannot be combined with other changes. */
  create?: Thread & { input?: string };
  /** Precondition: the thread's fencing token equals this. */
  fence?: number;
  /** Each requires that the stored `seq` is unchanged and that its own conditions hold. */
  requests?: Transition[];
  set?: {
    /** Setting it ends any lease. `waiting` becomes `running` if the thread was woken during the run. */
    status?: Thread["status"];
    /** Milliseconds before a `running` thread can be leased. */
    delay?: number;
    turn?: number;
    head?: string;
    requirements?: string[];
    input?: string | null;
    state?: ThreadState;
  };
  stream?: StreamWrite;
  /** Wakes the thread, unless the run with this fencing token still holds its lease. */
  wakeUnless?: number;
  /** Acquires the thread's lease for this many milliseconds, if the thread is running and not leased. */
  acquireLeaseMs?: number;
  /** The size of its checkpoint rows. */
  byteCount?: number;
  /** Precondition: the caller is within these limits. */
  admission?: ThreadAdmission;
  /** Precondition of `create`: the idempotency key is unused, and the caller is within its limits. */
  proposal?: ProposalAdmission;
  /** Appended to the audit log in the same transaction, if the write is stored. */
  operations?: OperationInput[];
}

export interface WriteResult {
  verdict: "stored" | "conflict" | "fenced" | "over_budget" | "limited" | "known";
  /** Set when `verdict` is `limited`. */
  refusal?: LimitRefusal;
  /** Set when `verdict` is `known`: the proposal that already has the idempotency key. */
  known?: { threadId: string; payload: string };
  status?: Thread["status"];
  /** The thread is running and not leased. */
  isLeasable?: boolean;
  leasedSnapshot?: ThreadSnapshot;
}
