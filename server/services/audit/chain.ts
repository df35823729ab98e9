// Verifies one request's hash chain against its stored state and its seals.

import { computeDigest, isJsonEqual } from "../../../nodes/common/json.js";
import {
  type ApprovalRequest,
  computeEventHash,
  computeSaltedDigest,
  computeVersionDigest,
  type RequestEvent,
} from "../../../nodes/domain/request.js";
import { toPublicThreadId } from "../../../nodes/domain/thread-id.js";
import type { AuditVerificationView, IntegrityViolation } from "../../common/schemas/audit.js";
import type { StoredChain } from "../../store/chains.js";
import { assertKnownKeys, decodeEvent, versionCodec } from "../../store/codecs/history.js";
import { requestContentCodec, requestStateCodec } from "../../store/codecs/request.js";

/** A request's entry in a seal. An event's hash covers the earlier events, but not their tenant. */
export const computeSealMark = (tenant: string | null, event: Pick<RequestEvent, "hash"> | undefined) =>
  computeDigest([tenant, event?.hash]);

export const computeErasedVersionsDigest = (versions: { body: string }[]) =>
  computeDigest(versions.map(({ body }) => body));

/** Returns the result of `parse`, or undefined if the stored text is corrupt. */
export function tryParse<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch {
    return undefined;
  }
}

type ReplayedState = Pick<ApprovalRequest, "status" | "outcome"> & { voters: string[]; decider?: string };
const INITIAL_STATE: ReplayedState = { status: "pending", outcome: null, voters: [] };

function replayEvent(replayed: ReplayedState, { type, facts, actor }: RequestEvent): ReplayedState {
  if (type === "revised") return INITIAL_STATE;
  if (type === "voided")
    return { ...INITIAL_STATE, voters: replayed.voters.filter((id) => !(facts.users as string[]).includes(id)) };
  const voters = actor && (type === "voted" || type === "approved") ? [...replayed.voters, actor] : replayed.voters;
  if (type === "voted") return { ...replayed, voters };
  if (type === "approved" || type === "denied" || type === "expired" || type === "cancelled")
    return { status: type, outcome: null, voters, decider: actor };
  if (type === "claimed" || (type === "deferred" && facts.retryAt)) return { ...replayed, outcome: "executing" };
  if (type === "unknown") return { ...replayed, outcome: type };
  if (type === "cleared") return { ...replayed, outcome: null };
  return type === "finished" || type === "late"
    ? { ...replayed, outcome: facts.outcome as ApprovalRequest["outcome"] }
    : replayed;
}

type ChainedEvent = Omit<RequestEvent, "type"> & { type: string };

/** Checks the events' order, hashes, content and seals. Returns the readable events, and the last erasure. */
export function checkEventChain<Parsed extends ChainedEvent>(
  stored: StoredChain,
  owner: { tenant: string; seq: number },
  addViolation: (code: IntegrityViolation["code"], detail: string) => undefined,
  format: { erasureType: Parsed["type"]; computeContentDigest(content: unknown): string },
) {
  const events = stored.events.flatMap((row) => {
    const event = tryParse<ChainedEvent>(() => decodeEvent({ ...row, body: assertKnownKeys("event", row.body) })) as
      | Parsed
      | undefined;
    return event?.seq === row.seq
      ? event
      : (addViolation("event_changed", `Event ${row.seq} cannot be parsed, or has the wrong sequence number.`) ?? []);
  });
  const erasure = events.findLast(({ type }) => type === format.erasureType);

  let previous = { seq: 0, hash: "" };
  for (const event of events) {
    const { seq, content, contentDigest } = event;
    if (seq !== previous.seq + 1) addViolation("event_missing", `Event ${previous.seq + 1} is missing.`);
    else if (computeEventHash(stored.id, previous.hash, event) !== event.hash)
      addViolation("event_changed", `Event ${seq} was changed.`);
    if (seq < (erasure?.seq ?? 0) ? content : (content && format.computeContentDigest(content)) !== contentDigest) {
      addViolation("event_changed", `The content of event ${seq} was changed.`);
    }
    previous = event;
  }
  const expectedSeq = Math.max(owner.seq, stored.sealed.at(-1)?.last ?? 1);
  if (previous.seq < expectedSeq) addViolation("event_missing", `Event ${expectedSeq} is missing.`);
  const eventsBySeq = new Map(events.map((event) => [event.seq, event]));
  const mismatchedSeal = stored.sealed.find(
    ({ last, mark }) => last <= previous.seq && computeSealMark(owner.tenant, eventsBySeq.get(last)) !== mark,
  );
  if (mismatchedSeal)
    addViolation(
      "event_changed",
      `The tenant, or an event up to ${mismatchedSeal.last}, differs from seal ${mismatchedSeal.seal}.`,
    );
  return { events, erasure };
}

