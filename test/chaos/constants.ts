// What the replicas, the load and the checker agree on.

/** With a `reconcile`; with a provider that drops repeats; with a provider that queues; with none of these. */
export const ACTIONS = ["reconciled", "keyed", "queued", "plain"];

export const TIMEOUT_MS = 4000;

/** The policy rules by amount. */
export const CENTS = { allowed: 1, reviewed: 500, expiring: 700, large: 9000, ordered: 9500 };
export const SHORT_EXPIRY_MS = 400;

export const getQuorum = (cents: number) => (cents <= CENTS.allowed ? 0 : cents < CENTS.large ? 1 : 2);
