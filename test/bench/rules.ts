// How long one ruling takes as the rules grow in number.
import { review, rule, strictest } from "countersign";
import { evaluatePolicy } from "../../nodes/domain/policy.js";

const RUNS = 101;
const call = {
  ...{ action: "pay", tier: "purchase" as const, args: { amount: 50, to: ["ana@example.com"] }, preview: undefined },
  ...{ requester: { id: "bot", roles: ["agent"] }, thread: { id: "t", graph: "g" } },
};

/** Every rule is about the call's action, so none is skipped without reading the call. */
const CASES = {
  "one matches, µs": (index: number) => ({ action: "pay", amount: { atLeast: index * 100, under: index * 100 + 100 } }),
  "all match, µs": () => ({ action: "pay", amount: { over: 0 }, recipients: { only: "example.com" } }),
};

async function measureMedianMicroseconds(count: number, match: (index: number) => object) {
  const policy = strictest(
    Array.from({ length: count }, (_, index) =>
      rule(`rule ${index}`, match(index), review({ roles: [`team ${index}`] })),
    ),
  );
  const times = [];
  for (let run = 0; run < RUNS; run++) {
    const start = performance.now();
    const ruling = await evaluatePolicy(policy, call);
    times.push(performance.now() - start);
    if (!ruling.rule?.startsWith("rule 0")) throw new Error("No rule answered.");
  }
  return Math.round(1000 * times.sort((a, b) => a - b)[RUNS >> 1]!);
}

export default async function rules() {
  const table = [];
  for (const count of [10, 100, 1000]) {
    const row: Record<string, number> = { rules: count };
    for (const [name, match] of Object.entries(CASES)) row[name] = await measureMedianMicroseconds(count, match);
    table.push(row);
  }
  console.log(`One ruling by strictest(). Median of ${RUNS}.`);
  console.table(table);
}
