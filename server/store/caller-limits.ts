import { Problem } from "../../nodes/common/errors.js";
import type { Queryable } from "./db.js";

export interface CallerLimits {
  tenant: string;
  caller: string;
  perMinute: number;
  maxPending: number;
}

/** Counts a write against the rate limit of `caller`, and the pending limit of the thread's `starter`. */
export interface ThreadAdmission extends CallerLimits {
  starter: string;
}

export interface ProposalAdmission extends CallerLimits {
  key?: string;
  payload?: string;
  /** The thread that currently owns `key`, if the key moves to this proposal. */
  replacing?: string;
  callback?: string;
}

export type LimitRefusal =
  { verdict: "too_fast"; limit: number; retryAfter: number } | { verdict: "too_many"; limit: number };

export function createLimitError(refusal: LimitRefusal): Problem {
  if (refusal.verdict === "too_many") {
    return new Problem("too_many_pending", {
      status: 429,
      detail: `The operation would exceed maxPending, the limit of ${refusal.limit} pending requests and running threads.`,
      remedy: "Wait for a request to be decided or a thread to end, cancel one, or raise maxPending. Then retry.",
      extra: { retryAfter: 60 },
    });
  }
  const { limit, retryAfter } = refusal;
  return new Problem("rate_limited", {
    status: 429,
    detail: `The operation would exceed perMinute, the limit of ${limit} proposals and thread operations a minute.`,
    remedy: `Try again in ${retryAfter} s.`,
    extra: { retryAfter },
  });
}

/** Counts an operation that starts no run against the caller's rate limit, and throws if that is exceeded. */
export async function chargeRateLimit(db: Queryable, limits: CallerLimits) {
  const sql = "select {schema}.charge_rate_limit($1) as refusal from {schema}.lock_caller($2, $3)";
  const values = [JSON.stringify(limits), limits.tenant, limits.caller];
  const [row] = await db.query<{ refusal: LimitRefusal | null }>(sql, values);
  if (row?.refusal) throw createLimitError(row.refusal);
}

/** Reserves the pending limit for a run that pauses on `pendingCount` requests. Returns the error if they do not fit. */
export async function reserveRunSlots(
  db: Queryable,
  { id, fence }: { id: string; fence: number },
  pendingCount: number,
) {
  const sql = "select {schema}.reserve_run_slots($1, $2, $3) as refusal";
  const [row] = await db.query<{ refusal: LimitRefusal | null }>(sql, [id, fence, pendingCount]);
  return row?.refusal ? createLimitError(row.refusal) : undefined;
}
