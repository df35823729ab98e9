// The schemas of runs and their streams.

import { z } from "zod";
import type { ErrorCode } from "../../../nodes/common/error-codes.js";
import { isoTime, jsonObject, optionalFilter } from "./common.js";

export const StreamMode = z.enum(["values", "updates", "messages", "custom", "tasks", "checkpoints", "debug", "tools"]);
export type StreamMode = z.infer<typeof StreamMode>;

export const RunRequest = z
  .strictObject({
    modes: z.array(StreamMode).max(100),
    subgraphs: z.boolean().optional(),
    runId: z.uuid().optional().describe("The id of the run that this request starts. Default: random"),
    metadata: jsonObject.optional().describe("Stored with the run"),
  })
  .describe("Records the turn's runs, with the chunks of these modes");
export type RunRequest = z.infer<typeof RunRequest>;

export const RunView = z
  .object({
    id: z.string(),
    status: z.enum(["running", "interrupted", "success", "error", "cancelled"]),
    modes: z.array(StreamMode),
    subgraphs: z.boolean(),
    metadata: jsonObject.optional(),
    error: z.object({ code: z.string<ErrorCode>(), message: z.string().optional() }).optional(),
    createdAt: isoTime,
    endedAt: isoTime.optional(),
  })
  .meta({ id: "Run" });
export type RunView = z.infer<typeof RunView>;

export const RunQuery = z.strictObject({
  limit: optionalFilter(z.coerce.number().int().min(1).max(1000)),
  offset: optionalFilter(z.coerce.number().int().min(0)),
  status: optionalFilter(RunView.shape.status),
});

export const StreamQuery = z.object({
  mode: z
    .preprocess((text) => (typeof text === "string" ? text.trim().split(/\s*,\s*/) : text), z.array(StreamMode))
    .optional()
    .describe("LangGraph's stream modes, separated by commas"),
  subgraphs: optionalFilter(z.stringbool()),
  run: optionalFilter(z.string()).describe("Streams only this run, from its start"),
});

/** What a run records. */
export type RecordedEvent =
  | { type: "chunk"; mode: StreamMode; namespace: string[]; data: unknown }
  /** The previous attempt was aborted, so the steps after its last stored checkpoint run again. */
  | { type: "restart"; attempt: number };

export type StreamEvent = { id: string; runId: string } & (
  | RecordedEvent
  | { type: "start" }
  | ({ type: "end" } & Pick<RunView, "status" | "error">)
);
