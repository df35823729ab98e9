// The API schemas of the audit log.
import { z } from "zod";
import { Name } from "../../../nodes/domain/schemas.js";
import { PageQuery } from "./common.js";
import { EventView } from "./requests.js";

export const IntegrityViolation = z.object({
  code: z.enum([
    ...["event_changed", "event_missing", "version_changed", "request_changed", "request_missing"],
    ...["seal_changed", "seal_missing", "other_key"],
  ] as const),
  detail: z.string(),
  requestId: z.string().optional(),
  seal: z.int().optional(),
});
export type IntegrityViolation = z.infer<typeof IntegrityViolation>;

const keyed = z.boolean().describe("The service has a seal key. Without one, a database writer can forge seals");

export const AuditVerificationView = z
  .object({
    requestId: z.uuid(),
    intact: z
      .boolean()
      .describe("Its events, versions and status are consistent with each other and with its latest seal"),
    keyed,
    faults: z.array(IntegrityViolation),
    events: z.int(),
    shown: z.string().nullable().describe("The digest of its current version, recomputed from the stored data"),
    approved: z.string().nullable().describe("The digest of its current approval"),
    executed: z.string().nullable().describe("The digest that was claimed for execution"),
    sealed: z
      .object({ seal: z.int(), through: z.int(), at: z.iso.datetime(), keyed: z.boolean() })
      .nullable()
      .describe("Its latest seal, and the last event that the seal covers. Events are sealed within seconds"),
    erased: z.boolean().describe("Its content was erased, so `shown` is the digest in the audit log"),
  })
  .meta({ id: "Record" });
export type AuditVerificationView = z.infer<typeof AuditVerificationView>;

const OperationType = z.templateLiteral([z.enum(["account", "key", "thread"]), ".", z.string()]);

/** An operation on an account, key or thread. */
export const OperationView = EventView.omit({ version: true, digest: true })
  .extend({ type: OperationType })
  .meta({ id: "Operation" });
export type OperationView = z.infer<typeof OperationView>;

/** A self-contained event, for an export or a log system. */
export const AuditEvent = EventView.extend({
  id: z.string().describe("Unique: the request's id and the event's number"),
  type: z.union([EventView.shape.type, OperationType]),
  tenant: z.string().optional(),
  requestId: z.uuid().describe("For an operation, the id of its account's, key's or thread's hash chain"),
  threadId: z.string().describe("Empty for an operation on an account or key"),
  action: z.string().describe("Empty for an operation"),
  contentDigest: z.string().optional(),
}).meta({ id: "AuditEvent" });
export type AuditEvent = z.infer<typeof AuditEvent>;

export const AccessQuery = PageQuery.extend({ targetId: Name.optional().describe("An account's or key's id") });

export const AuditStatus = z.object({ keyed });

export const FeedQuery = PageQuery;
export const FeedPage = z.object({
  items: z.array(AuditEvent),
  cursor: z.string().describe("Store it, and pass it in the next request"),
  more: z.boolean().describe("More events are available immediately"),
});
export type FeedPage = z.infer<typeof FeedPage>;

export const ErasureBody = z.strictObject({ subject: Name });
export const ErasureView = z.object({
  threads: z.int(),
  requests: z.int(),
  open: z.array(z.string()).describe("Threads that were skipped: running, waiting, or with an unsettled call"),
});
export type ErasureView = z.infer<typeof ErasureView>;
