import { Problem } from "../../nodes/common/errors.js";
import type { Db } from "../store/db.js";
import { decrementAttemptCount, deleteExpiredRows, getAddressBucket, incrementAttemptCount } from "../store/sign-in.js";

interface LoginSource {
  email: string;
  /** Identifies a client that has signed in to this account before. */
  deviceId?: string;
  peerAddress?: string;
}

function listLimits({ email, deviceId, peerAddress = "" }: LoginSource) {
  const prefix = getAddressBucket(email);
  // A known device shares no bucket with anonymous clients. The second bounds guesses with many collected cookies.
  if (deviceId) {
    return [
      { bucket: `${prefix}device ${deviceId}`, maxAttempts: 10, windowSeconds: 300 },
      { bucket: `${prefix}devices`, maxAttempts: 50, windowSeconds: 300 },
    ];
  }
  return [
    // Behind a proxy all clients share this bucket, so its limit is high. It bounds hashing cost and table size.
    { bucket: `from ${peerAddress}`, maxAttempts: 100, windowSeconds: 60 },
    { bucket: prefix, maxAttempts: 10, windowSeconds: 300 },
  ];
}

async function countAttempt(db: Db, limits: ReturnType<typeof listLimits>, subject: string) {
  for (const { bucket, maxAttempts, windowSeconds } of limits) {
    const { tries, left } = await incrementAttemptCount(db, bucket, windowSeconds);
    if (tries <= maxAttempts) continue;
    throw new Problem("rate_limited", {
      status: 429,
      detail: `The rate limit for ${subject} was exceeded.`,
      remedy: `Try again in ${left} seconds.`,
      extra: { retryAfter: left },
    });
  }
  await deleteExpiredRows(db);
}

export const limitResetRate = (db: Db, { email, peerAddress = "" }: LoginSource) =>
  countAttempt(
    db,
    [
      { bucket: `reset from ${peerAddress}`, maxAttempts: 100, windowSeconds: 60 },
      { bucket: `${getAddressBucket(email)}reset`, maxAttempts: 3, windowSeconds: 3600 },
    ],
    "password resets",
  );

/**
 * Runs `attempt`, which returns a falsy value for a wrong password. The counters are incremented first, so that
 * concurrent attempts count too. No bucket depends on a value that a client can forge.
 */
export async function withLoginRateLimit<T>(db: Db, source: LoginSource, attempt: () => Promise<T | undefined>) {
  const limits = listLimits(source);
  await countAttempt(db, limits, "wrong passwords");
  const result = await attempt();
  if (result) for (const { bucket } of limits) await decrementAttemptCount(db, bucket);
  return result;
}
