// A transition is a pure function from a request to a `Transition`. The store applies it as one conditional write.

import {
  type ApprovalRequest,
  computeEventHash,
  computeSaltedDigest,
  type RequestEvent,
  type Version,
} from "./request.js";
import type { Budget } from "./schemas.js";

/** Preconditions of a write, in addition to the check that the stored `seq` is unchanged. */
export interface WriteConditions {
  /** The write is rejected from this time on, by the database's clock. */
  until?: number;
  /** The writer must hold the thread's lease. */
  fenced?: boolean;
  /** Budgets that the write charges. It is rejected if any would exceed its limit. */
  spend?: Budget[];
}

/** The next state of a request, the rows to append with it, and the conditions for storing them. */
export interface Transition {
  request: ApprovalRequest;
  events: RequestEvent[];
  versions: { version: Version; digest: string }[];
  conditions: WriteConditions;
}

/** Returns a transition with no event. The ledger skips the write if `request` is the object that it read. */
export function toTransition(request: ApprovalRequest): Transition {
  return { request, events: [], versions: [], conditions: {} };
}

/** Returns `transition` with both its own conditions and `added`. */
export function addConditions(transition: Transition, added: WriteConditions): Transition {
  const { until, fenced, spend } = transition.conditions;
  const conditions = {
    until: until === undefined ? added.until : Math.min(until, added.until ?? Infinity),
    fenced: fenced || added.fenced,
    spend: spend?.concat(added.spend ?? []) ?? added.spend,
  };
  return { ...transition, conditions };
}

/** Combines two transitions into one write. `second` must start from `first.request`. */
export function chainTransitions(first: Transition, second: Transition): Transition {
  const events = [...first.events, ...second.events];
  const versions = [...first.versions, ...second.versions];
  return addConditions({ ...second, events, versions }, first.conditions);
}

export type EventInput = Pick<RequestEvent, "type" | "at" | "actor" | "content"> & { facts?: RequestEvent["facts"] };

/** Applies `change` to `request` and appends `event` to its hash chain. */
export function applyEvent(
  request: ApprovalRequest,
  change: Partial<ApprovalRequest>,
  event: EventInput,
  conditions: WriteConditions = {},
): Transition {
  const { type, at, actor, facts = {} } = event;
  const next = { ...request, ...change };
  // A provider can respond after an erasure. Its outcome is recorded, but its content is not.
  const { erased } = request.content;
  if (erased) next.content = request.content;
  const hasContent = !erased && Object.values(event.content ?? {}).some((value) => value !== undefined);
  const content = hasContent ? event.content : undefined;
  const contentDigest = content && computeSaltedDigest(next.content.salt, content);
  const seq = request.seq + 1;
  const body = { seq, at, type, version: next.current.number, digest: next.digest, actor, facts, contentDigest };
  const hash = computeEventHash(request.id, request.head, body);
  return {
    request: { ...next, seq, head: hash },
    events: [{ ...body, content, hash }],
    versions: change.current ? [{ version: change.current, digest: next.digest }] : [],
    conditions,
  };
}
