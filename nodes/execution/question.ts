// The built-in action behind `askHuman`, and the transition that answers one of its requests.
import { z } from "zod";
import { InvalidArguments, NotExecuted, Problem } from "../common/errors.js";
import { isJsonEqual, type JsonObject, LIMITS, toPlainJson } from "../common/json.js";
import { applyDecision, assertCurrentVersion, createAlreadyDecidedError, type Decision } from "../domain/approval.js";
import { finishRequest } from "../domain/outcome.js";
import { isQuestion, QUESTION_ACTION } from "../domain/question.js";
import { isSamePerson } from "../domain/quorum.js";
import type { ApprovalRequest, UserAction } from "../domain/request.js";
import { chainTransitions, type Transition, toTransition } from "../domain/transition.js";
import { defineAction } from "./action.js";
import { parseWithSchema } from "./schema.js";

export const questionAction = defineAction({
  name: QUESTION_ACTION,
  description: "A question for a person.",
  schema: z.looseObject({ question: z.string() }),
  tier: "read",
  editable: [],
  display: ({ question }) => ({ title: question }),
  onEdit() {
    throw new InvalidArguments("A question cannot be edited");
  },
  execute() {
    throw new NotExecuted("A question is answered, and never executed.");
  },
});

/** Throws if `request` is a question, unless `decision` declines it. */
export function assertDecidable(request: ApprovalRequest, { decision }: Pick<Decision, "decision">) {
  if (!isQuestion(request) || decision === "deny") return;
  throw new Problem("invalid_request", {
    status: 400,
    detail: `Request ${request.id} is a question, so the decision ${decision} does not apply to it.`,
    remedy: `Answer it with POST /v1/requests/${request.id}/response, or deny it to decline.`,
  });
}

/** Validates `value`, and ends the question with it in one write. The caller has checked the user's permission. */
export async function applyResponse(
  request: ApprovalRequest,
  { value, ...expected }: { version: number; digest: string; value: unknown },
  action: UserAction,
): Promise<Transition> {
  if (!isQuestion(request)) {
    throw new Problem("invalid_request", {
      status: 400,
      detail: `Request ${request.id} is a call of ${request.action}, not a question.`,
      remedy: `Decide it with POST /v1/requests/${request.id}/decision.`,
    });
  }
  const result = toPlainJson(value, "value", LIMITS.args);
  const { status, decided, content, current } = request;
  const isDuplicate = decided && isSamePerson(decided.user, action.user) && isJsonEqual(content.result, result);
  if (status !== "pending" && !isDuplicate) throw createAlreadyDecidedError(request);
  assertCurrentVersion(request, expected);
  if (isDuplicate) return toTransition(request);

  await parseWithSchema(current.args.schema as JsonObject, result).catch((error) => {
    if (!(error instanceof InvalidArguments)) throw error;
    const detail = `The value does not match the question's schema: ${error.detail}`;
    throw new Problem("invalid_request", { status: 400, detail, remedy: "Send a value that matches `args.schema`." });
  });
  const approval = applyDecision(request, { decision: "approve", ...expected }, action);
  const source = { at: action.at, actor: action.user.id, facts: { channel: action.channel, answered: true } };
  return chainTransitions(approval, finishRequest(approval.request, { outcome: "succeeded", result }, source));
}
