import type { ApprovalRequest, RequestEvent } from "../../nodes/domain/request.js";
import type { Clock } from "./clock.js";
import type { ChannelSelector } from "./codecs/request.js";
import { decodeWriteResult, encodeWrite, type WriteResultRow } from "./codecs/write.js";
import type { Db, Queryable } from "./db.js";
import { appendOperation } from "./operations.js";
import { getSqlState, isStatementRejected } from "./postgres.js";
import type { ThreadWrite, WriteResult } from "./types.js";

interface WriterDependencies {
  db: Db;
  clock: Clock;
  /** Each channel that accepts an event gets an outbox row, stored atomically with the event. */
  subscriptions?: { name: string; acceptsEvent(request: ApprovalRequest, event: RequestEvent): boolean }[];
}

interface QueuedWrite {
  thread: string;
  json: string;
  /** A request of this write that has a new event. */
  changed?: Pick<ApprovalRequest, "id" | "seq">;
  resolve(reply: WriteResultRow): void;
  reject(error: unknown): void;
}

/** Above one, so that a batch waiting for a lock does not block the others. */
const MAX_CONCURRENT_BATCHES = 4;
/** Small enough that Postgres executes one batch while this process encodes the next. */
const BATCH_LIMITS = { writes: 16, characters: 1_000_000 };
/** Larger writes are encoded and sent one at a time, as their JSON takes several times their size on the heap. */
export const LARGE_WRITE_BYTES = 512 * 1024;
/** No probe shows a full disk, so the last such error counts for this long, or until a write is stored. */
const DISK_FULL_MS = 5000;

/** Batches the writes of one event loop iteration into one statement, and so one commit. */
export class Writer {
  /** Every run begins with a write, so none can miss a restore, or a failover under a running service. */
  restoredAt = 0;
  /** Ledger updates that are waiting for an outage to end. */
  retryingCount = 0;
  readonly #queue: QueuedWrite[] = [];
  #activeBatchCount = 0;
  #isScheduled = false;
  #lastLargeWrite: Promise<unknown> = Promise.resolve();
  #diskFullUntil = 0;
  /** The latest event whose commit was acknowledged. A database that lacks it has moved backward. */
  #watermark: { id: string; seq: number; restoredAt: number } | undefined;

  readonly #db: Db;
  readonly #clock: Clock;
  readonly #selectChannels: ChannelSelector;

  constructor({ db, clock, subscriptions = [] }: WriterDependencies) {
    this.#db = db;
    this.#clock = clock;
    this.#selectChannels = (request, event) =>
      subscriptions.filter((subscription) => subscription.acceptsEvent(request, event)).map(({ name }) => name);
  }

  get isBlocked() {
    return this.retryingCount > 0 || performance.now() < this.#diskFullUntil;
  }

  /** With `tx`, the write runs unbatched in that transaction. */
  async write({ operations, ...write }: ThreadWrite, tx?: Queryable): Promise<WriteResult> {
    if (!operations?.length) return this.#write(write, tx);
    const writeAndAppend = async (transaction: Queryable) => {
      const reply = await this.#write(write, transaction);
      if (reply.verdict === "stored") for (const operation of operations) await appendOperation(transaction, operation);
      return reply;
    };
    return tx ? writeAndAppend(tx) : this.#db.transaction(writeAndAppend);
  }

  #write(write: ThreadWrite, tx?: Queryable): Promise<WriteResult> {
    if (tx || (write.byteCount ?? 0) < LARGE_WRITE_BYTES) return this.#enqueue(write, tx);
    const reply = this.#lastLargeWrite.then(() => this.#enqueue(write));
    this.#lastLargeWrite = reply.then(
      () => {},
      () => {},
    );
    return reply;
  }

  /** Runs the rollback check of every write, so that an idle replica also detects a restore. */
  async detectRollback() {
    if (this.#watermark) await this.#query([], this.#db);
  }

  async #enqueue(write: ThreadWrite, tx?: Queryable): Promise<WriteResult> {
    const json = encodeWrite(write, this.#selectChannels);
    const reply = await new Promise<WriteResultRow>((resolve, reject) => {
      const changed = write.requests?.find(({ events }) => events.length)?.request;
      const queued = { thread: write.thread, json, changed, resolve, reject };
      if (tx) return void this.#send([queued], tx);
      this.#queue.push(queued);
      this.#schedule();
    });
    return decodeWriteResult(reply);
  }

  #schedule() {
    if (this.#isScheduled || this.#activeBatchCount >= MAX_CONCURRENT_BATCHES || !this.#queue.length) return;
    this.#isScheduled = true;
    setImmediate(async () => {
      this.#isScheduled = false;
      let characters = 0;
      const end = this.#queue.findIndex(({ json }, index) => {
        characters += json.length;
        return index >= BATCH_LIMITS.writes || (index > 0 && characters > BATCH_LIMITS.characters);
      });
      const batch = this.#queue.splice(0, end < 0 ? Infinity : end);
      // Every batch locks its threads in the same order, so two cannot deadlock over them.
      batch.sort((a, b) => Number(a.thread > b.thread) - Number(a.thread < b.thread));
      this.#activeBatchCount++;
      this.#schedule();
      await this.#send(batch, this.#db);
      this.#activeBatchCount--;
      this.#schedule();
    });
  }

  async #query(batch: QueuedWrite[], db: Queryable): Promise<WriteResultRow[]> {
    const sentAt = performance.now();
    const watermark = this.#watermark;
    const [row] = await db.query<{ answer: { now: number; restoredAt: number | null; replies: WriteResultRow[] } }>(
      "select {schema}.write($1) as answer from {schema}.detect_rollback($2, $3, $4)",
      [`[${batch.map(({ json }) => json).join(",")}]`, watermark?.id, watermark?.seq, watermark?.restoredAt],
    );
    if (!row) throw new Error("The SQL function write() returned no row.");
    const { now, replies } = row.answer;
    const restoredAt = row.answer.restoredAt ?? 0;
    this.#clock.observe(now, sentAt);
    this.restoredAt = restoredAt;
    // A caller's transaction may still roll back.
    if (db !== this.#db) return replies;
    const stored = batch.findLast(({ changed }, index) => changed && replies[index]?.verdict === "stored")?.changed;
    if (stored) this.#watermark = { id: stored.id, seq: stored.seq, restoredAt };
    else if (this.#watermark && restoredAt > this.#watermark.restoredAt) this.#watermark = undefined;
    return replies;
  }

  async #send(batch: QueuedWrite[], db: Queryable, retryCount = 0): Promise<void> {
    try {
      const replies = await this.#query(batch, db);
      this.#diskFullUntil = 0;
      for (const [index, reply] of replies.entries()) batch[index]?.resolve(reply);
    } catch (error) {
      if (getSqlState(error) === "53100") this.#diskFullUntil = performance.now() + DISK_FULL_MS;
      // Retries each write separately, so that one invalid write does not fail its batch.
      const isDeadlock = getSqlState(error) === "40P01" && db === this.#db && retryCount < 3;
      if (isDeadlock || (batch.length > 1 && isStatementRejected(error))) {
        for (const write of batch) await this.#send([write], db, retryCount + 1);
      } else for (const { reject } of batch) reject(error);
    }
  }
}