type ChainVerification = Omit<AuditVerificationView, "requestId" | "intact" | "keyed" | "sealed">;

export function checkRequestChain(stored: StoredChain): ChainVerification {
  const { id, request } = stored;
  const faults: IntegrityViolation[] = [];
  const addViolation = (code: IntegrityViolation["code"], detail: string) =>
    void faults.push({ code, detail, requestId: id });
  const verification = {
    faults,
    events: stored.events.length,
    shown: null,
    approved: null,
    executed: null,
    erased: false,
  };
  if (!request) {
    addViolation("request_missing", "The request or chain head is missing, though events or seals refer to it.");
    return verification;
  }
  const salt = tryParse(() => requestContentCodec.decode(request.content).salt) ?? "";
  const { events, erasure } = checkEventChain<RequestEvent>(stored, request, addViolation, {
    erasureType: "erased",
    computeContentDigest: (content) => computeSaltedDigest(salt, content),
  });
  const erasureSeq = erasure?.seq ?? 0;

  // Erased versions do not match their digests, so the erasure event holds a digest of what remains.
  if (erasure?.facts.intact === false)
    addViolation("request_changed", "The request was already corrupt when it was erased.");
  const areRemainsIntact = erasure?.facts.remains === computeErasedVersionsDigest(stored.versions);
  const digests = new Map<number, string | undefined>();
  for (const { version, digest, body } of stored.versions) {
    const actualDigest = erasure
      ? areRemainsIntact
        ? digest
        : undefined
      : tryParse(() => computeVersionDigest(id, salt, versionCodec.decode(assertKnownKeys("version", body))));
    digests.set(version, actualDigest);
    if (actualDigest !== digest) addViolation("version_changed", `Version ${version} does not match its digest.`);
  }
  const storedDigests = new Map(stored.versions.map(({ version, digest }) => [version, digest]));
  const eventDigests = new Map(events.map(({ version, digest }) => [version, digest]));
  for (const version of new Set([...storedDigests.keys(), ...eventDigests.keys()])) {
    if (storedDigests.get(version) !== eventDigests.get(version))
      addViolation("version_changed", `Version ${version} differs from the digest in its events.`);
  }

  const mismatchedFields = tryParse(() => listMismatchedFields(request, events, erasureSeq)) ?? ["stored state"];
  if (mismatchedFields.length)
    addViolation("request_changed", `The events do not match the request's ${mismatchedFields.join(", ")}.`);

  const getEventDigest = (type: RequestEvent["type"]) =>
    events.findLast((event) => event.type === type)?.digest ?? null;
  const approved = request.status === "approved" ? getEventDigest("approved") : null;
  const executed = getEventDigest("claimed");
  if (executed && executed !== approved)
    addViolation("request_changed", "The executed digest differs from the approved digest.");
  const currentDigest = digests.get(request.version) ?? null;
  return { ...verification, shown: currentDigest, approved, executed, erased: erasureSeq > 0 };
}

/** Lists the stored fields of `request` that contradict its `events`. */
function listMismatchedFields(
  request: NonNullable<StoredChain["request"]>,
  events: RequestEvent[],
  erasureSeq: number,
): string[] {
  const state = requestStateCodec.decode(request.state);
  const { salt, result, providerId, erased } = requestContentCodec.decode(request.content);
  const [first, last] = [events[0], events.at(-1)];
  const replayed = events.reduce(replayEvent, INITIAL_STATE);
  const resultEvent = events.findLast(({ type, seq }) => seq > erasureSeq && (type === "finished" || type === "late"));
  const voters = state.votes.map(({ user }) => user.id);
  const matches = {
    action: first?.facts.action === request.action,
    thread: first?.facts.threadId === toPublicThreadId(request.threadId),
    requester: first?.actor === request.requester,
    version: last?.version === request.version,
    "last event": last?.seq === request.seq && last.hash === state.head,
    status: replayed.status === request.status,
    outcome: replayed.outcome === request.outcome,
    votes: isJsonEqual(replayed.voters, voters),
    decider: replayed.decider === state.decided?.user.id,
    "provider's id":
      events.findLast(({ content }) => content?.providerId !== undefined)?.content?.providerId === providerId,
    result: resultEvent?.facts.resultDigest === (result === undefined ? undefined : computeSaltedDigest(salt, result)),
    erasure: Boolean(erased) === erasureSeq > 0,
  };
  return Object.entries(matches).flatMap(([field, isMatch]) => (isMatch ? [] : field));
}
