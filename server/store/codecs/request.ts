// The stored form of a request. SQL reads the keys of `encodeRequest`, and builds a `RequestRow`.
import type { Assignment, Membership, VoidVote } from "../../../nodes/domain/request.js";
import {
  type ApprovalRequest,
  type Attempt,
  type CallSite,
  type ErasableContent,
  getDueTime,
  type RequestEvent,
  type StoredTool,
  type ToolReference,
  type UserAction,
} from "../../../nodes/domain/request.js";
import type { Deciders, Outcome, Status } from "../../../nodes/domain/schemas.js";
import type { Transition } from "../../../nodes/domain/transition.js";
import { type Codec, defineCodec, defineListCodec, defineTextCodec, defineVerbatimField } from "./codec.js";
import { encodeEvent, versionCodec } from "./history.js";

const storedToolCodec = defineCodec<StoredTool>({
  schema: defineVerbatimField("schema"),
  description: "description",
  sensitive: "sensitive",
  adjustsEdits: "adjustsEdits",
});

const callSiteCodec = defineCodec<CallSite>({
  checkpointId: "checkpointId",
  task: "task",
  key: "key",
  toolCallId: "toolCallId",
  tool: ["tool", defineCodec<ToolReference>({ scope: "scope", stored: ["stored", storedToolCodec] })],
  wholeTask: "wholeTask",
  recoveryScopes: "recoveryScopes",
  turn: "turn",
});

const attemptCodec = defineCodec<Attempt>({
  token: "token",
  startedAt: "startedAt",
  timesOutAt: "timesOutAt",
  windowMs: "windowMs",
  ending: "ending",
  retryable: "retryable",
});

/** Also for a valid vote and a decision, which have a subset of these fields. */
const voteCodec = defineCodec<VoidVote>({
  user: defineVerbatimField("user"),
  channel: "channel",
  at: "at",
  groups: ["groups", defineListCodec(defineCodec<Membership>({ index: "index", roles: "roles" }))],
  reason: "reason",
});
const userActionCodec: Codec<UserAction> = voteCodec;

const assignmentCodec = defineCodec<Assignment>({ roles: "roles", users: "users", by: defineVerbatimField("by") });

/** The fields that have no column of their own. */
type RequestState = Omit<ApprovalRequest, keyof ReturnType<typeof decodeColumns>>;

export const requestStateCodec = defineTextCodec(
  defineCodec<RequestState>({
    requesterPerson: defineVerbatimField("requesterPerson"),
    forkCreator: defineVerbatimField("forkCreator"),
    hasCallback: "hasCallback",
    createdAt: "createdAt",
    callSite: ["site", callSiteCodec],
    deciders: defineVerbatimField("deciders"),
    assignments: ["assignments", defineListCodec(assignmentCodec)],
    votes: ["votes", defineListCodec(userActionCodec)],
    voidVotes: ["voidVotes", defineListCodec(voteCodec)],
    decided: ["decided", userActionCodec],
    executeBy: "executeBy",
    reviewed: "reviewed",
    edited: "edited",
    repeat: "repeat",
    changesRequested: "changesRequested",
    revises: defineVerbatimField("revises"),
    abandoned: "abandoned",
    drifts: "drifts",
    remindedAt: "remindedAt",
    escalated: "escalated",
    escalatedGroups: "escalatedGroups",
    attempts: ["attempts", defineListCodec(attemptCodec)],
    heldFor: "heldFor",
    accepted: "accepted",
    checkAt: "checkAt",
    checks: "checks",
    monitorUntil: "monitorUntil",
    head: "head",
  }),
);

export const requestContentCodec = defineTextCodec(
  defineCodec<ErasableContent>({
    salt: "salt",
    reason: "reason",
    remark: "remark",
    result: defineVerbatimField("result"),
    error: "error",
    providerId: "providerId",
    partial: ["partial", defineCodec<Required<ErasableContent>["partial"]>({ result: defineVerbatimField("result") })],
    erased: "erased",
  }),
);

/** The result of the SQL function `request_json`. */
export interface RequestRow
  extends Record<"id" | "tenant" | "threadId" | "action" | "requester" | "digest", string>,
    Record<"state" | "content" | "current", string> {
  subject: string | null;
  status: Status;
  outcome: Outcome | null;
  seq: number;
}

const decodeColumns = (row: RequestRow) => ({
  id: row.id,
  tenant: row.tenant,
  threadId: row.threadId,
  subject: row.subject ?? undefined,
  action: row.action,
  requester: row.requester,
  status: row.status,
  outcome: row.outcome,
  seq: row.seq,
  digest: row.digest,
  content: requestContentCodec.decode(row.content),
  current: versionCodec.decode(row.current),
});

/** Format 1 stored no `hasCallback`, and instead gave the thread's id this prefix. */
export const FORMAT_1_CALLBACK_PREFIX = "callback-";

export function decodeRequest(row: RequestRow): ApprovalRequest {
  const request = Object.assign(requestStateCodec.decode(row.state), decodeColumns(row));
  // Only format 1 lacks `requesterPerson` before erasure.
  if (!request.requesterPerson && row.threadId.startsWith(FORMAT_1_CALLBACK_PREFIX)) request.hasCallback = true;
  return request;
}

/** The values of the indexed `audience` column. */
export const encodeAudience = ({ roles, users }: { [K in keyof Deciders]: readonly string[] }) => [
  ...roles.map((role) => `r:${role}`),
  ...users.map((user) => `u:${user}`),
];

/** Returns the channels to notify of an event. Each gets an outbox row in the event's transaction. */
export type ChannelSelector = (request: ApprovalRequest, event: RequestEvent) => string[];

/** A transition, as the SQL function `store_request` takes it. */
export function encodeRequest({ request, events, versions, conditions }: Transition, selectChannels?: ChannelSelector) {
  const { id, tenant, subject, action, requester, status, outcome, seq, current } = request;
  const { until, spend } = conditions;
  const outboxRows = events.flatMap((event) =>
    (selectChannels?.(request, event) ?? []).map((channel) => [channel, event.seq, event.type, event.version]),
  );
  const title = current.sensitive.length ? undefined : current.display?.title;
  return {
    id,
    tenant,
    subject,
    action,
    requester,
    status,
    outcome,
    seq,
    until,
    seen: seq - events.length,
    checkpointId: request.callSite.checkpointId,
    turn: request.callSite.turn,
    tier: current.tier,
    version: current.number,
    audience: encodeAudience(request.deciders),
    createdAt: request.createdAt,
    expiresAt: current.expiresAt,
    dueAt: getDueTime(request),
    decidedAt: status === "expired" ? (request.executeBy ?? current.expiresAt) : request.decided?.at,
    edited: request.edited || undefined,
    title: typeof title === "string" ? title.slice(0, 300).replace(/[\p{Cc}\p{Cs}]/gu, " ") : undefined,
    state: requestStateCodec.encode(request),
    content: requestContentCodec.encode(request.content),
    versions: versions.length
      ? versions.map(({ version, digest }) => ({ version: version.number, digest, body: versionCodec.encode(version) }))
      : undefined,
    events: events.map((event) => ({ seq: event.seq, ...encodeEvent(event) })),
    announce: outboxRows.length ? outboxRows : undefined,
    spend: spend?.length ? spend : undefined,
  };
}
