// Evaluates the policy for one call, without storing or executing it.

import { PROPOSAL_GRAPH } from "../../graphs/proposal.js";
import { DEFAULT_REVIEW, evaluatePolicy, type PolicyInput } from "../../nodes/domain/policy.js";
import { evaluateRule, listRules } from "../../nodes/domain/rules/strictest.js";
import type { Ruling } from "../../nodes/domain/schemas.js";
import { ActionEvaluator, type EvaluationContext } from "../../nodes/execution/evaluation.js";
import type { loadCall } from "./call-input.js";
import { describeRuling, formatDuration } from "./format-ruling.js";
import { formatJsonLines, formatTable } from "./terminal.js";

export async function explainCall(
  { options, action, args: input, requester }: Awaited<ReturnType<typeof loadCall>>,
  graph = PROPOSAL_GRAPH,
) {
  const thread = { id: "explain", graph, tenant: requester.tenant ?? "", turn: 0, turnAt: Date.now() };
  const answers: Ruling[] = [];
  async function policy(call: PolicyInput) {
    for (const rule of options.policy ? listRules(options.policy) : []) {
      const answer = await evaluateRule(rule, call);
      if (answer) answers.push(answer);
    }
    return evaluatePolicy(options.policy, call);
  }
  const info = { ...thread, tenant: requester.tenant ?? undefined, starter: requester.id };
  let context: unknown;
  const evaluationContext: EvaluationContext = {
    ...{ thread, policy, now: Date.now, loadRequester: async () => requester },
    runWithoutSlot: (providerCall) => providerCall,
    loadContext: async () => (context ??= options.context?.({ thread: info, requester })),
  };
  const evaluator = new ActionEvaluator(evaluationContext, action, crypto.randomUUID());
  const args = await evaluator.resolveArgs(input);
  const { tier, ruling } = await evaluator.evaluateRuling(args, await evaluator.loadPreview(args));
  return { action: action.name, tier, args, answers, ruling };
}

export function formatExplanation({ action, tier, args, answers, ruling }: Awaited<ReturnType<typeof explainCall>>) {
  const { budgets = [], otherwise } = ruling.kind === "allow" ? ruling : {};
  const rows = [
    ["Action", `${action} (${tier})`],
    ...answers.flatMap((answer) => (answer.rule ? [["Matches", `${answer.rule}: ${describeRuling(answer)}`]] : [])),
    ["Ruling", describeRuling(ruling)],
    ["Rule", ruling.rule ?? (answers.length ? "not named" : `none answered, so this is the default for ${tier}`)],
    ...(ruling.reason ? [["Reason", ruling.reason]] : []),
    ...budgets.map(({ key, amount, limit, window }) => [
      "Spends",
      `${amount} of ${limit} in ${formatDuration(window)}, from ${key}`,
    ]),
    ...(budgets.length ? [["Past that", describeRuling(otherwise ?? DEFAULT_REVIEW)]] : []),
  ];
  return [...formatTable(rows), "", "Final arguments:", ...formatJsonLines(args)];
}
