// The API schemas of proposals from external agents.
import { z } from "zod";
import { Outcome, Status, Tier } from "../../../nodes/domain/schemas.js";
import { ProposalBody } from "./requests.js";

export const Proposal = ProposalBody.extend({
  callback: z
    .url({ protocol: /^https?$/ })
    .max(2000)
    .optional()
    .describe("Receives a POST when the request ends. Its origin must be in proposals.callbackOrigins"),
});

export const OpenAction = z
  .object({
    name: z.string(),
    description: z.string().optional(),
    tier: Tier.optional().describe("Absent if it depends on the arguments, or is not set"),
    schema: z.record(z.string(), z.unknown()).describe("The JSON Schema of its arguments"),
  })
  .meta({ id: "OpenAction" });
export type OpenAction = z.infer<typeof OpenAction>;

export const Answer = z
  .object({
    requestId: z.string(),
    status: Status,
    outcome: Outcome.nullable(),
    ended: z.boolean().describe("False while it is pending, about to run, `executing` or `unknown`"),
    message: z.string().describe("The tool result as text for a model"),
    expiresAt: z.iso.datetime(),
    result: z.unknown().optional(),
    reason: z.string().optional().describe("The denial or cancellation reason, the error, or the approver's reason"),
    deniedBy: z.enum(["person", "policy"]).optional(),
    changesRequested: z
      .literal(true)
      .optional()
      .describe("With `denied`: propose again, changed as `reason` describes"),
    edited: z.record(z.string(), z.unknown()).optional().describe("The arguments after a reviewer's edit"),
    withheld: z.literal(true).optional().describe("The call has a sensitive value, so result and error are redacted"),
  })
  .meta({ id: "Answer" });
export type Answer = z.infer<typeof Answer>;
