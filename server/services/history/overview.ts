import { Category, type DecisionStatistics, type OverviewView } from "../../common/schemas/inspector.js";
import type { RequestTotal } from "../../store/overview.js";

const sumCounts = (totals: RequestTotal[]) => totals.reduce((sum, { requestCount }) => sum + requestCount, 0);

/** Nearest rank, without interpolation, so that at least `fraction` of the decisions took no longer than the result. */
function computePercentile(totals: RequestTotal[], fraction: number): number | null {
  const timed = totals.filter(({ duration }) => duration !== null);
  let remainingCount = Math.ceil(fraction * sumCounts(timed));
  for (const { duration, requestCount } of timed) {
    remainingCount -= requestCount;
    if (remainingCount <= 0) return duration;
  }
  return null;
}

function computeStatistics(totals: RequestTotal[]): DecisionStatistics {
  const byCategory = Object.groupBy(totals, ({ category }) => category);
  const counts = Category.options.map((category) => [category, sumCounts(byCategory[category] ?? [])]);
  return { ...Object.fromEntries(counts), median: computePercentile(totals, 0.5), p90: computePercentile(totals, 0.9) };
}

/** Sorted by name. A total can belong to several groups. */
function computeGroupStatistics(totals: RequestTotal[], listNames: (total: RequestTotal) => string[]) {
  const groups = new Map<string, RequestTotal[]>();
  for (const total of totals) for (const name of listNames(total)) groups.getOrInsert(name, []).push(total);
  return [...groups]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, group]) => [name, computeStatistics(group)] as const);
}

/** `totals` must be sorted by duration. */
export function buildOverview(totals: RequestTotal[]): OverviewView {
  const byAction = computeGroupStatistics(totals, ({ action }) => [action]);
  const byRule = computeGroupStatistics(totals, ({ rules }) => (rules.length ? rules : [""]));
  return {
    total: computeStatistics(totals),
    actions: byAction.map(([action, statistics]) => ({ action, ...statistics })),
    rules: byRule.map(([rule, statistics]) => ({ rule: rule || null, ...statistics })),
  };
}
