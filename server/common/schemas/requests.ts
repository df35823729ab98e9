// The schemas of the request routes.
import { z } from "zod";
import {
  boundedText,
  CallContext,
  Deciders,
  EventType,
  Name,
  Outcome,
  Ruling,
  Status,
  Tier,
  User,
  VersionCause,
  VoidReason,
} from "../../../nodes/domain/schemas.js";
import { isoTime, jsonObject, optionalFilter, PageQuery } from "./common.js";

export const VersionView = z
  .object({
    version: z.int(),
    digest: z.string(),
    cause: VersionCause.describe("The reason that this version was created"),
    editedBy: z.string().optional(),
    actionVersion: z.string(),
    tier: Tier,
    args: jsonObject,
    input: jsonObject.optional().describe("The arguments before the schema and `resolve`, where they differ"),
    preview: z.unknown().optional(),
    display: jsonObject.optional(),
    ruling: Ruling,
    editable: z.array(z.string()).optional().describe("Absent if every field is editable"),
    hidden: z.array(z.string()).describe("Redacted fields. Also redacts preview, display, result and error"),
    expiresAt: isoTime,
  })
  .meta({ id: "Version" });
export type VersionView = z.infer<typeof VersionView>;

const UserActionView = z.object({ by: z.string(), name: z.string().optional(), at: isoTime, channel: z.string() });

const GroupView = Deciders.extend({
  index: z.int(),
  rule: z.string().optional(),
  quorum: z.int(),
  votes: z.array(z.string()).describe("The ids of the voters who count in this group"),
  met: z.boolean(),
  step: z.int().optional().describe("Its position in an ordered review, from 1"),
  waiting: z.boolean().optional().describe("An earlier step has yet to approve"),
});

export const CandidatesView = z
  .object({
    users: z.array(User.pick({ id: true, name: true, email: true, roles: true })).describe("At most 200"),
    roles: z.array(z.string()),
  })
  .meta({ id: "Candidates" });
export type CandidatesView = z.infer<typeof CandidatesView>;

export const RequestView = VersionView.extend({
  id: z.uuid(),
  threadId: z.string(),
  toolCallId: z.string().optional(),
  subject: z.string().optional(),
  action: z.string(),
  requester: z.string(),
  createdAt: isoTime,
  status: Status,
  outcome: Outcome.nullable(),
  reason: z.string().optional().describe("Why it was denied, expired or cancelled, or why execution is delayed"),
  deciders: Deciders,
  votes: z.array(UserActionView),
  groups: z.array(GroupView).describe("Each must reach its quorum. Empty where the policy decided"),
  voidVotes: z
    .array(UserActionView.extend({ reason: VoidReason, detail: z.string() }))
    .describe("The voided votes on this version"),
  cannotApprove: z.string().optional().describe("Why the caller's approval would not count, if they are an approver"),
  decided: UserActionView.optional().describe("The user who approved, denied or cancelled it"),
  executeBy: isoTime.optional(),
  result: z.unknown().optional(),
  error: z.string().optional(),
  providerId: z.string().optional(),
  idempotencyKey: z.string().optional(),
  attempts: z.array(
    z.object({ number: z.int(), startedAt: isoTime, timesOutAt: isoTime, ending: z.string().optional() }),
  ),
  context: CallContext.optional(),
  earlierDenial: z.object({ requestId: z.string(), action: z.string(), by: z.string().optional() }).optional(),
  changesRequested: z.boolean().optional().describe("With `denied`: the agent was asked to propose the call again"),
  revises: z
    .object({ requestId: z.string(), by: z.string().optional() })
    .optional()
    .describe("The request whose change request this one responds to"),
  erased: z.boolean().optional().describe("Its content was erased; its facts remain"),
  can: z.object({
    decide: z.boolean(),
    edit: z.boolean(),
    settle: z.boolean(),
    cancel: z.boolean(),
    reassign: z.boolean(),
  }),
}).meta({ id: "Request" });
export type RequestView = z.infer<typeof RequestView>;

export const EventView = z
  .object({
    seq: z.int(),
    at: isoTime,
    type: EventType,
    version: z.int(),
    digest: z.string().describe("The digest of that version"),
    actor: z.string().optional(),
    facts: jsonObject,
    content: jsonObject.optional().describe("Notes, reasons and errors, if the caller may read them"),
    hash: z.string(),
  })
  .meta({ id: "Event" });
