// The schemas of the thread routes.

import { z } from "zod";
import type { ErrorCode } from "../../../nodes/common/error-codes.js";
import { boundedText, Name, ThreadStatus } from "../../../nodes/domain/schemas.js";
import { isoTime, optionalFilter, PageQuery } from "./common.js";
import { RequestQuery, RequestView, undefinedPaths } from "./requests.js";
import { RunRequest } from "./streams.js";

export const ThreadView = z
  .object({
    id: z.string(),
    graph: z.string(),
    subject: z.string().optional(),
    starter: z.string(),
    forkedFrom: z
      .object({ threadId: z.string(), checkpointId: z.string(), by: z.string() })
      .optional()
      .describe("The original of a fork, and who forked it. A fork still acts for `starter`"),
    status: ThreadStatus,
    reason: z.string().optional().describe("Why it is stranded"),
    error: z.object({ code: z.string<ErrorCode>(), message: z.string().optional() }).optional(),
    next: z.array(z.string()).describe("The nodes at which it is paused"),
    values: z.unknown().optional().describe("Its state, for its starter and users that `mayInspect` allows"),
    interrupts: z.array(z.object({ id: z.string(), value: z.unknown().optional() })).describe("Excludes gates"),
    requests: z.array(RequestView).describe("The requests that it waits on"),
    createdAt: isoTime,
    can: z.object({
      inspect: z.boolean(),
      input: z.boolean(),
      resume: z.boolean(),
      cancel: z.boolean(),
      retry: z.boolean(),
      fork: z.boolean(),
    }),
  })
  .meta({ id: "Thread" });
export type ThreadView = z.infer<typeof ThreadView>;

export const CheckpointView = z
  .object({
    id: z.string(),
    step: z.int(),
    createdAt: isoTime,
    next: z.array(z.string()).describe("The nodes that run from here"),
    values: z.unknown().optional(),
  })
  .meta({ id: "Checkpoint" });
export type CheckpointView = z.infer<typeof CheckpointView>;

const requiredValue = z.unknown().refine((value): boolean => value !== undefined && value !== null, "is required");
const RESERVED_KEY = /^(__|langgraph_|checkpoint_(id|ns|map)$|(thread|run|task|assistant|graph)_id$|writer$)/;
const record = z.record(Name, z.unknown());
const credentialFields = {
  configurable: record
    .superRefine((values, context) => {
      for (const key of Object.keys(values).filter((name) => RESERVED_KEY.test(name))) {
        context.addIssue({ code: "custom", path: [key], message: "is reserved for LangGraph and the service" });
      }
    })
    .optional()
    .describe("For this turn. Never served, and deleted when the turn ends"),
  context: record.optional().describe("Like `configurable`. The keys of the service's `context` hook override it"),
};
export const TurnConfigBody = z.object({
  ...credentialFields,
  metadata: record.optional().describe("Passed to tracing"),
  tags: z.array(Name).max(100).optional(),
  runName: Name.optional(),
  recursionLimit: z.int().min(1).max(1_000_000).optional(),
});
const stream = RunRequest.optional();
export const StartBody = z.strictObject({
  stream,
  graph: Name,
  input: requiredValue,
  undefinedPaths,
  id: Name.regex(/^(?!\.+$)[^/\\]+$/, "must not contain a slash, or be only dots").optional(),
  subject: Name.optional(),
  ...TurnConfigBody.shape,
});
const operationReason = boundedText.optional().describe("Stored in the audit log");
export const InputBody = z.strictObject({
  stream,
  input: z.unknown().optional().describe("Required, except with `checkpointId` or at a breakpoint"),
  checkpointId: Name.optional().describe("Continues from this checkpoint, as a new branch of the thread"),
  ...TurnConfigBody.shape,
  undefinedPaths,
  onPending: z.enum(["refuse", "cancel"]).optional(),
  reason: boundedText.optional().describe("Stored in the audit log, if the input cancels waiting work"),
});
export const ResumeBody = z.strictObject({
  stream,
  interruptId: Name,
  value: z.unknown(),
  undefinedPaths,
  reason: operationReason,
});
export const RetryBody = z.strictObject({ stream, ...credentialFields, reason: operationReason });
export const ForkBody = z.strictObject({
  ...credentialFields,
  checkpointId: Name.optional(),
  values: z.unknown().optional().describe("A state update that the fork starts with. It passes through the reducers"),
  asNode: Name.optional().describe("The node that `values` is attributed to"),
  reason: operationReason,
});
const checkpointNs = boundedText.optional().describe("A subgraph's namespace, from a task's `state`");
export const StateQuery = z.strictObject({
  checkpointId: optionalFilter(Name),
  checkpointNs,
  subgraphs: optionalFilter(z.union([z.boolean(), z.stringbool()])),
});
export const StateUpdateBody = z.strictObject({
  values: z.unknown().refine((value): boolean => value !== undefined, "is required"),
  undefinedPaths,
  asNode: Name.optional(),
  checkpointId: Name.optional(),
  checkpointNs,
  onPending: InputBody.shape.onPending,
  reason: operationReason,
});
export const CheckpointConfig = z.object({ configurable: z.record(z.string(), z.unknown()).optional() });
export const StateView = z
  .object({
    values: z.unknown(),
    next: z.array(z.string()),
    tasks: z.array(z.looseObject({ id: z.string(), name: z.string(), interrupts: z.array(z.unknown()) })),
    config: CheckpointConfig,
    parentConfig: CheckpointConfig.optional(),
    metadata: z.record(z.string(), z.unknown()).optional(),
    createdAt: isoTime.optional(),
  })
  .meta({ id: "StateSnapshot" });
export type StateView = z.infer<typeof StateView>;
export const ThreadQuery = PageQuery.extend({
  cursor: optionalFilter(
    z
      .string()
      .max(600)
      .regex(/^[^\p{Cc}\p{Cs}]*$/u, "must not contain control characters"),
  ),
  status: optionalFilter(ThreadStatus),
  subject: optionalFilter(Name),
  graph: optionalFilter(Name),
  starter: optionalFilter(Name).describe("A user id"),
  from: RequestQuery.shape.from,
  to: RequestQuery.shape.to,
  q: RequestQuery.shape.q.describe("Text in the id. Ignores letter case"),
  answerable: optionalFilter(z.stringbool()).describe("Only threads with an interrupt that the caller may resume"),
});
