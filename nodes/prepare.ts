import { randomBytes } from "node:crypto";
import type { RunnableConfig } from "@langchain/core/runnables";
import { v7 as uuid } from "uuid";
import { computeDigest, isJsonEqual, LIMITS, toPlainJson } from "./common/json.js";
import { addVersion, getDeciders, terminateRequest } from "./domain/approval.js";
import { findRevisedRequest } from "./domain/change-requests.js";
import { isReadOrDraftTier } from "./domain/policy.js";
import { toPerson } from "./domain/quorum.js";
import type { ApprovalRequest, CallSite, Version } from "./domain/request.js";
import { CallContext, type Ruling, type Tier } from "./domain/schemas.js";
import { chainTransitions, type Transition } from "./domain/transition.js";
import { ActionEvaluator, forceReview } from "./execution/evaluation.js";
import { type GateContext, getGateContext } from "./execution/gate-context.js";
import { guardStorage } from "./execution/guard.js";
import { getTaskLocation } from "./execution/langgraph/config.js";
import type { Run } from "./execution/ports.js";

/**
 * Node 1 of 3. Finds the request that an earlier run made for this call, or evaluates the action and the policy to
 * create one. It writes nothing, so a replay has no side effect.
 */
export async function prepare(_: unknown, config: RunnableConfig) {
  const context = getGateContext(config);
  const { run, call, input } = context;
  const { checkpointId, task, attempt } = getTaskLocation(call.config);
  const { action, tool, toolCallId, wholeTask } = call;
  const site = {
    checkpointId,
    task,
    key: computeDigest([action.name, input]),
    toolCallId,
    tool,
    wholeTask,
    recoveryScopes: guardStorage.getStore()?.recoveryScopes,
    turn: run.ledger.thread.turn,
  };
  const replayed = run.findReplayedRequest(site, action.name, attempt);
  if (replayed) context.request = replayed;
  else {
    const proposal = await createRequest(context, site, attempt);
    context.request = proposal.request;
    run.addRequest(proposal, attempt);
  }
  return { requestId: context.request.id };
}

async function createRequest({ run, call, input }: GateContext, site: CallSite, attempt: number): Promise<Transition> {
  const { action } = call;
  const { thread } = run.ledger;
  const id = uuid();
  const evaluator = new ActionEvaluator(run.ledger, action, id);
  const callContext =
    call.context &&
    (await evaluator.runStep("context", async () => CallContext.optional().parse(await call.context?.())));
  const changeRequests = await run.loadChangeRequests(action.name);
  const denials = run
    .listTurnRequests()
    .filter(({ status, repeat, changesRequested }) => status === "denied" && !repeat && !changesRequested);
  const findRevised = (tier: Tier) =>
    findRevisedRequest(changeRequests, { action: action.name, tier, turn: site.turn, input });
  const denial = denials.at(-1);
  const warning = findDuplicateWarning(run, site, action.name, attempt);
  const version = await evaluator.buildVersion(
    input,
    {
      number: 1,
      cause: "proposal",
      context: callContext && (toPlainJson(callContext, "context", LIMITS.preview) as CallContext),
      earlierDenial: denial && { requestId: denial.id, action: denial.action, by: denial.decided?.user.id },
    },
    (policyRuling, tier) => {
      if (call.review && policyRuling.kind !== "deny") return call.review;
      const revised = findRevised(tier);
      const ruling = revised
        ? forceReview(policyRuling, "A person requested changes to an earlier call.", revised.current.ruling)
        : policyRuling;
      return warning && !isReadOrDraftTier(tier) ? addWarning(ruling, warning) : ruling;
    },
  );
  const revised = findRevised(version.tier);

  const identicalDenial = denials.find(
    ({ decided, callSite: { key }, current }) =>
      decided && current.action === action.name && (key === site.key || isJsonEqual(current.args, version.args)),
  );
  const requester = await run.ledger.loadRequester();
  const initial: ApprovalRequest = {
    id,
    tenant: thread.tenant,
    threadId: thread.id,
    subject: thread.subject,
    action: action.name,
    requester: requester.id,
    requesterPerson: toPerson(requester),
    forkCreator: thread.forkCreator,
    hasCallback: thread.hasCallback,
    createdAt: version.createdAt,
    callSite: site,
    revises: revised && { requestId: revised.id, by: revised.decided?.user.id },
    current: version,
    digest: "",
    content: { salt: randomBytes(16).toString("base64url") },
    status: "pending",
    deciders: getDeciders(version.ruling),
    votes: [],
    outcome: null,
    attempts: [],
    seq: 0,
    head: "",
  };
  if (identicalDenial) {
    const repeat = { ...initial, repeat: true, deciders: { roles: [], users: [] } };
    return addVersion(repeat, denyAsRepeat(version, identicalDenial));
  }
  const proposal = addVersion(initial, version);
  const { request } = proposal;
  if (!run.superseded || request.status === "denied") return proposal;
  const cancellation = terminateRequest(request, "cancelled", "New input replaced this turn.", run.ledger.now());
  return chainTransitions(proposal, cancellation);
}

/** Returns why the call may already have run, in which case it is reviewed whatever the policy allows. */
function findDuplicateWarning(run: Run, site: CallSite, actionName: string, attempt: number): string | undefined {
  const { thread } = run.ledger;
  if (thread.forked) return "This thread is a fork, so the call may already have run in the original.";
  if (thread.mayRepeatCalls)
    return "This thread was continued from an earlier or updated state, so the call may already have run.";
  if (thread.turnAt < run.ledger.getRestoredAt())
    return "The database was restored, so this thread may already have made this call.";
  if (run.hasExecutedBefore(site, actionName, attempt))
    return "This step already ran the action once, with other arguments.";
}

/** Forces a review, and shows `warning` to the approver, also where the policy already requires a review. */
const addWarning = (ruling: Ruling, warning: string): Ruling =>
  ruling.kind === "review"
    ? { ...ruling, reason: ruling.reason ? `${warning} ${ruling.reason}` : warning }
    : forceReview(ruling, warning);

function denyAsRepeat(version: Version, { content, id }: ApprovalRequest): Version {
  const reason = content.reason ?? "A person denied this same call earlier.";
  return { ...version, ruling: { kind: "deny", reason, rule: `repeat of ${id}` } };
}