export type EventView = z.infer<typeof EventView>;

const version = z.int().min(1);
/** Not parsed further: `z.record` would drop a key named `__proto__`. */
const args = z
  .unknown()
  .refine((value) => typeof value === "object" && value !== null && !Array.isArray(value), "must be an object")
  .meta({ type: "object" });

export const undefinedPaths = z
  .array(z.array(z.union([z.string(), z.int()])).min(1))
  .optional()
  .describe(
    "The paths in `args`, `input` or `value` whose value was `undefined`, which JSON drops. The JavaScript client sends them",
  );

export const DecisionBody = z
  .strictObject({
    decision: z.enum(["approve", "deny", "request_changes"]),
    version,
    digest: z.string().max(256),
    reason: boundedText.optional().describe("Returned to the agent"),
    note: boundedText.optional().describe("Stored only in the audit log"),
  })
  .refine(({ decision, reason }) => decision !== "request_changes" || reason?.trim(), {
    path: ["reason"],
    error: "must describe the changes when decision is request_changes",
  });
export const ResponseBody = z.strictObject({
  version,
  digest: z.string().max(256),
  value: z
    .unknown()
    .refine((value) => value !== undefined, "is required")
    .describe("The answer, which must match the JSON Schema in the question's `args.schema`"),
});
export const WithdrawalBody = z.strictObject({ version });
export const EditBody = z.strictObject({ version, args, undefinedPaths, note: boundedText.optional() });
export const ResolutionBody = z.strictObject({
  outcome: z.enum(["succeeded", "partial", "failed"]),
  note: boundedText.regex(/\S/, "must not be blank"),
  providerId: boundedText.optional(),
});
export const ReassignBody = z.strictObject({
  roles: z.array(Name).max(100).default([]),
  users: z.array(Name).max(100).default([]),
  group: z.int().min(0).optional().describe("The `index` of the group to reassign. Required where there are several"),
  note: boundedText.optional(),
});
export const ProposalBody = z.strictObject({
  action: Name,
  args,
  undefinedPaths,
  subject: Name.optional(),
  context: CallContext.optional(),
});

const DAY_MS = 24 * 60 * 60 * 1000;

/** Parses to a time in UTC. A date is a day in UTC, plus `dateOffsetMs`. An unencoded `+` arrives as a space. */
const createTimeFilter = (dateOffsetMs: number) =>
  optionalFilter(
    z
      .string()
      .overwrite((text) => text.trim().replace(/(?<=T.+) (?=\d\d:\d\d$)/, "+"))
      .pipe(
        z.union([z.iso.date(), z.iso.datetime({ offset: true }), z.iso.datetime({ offset: true, precision: -1 })], {
          error: "must be a date such as 2026-03-31, or a time with a zone such as 2026-03-31T09:00:00Z",
        }),
      )
      .transform((text) => new Date(Date.parse(text) + (text.includes("T") ? 0 : dateOffsetMs)).toISOString()),
  );

export const RequestQuery = PageQuery.extend({
  status: optionalFilter(Status),
  outcome: optionalFilter(Outcome),
  thread: optionalFilter(Name),
  action: optionalFilter(Name),
  tier: optionalFilter(Tier),
  subject: optionalFilter(Name).describe("Ignores letter case"),
  requester: optionalFilter(Name).describe("A user id. Ignores letter case"),
  decidedBy: optionalFilter(Name).describe("The id of a user who voted on or decided any version. Ignores letter case"),
  from: createTimeFilter(0).describe("Created on or after this date in UTC, or at or after this time"),
  to: createTimeFilter(DAY_MS).describe("Created on or before this date in UTC, or before this time"),
  mine: optionalFilter(z.stringbool()).describe("Only requests assigned to the caller"),
  q: z
    .preprocess((text) => (typeof text === "string" && text.trim()) || undefined, Name.optional())
    .describe("Text in an id, the action, subject, requester or title, or the first 2 kB of a non-sensitive argument"),
});
export const ExportQuery = RequestQuery.omit({ limit: true, cursor: true });
export const CandidatesQuery = z.strictObject({
  q: optionalFilter(Name).describe("Text in an id, name, email or role"),
});
