// Replays past calls against a policy, and compares its rulings with the stored ones.

import { getErrorMessage } from "../../nodes/common/errors.js";
import { DEFAULT_REVIEW, evaluatePolicy, type Policy } from "../../nodes/domain/policy.js";
import { isQuestion } from "../../nodes/domain/question.js";
import type { Version } from "../../nodes/domain/request.js";
import type { Budget, Ruling } from "../../nodes/domain/schemas.js";
import type { PastCall } from "../store/history.js";
import { describeRuling } from "./format-ruling.js";

export interface RulingChange {
  id: string;
  action: string;
  createdAt: string;
  /** The request's current status. */
  status: string;
  before: string;
  after: string;
  rule?: string;
}

/** Simulates the budget spending that the ledger would have recorded under the replayed policy. */
class BudgetSimulator {
  /** For each key, the times of its spending and the total up to each. */
  readonly #spendsByKey = new Map<string, { at: number; total: number }[]>();
  /** For each key and window, the number of spends older than the window. Monotonic, as calls are in time order. */
  readonly #expiredCounts = new Map<string, number>();

  /** Returns whether the call fits every budget, and if so records its spending. A failed call spends nothing. */
  admit(budgets: Budget[], { request }: PastCall): boolean {
    const { tenant, createdAt: at, outcome } = request;
    const amounts = new Map<string, number>();
    for (const { key, amount, limit, window } of budgets) {
      const name = JSON.stringify([tenant, key]);
      const spends = this.#spendsByKey.get(name) ?? [];
      let expiredCount = this.#expiredCounts.get(name + window) ?? 0;
      while ((spends[expiredCount]?.at ?? Infinity) <= at - window) expiredCount++;
      this.#expiredCounts.set(name + window, expiredCount);
      const budgetUsage = (spends.at(-1)?.total ?? 0) - (spends[expiredCount - 1]?.total ?? 0);
      // The ledger adds decimals exactly.
      if (Number((budgetUsage + amount).toFixed(6)) > limit) return false;
      amounts.set(name, amount);
    }
    for (const [name, amount] of outcome === "failed" ? [] : amounts) {
      const spends = this.#spendsByKey.getOrInsert(name, []);
      spends.push({ at, total: (spends.at(-1)?.total ?? 0) + amount });
    }
    return true;
  }
}

const getEffectiveRuling = (ruling: Ruling, isWithinBudget: boolean) =>
  ruling.kind === "allow" && ruling.budgets?.length && !isWithinBudget ? (ruling.otherwise ?? DEFAULT_REVIEW) : ruling;

function evaluatePastCall(policy: Policy | undefined, { action, tier, args, preview }: Version, { thread }: PastCall) {
  const { id, graph, subject, state } = thread;
  return evaluatePolicy(policy, {
    action,
    tier,
    args,
    preview,
    requester: state.starter,
    thread: { id, graph, subject },
  });
}

export async function replayCalls(policy: Policy | undefined, calls: AsyncIterable<PastCall>) {
  const simulator = new BudgetSimulator();
  const report = { replayed: 0, skipped: 0, changes: [] as RulingChange[] };
  for await (const call of calls) {
    const { request, thread, first } = call;
    // The policy does not determine the ruling for a repeat of a denied call, a revision, a question, or a call in a fork.
    if (!first || request.repeat || request.revises || isQuestion(request) || thread.state.forked) {
      report.skipped++;
      continue;
    }
    report.replayed++;
    const before = describeRuling(getEffectiveRuling(first.ruling, !request.reviewed));
    const { after, rule } = await evaluatePastCall(policy, first, call).then(
      (answer) => {
        const ruling = getEffectiveRuling(
          answer,
          answer.kind !== "allow" || simulator.admit(answer.budgets ?? [], call),
        );
        return { after: describeRuling(ruling), rule: ruling.rule };
      },
      (error) => ({ after: `throws${first.sensitive.length ? "" : `: ${getErrorMessage(error)}`}`, rule: undefined }),
    );
    const { id, action, status, createdAt } = request;
    if (before !== after)
      report.changes.push({ id, action, createdAt: new Date(createdAt).toISOString(), status, before, after, rule });
  }
  return report;
}
