// The list that a request was opened from. It is kept in `history.state`, so it survives Back and a reload.
import type { InboxRow } from "../../../common/schemas/inspector.js";
import type { Query } from "../api.js";

export interface QueueSource {
  /** The list's page, with its filters. */
  href: string;
  query: Query;
}

export interface QueueState {
  source?: QueueSource;
  /** The request's sort key when it was opened. An edit changes the deadline, but not this. */
  position?: string;
  /** The decision that opened this request. */
  lastDecision?: { id: string; summary: string };
}

const MAX_TIME_MS = 8.64e15;

/** A key that ascends in list order: pending requests by deadline, and others newest first. */
export function getSortKey(
  { id, expiresAt, createdAt }: Pick<InboxRow, "id" | "expiresAt" | "createdAt">,
  query: Query,
) {
  if (query.status === "pending") return expiresAt + id;
  const invertedId = id.replace(/[\da-f]/g, (digit) => (15 - Number.parseInt(digit, 16)).toString(16));
  return MAX_TIME_MS - Date.parse(createdAt) + invertedId;
}

export const createQueueState = (row: InboxRow, source: QueueSource): QueueState => ({
  source,
  position: getSortKey(row, source.query),
});

/** The last position in each list, by `href`. */
export const lastPositions = new Map<string, string>();
