// Turns the decisions of a resume into calls of `RequestService`.
import { Problem } from "../../../nodes/common/errors.js";
import { isJsonEqual } from "../../../nodes/common/json.js";
import { parseRequestInput } from "../../../nodes/common/options.js";
import type { Actor } from "../../auth/identity.js";
import { createForbiddenError } from "../../auth/permissions.js";
import { type ChatDecision, ResumeDecisions } from "../../common/schemas/langgraph.js";
import type { RequestView } from "../../common/schemas/requests.js";
import type { RequestService } from "../requests/request-service.js";
import { listAllowedDecisions } from "./approval-interrupt.js";

interface RequestDecision {
  request: RequestView;
  decision: ChatDecision;
}

const createDecisionError = (detail: string, remedy: string) =>
  new Problem("invalid_request", { status: 400, detail, remedy });

/** Pairs decisions with `pending` by index, and validates all of them before any is applied. */
export function parseDecisions({ user }: Actor, pending: RequestView[], value: unknown): RequestDecision[] {
  const { decisions } = parseRequestInput(ResumeDecisions, value);
  if (decisions.length !== pending.length) {
    const detail = `The resume has ${decisions.length} decisions for ${pending.length} action requests.`;
    throw createDecisionError(detail, "Send one for each, in order. `null` leaves a request pending.");
  }
  return pending.flatMap((request, index) => {
    const decision = decisions[index];
    if (!decision) return [];
    if (!listAllowedDecisions(request).includes(decision.type)) {
      const detail = `User ${user.id} may not ${decision.type} request ${request.id}. ${request.cannotApprove ?? ""}`;
      throw createForbiddenError(detail.trim(), "Send one of its `allowed_decisions`, or `null` to leave it pending.");
    }
    if (decision.type === "edit" && (decision.action.name ?? request.action) !== request.action) {
      throw createDecisionError(`An edit cannot change the action ${request.action}.`, "Edit only its `args`.");
    }
    return [{ request, decision }];
  });
}

/** Returns the version to decide, or undefined if the edit produced something that the user has not seen. */
async function applyEdit(requests: RequestService, actor: Actor, { request, decision }: RequestDecision) {
  if (decision.type !== "edit" || isJsonEqual(decision.action.args, request.args)) return request;
  const { args } = decision.action;
  const edited = await requests.edit(actor, request.id, { version: request.version, args });
  const isAsSubmitted = isJsonEqual(
    [edited.args, edited.preview, edited.ruling],
    [args, request.preview, request.ruling],
  );
  return isAsSubmitted && edited.can.decide ? edited : undefined;
}

export async function applyDecisions(requests: RequestService, actor: Actor, decisions: RequestDecision[]) {
  // Edits go first, so that an invalid one leaves every request undecided.
  const versions: (RequestView | undefined)[] = [];
  for (const decision of decisions) versions.push(await applyEdit(requests, actor, decision));
  const results = await Promise.allSettled(
    decisions.map(({ decision }, index) => {
      const request = versions[index];
      if (!request) return undefined;
      const { id, version, digest } = request;
      return decision.type === "reject"
        ? requests.decide(actor, id, { decision: "deny", version, digest, reason: decision.message })
        : requests.decide(actor, id, { decision: "approve", version, digest });
    }),
  );
  for (const result of results) if (result.status === "rejected") throw result.reason;
}
