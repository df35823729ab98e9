// Records which approval interrupt each user was served, so that a resume without an interrupt id can be bound to it.
import type { Queryable } from "./db.js";

export interface Recipient {
  /** The storage id. */
  threadId: string;
  userId: string;
}

/** A read of the thread, the response to a resume, or the output of a run. */
export type ServedBy = "read" | "resume" | { runId: string };

export async function recordServed(db: Queryable, recipient: Recipient, interruptId: string, servedBy: ServedBy) {
  // The output of a resume's run counts as the resume's response, also after a reconnect.
  const isFirstByResume = "(old.resume_served_at is null and ($4 or coalesce(old.resume_run_id = $6, false)))";
  await db.query(
    `insert into {schema}.served_interrupts as old (thread_id, user_id, interrupt_id, resume_served_at, is_read)
     values ($1, $2, $3, case when $4 then {schema}.now() end, $5)
     on conflict (thread_id, user_id) do update set
       interrupt_id = $3,
       is_ambiguous = old.is_ambiguous or coalesce(old.interrupt_id <> $3, false),
       resume_served_at = case when ${isFirstByResume} then {schema}.now() else old.resume_served_at end,
       is_read = not ${isFirstByResume} and (old.is_read or $5)`,
    [
      recipient.threadId,
      recipient.userId,
      interruptId,
      servedBy === "resume",
      servedBy === "read",
      typeof servedBy === "object" ? servedBy.runId : null,
    ],
  );
}

/** Whether a resume without an id is a decision on the interrupt `$3`. */
const IS_BOUND = `coalesce(old.interrupt_id = $3, false) and not old.is_ambiguous and (old.resume_served_at is null
  or (old.is_read and old.resume_served_at <= {schema}.now() - interval '1 second'))`;

interface Served {
  isBound: boolean;
  /** The approval interrupt that was last served since the user's last resume. */
  interruptId: string | null;
  resumeDigest: string | null;
  resumeRunId: string | null;
}

export async function readServed(db: Queryable, { threadId, userId }: Recipient, interruptId: string | undefined) {
  const [row] = await db.query<Served>(
    `select ${IS_BOUND} as "isBound", interrupt_id as "interruptId",
       resume_digest as "resumeDigest", resume_run_id as "resumeRunId"
     from {schema}.served_interrupts old where thread_id = $1 and user_id = $2`,
    [threadId, userId, interruptId ?? null],
  );
  return row;
}

/** Forgets what was served. With `boundTo`, does so only if that interrupt is still bound, and returns whether it was. */
export async function recordResume(
  db: Queryable,
  { threadId, userId }: Recipient,
  { digest, boundTo }: { digest?: string; boundTo?: string },
) {
  const rows = await db.query(
    `insert into {schema}.served_interrupts as old (thread_id, user_id, resume_digest) values ($1, $2, $4)
     on conflict (thread_id, user_id) do update set
       interrupt_id = null, is_ambiguous = false, resume_served_at = null, is_read = false,
       resume_digest = coalesce($4, old.resume_digest), resume_run_id = case when $4 is null then old.resume_run_id end
     where $3::text is null or (${IS_BOUND}) returning 1`,
    [threadId, userId, boundTo ?? null, digest ?? null],
  );
  return rows.length > 0;
}

export async function recordResumeRun(db: Queryable, { threadId, userId }: Recipient, runId: string) {
  const sql = "update {schema}.served_interrupts set resume_run_id = $3 where thread_id = $1 and user_id = $2";
  await db.query(sql, [threadId, userId, runId]);
}
