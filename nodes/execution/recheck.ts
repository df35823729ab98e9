import { cloneJson, isJsonEqual } from "../common/json.js";
import { getDeciders, hasSameDeciders, terminateRequest, voidVotes } from "../domain/approval.js";
import { appendVote, isQuorumMet, validateVotes } from "../domain/quorum.js";
import { type ApprovalRequest, computeVersionDigest, type Vote } from "../domain/request.js";
import type { Budget, Review } from "../domain/schemas.js";
import type { Transition } from "../domain/transition.js";
import type { Action } from "./action.js";
import { ActionEvaluator, getVersionInput, reviseRequest } from "./evaluation.js";
import type { Ledger } from "./ports.js";

const MAX_DRIFTS = 3;

/** The budgets to charge if the approval is valid, or else the transition that replaces the claim. */
export type RecheckResult =
  { budgets?: Budget[]; instead?: undefined } | { instead: () => Transition | Promise<Transition> };

/** Returns the request as `votes` would leave it under `ruling`. Substitutes count only if it names the same people. */
function applyRuling(request: ApprovalRequest, ruling: Review, votes: Vote[]): ApprovalRequest {
  const current = { ...request.current, ruling };
  if (hasSameDeciders(ruling, request.current.ruling)) return { ...request, current, votes };
  const unassigned = {
    ...request,
    current,
    deciders: getDeciders(ruling),
    assignments: undefined,
    escalated: false,
    escalatedGroups: undefined,
  };
  let recounted: Vote[] = [];
  for (const vote of votes) recounted = appendVote({ ...unassigned, votes: recounted }, vote);
  return { ...unassigned, votes: recounted };
}

/**
 * Validates an approval against the current action, preview, policy and voters. Writes nothing; a throw is not a pass.
 */
export async function recheckApproval(
  ledger: Ledger,
  action: Action,
  request: ApprovalRequest,
  { drift = true } = {},
): Promise<RecheckResult> {
  const { current } = request;
  const terminateWith = (status: "denied" | "cancelled", reason: string) => ({
    instead: () => terminateRequest(request, status, reason, ledger.now()),
  });
  const reviseWith = (cause: "action" | "drift" | "policy") => ({
    instead: () => reviseRequest(ledger, action, request, { cause }),
  });

  if (computeVersionDigest(request.id, request.content.salt, current) !== request.digest) {
    return terminateWith("cancelled", "The stored call does not match the digest that was approved.");
  }
  if (action.version !== current.actionVersion) return reviseWith("action");

  const evaluator = new ActionEvaluator(ledger, action, request.id);
  if (request.callSite.tool?.stored) {
    // An edit was validated against the stored schema only, and the live tool may differ from the stored one.
    const input = getVersionInput(current);
    if (action.definition.resolve) await evaluator.runStep("schema", () => action.parse(cloneJson(input)));
    else if (!isJsonEqual(await evaluator.resolveArgs(input), current.args) && current.cause === "edit")
      return reviseWith("action");
  }
  if (drift && !isJsonEqual(await evaluator.loadPreview(current.args), current.preview)) {
    if ((request.drifts ?? 0) + 1 < MAX_DRIFTS) return reviseWith("drift");
    return terminateWith("cancelled", `The preview is unstable: it changed ${MAX_DRIFTS} times in a row.`);
  }

  const { ruling: latestRuling } = await evaluator.evaluateRuling(current.args, current.preview);
  if (latestRuling.kind === "deny") return terminateWith("denied", latestRuling.reason);
  if (current.ruling.kind !== "review")
    return latestRuling.kind === "allow" ? { budgets: latestRuling.budgets } : reviseWith("policy");

  const ruling = latestRuling.kind === "review" ? latestRuling : current.ruling;
  const hasSameApprovers = hasSameDeciders(ruling, current.ruling);
  const voters = await Promise.all(request.votes.map((vote) => ledger.findVoter(vote)));
  const { valid, voided } = validateVotes(request, voters);
  if (isQuorumMet(applyRuling(request, ruling, valid))) return {};
  if (!hasSameApprovers || ruling.quorum !== current.ruling.quorum || ruling.self !== current.ruling.self)
    return reviseWith("policy");
  return { instead: () => voidVotes(request, voided, ledger.now()) };
}
