// The schemas of the comment routes.
import { z } from "zod";
import { boundedText } from "../../../nodes/domain/schemas.js";
import { isoTime } from "./common.js";

export const CommentBody = z.strictObject({
  text: boundedText
    .regex(/\S/, "must not be blank")
    .describe("`@` and an approver's id or email address notifies them"),
});

export const CommentView = z
  .object({
    seq: z.int().describe("The sequence number of its audit event"),
    by: z.string(),
    at: isoTime,
    version: z.int().describe("The request's version when it was written"),
    text: z.string().optional().describe("Absent if it was erased, or may quote a value that the caller may not see"),
    mentions: z.array(z.string()).describe("The ids of the mentioned approvers"),
  })
  .meta({ id: "Comment" });
export type CommentView = z.infer<typeof CommentView>;

export const CommentList = z.object({ items: z.array(CommentView), can: z.object({ comment: z.boolean() }) });
export type CommentList = z.infer<typeof CommentList>;
