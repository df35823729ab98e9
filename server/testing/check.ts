import { z } from "zod";
import { functionSchema, parseOptions } from "../../nodes/common/options.js";
import type { Untyped } from "../../nodes/common/types.js";
import { review } from "../../nodes/domain/policy.js";
import type { Outcome, Status } from "../../nodes/domain/schemas.js";
import { Action } from "../../nodes/execution/action.js";
import type { RequestView } from "../common/schemas/requests.js";
import { type TestOptions, type TestService, testService } from "./service.js";

type Awaitable<T> = T | Promise<T>;

export interface CheckOptions<Input = Untyped> extends Pick<TestOptions, "database" | "schema" | "context"> {
  /** The call's arguments. A function is called once per scenario, and can create the call's test data. */
  args: Input | (() => Awaitable<Input>);
  /** Returns the number of effects so far, counted at the receiver and not in the action. */
  effects(): Awaitable<number>;
}

export interface ScenarioResult {
  name: string;
  status: Status;
  outcome: Outcome | null;
  effects: number;
}

export interface CheckReport {
  /** The safety violations. Empty for a safe action. */
  problems: string[];
  /** Scenarios that are safe, but need manual resolution. */
  warnings: string[];
  scenarios: ScenarioResult[];
}

type Scenarios = Record<string, (service: TestService, request: RequestView) => Promise<RequestView>>;

const CRASH_SCENARIOS: Scenarios = {
  "crash before the effect": (service, request) => service.crash(request, "before the effect"),
  "crash after the effect": (service, request) => service.crash(request, "after the effect"),
};

const SCENARIOS: Scenarios = {
  denial: (service, request) => service.deny(request),
  "double click": (service, request) => service.doubleClick(request),
  restart: async (service, request) => {
    await service.restart();
    await service.approve(request);
    await service.restart();
    return service.approve(request);
  },
  ...CRASH_SCENARIOS,
};

function diagnoseScenario(
  { name, status, outcome, effects }: ScenarioResult,
  earlyEffectCount: number,
  request: RequestView,
) {
  if (earlyEffectCount || (name === "denial" && effects)) {
    return "it had an effect with no approval. Only execute may have one: resolve, preview and display must only read.";
  }
  if (name === "denial") return undefined;
  if (effects > 1) {
    return request.attempts.length > 1
      ? `it took effect ${effects} times. It declares idempotent, so pass idempotencyKey to a provider that honours it.`
      : `one attempt took effect ${effects} times. Look for a retry in execute, or a write in reconcile.`;
  }
  if (request.cause === "drift")
    return "its preview changed by itself, so it would never run. Move times and the like to display.";
  if (outcome === "succeeded" && !effects) return "it is reported as succeeded, but nothing happened.";
  if (outcome === "failed" && effects)
    return "it is reported as failed, but it happened, so someone would do it again.";

  if (name in CRASH_SCENARIOS ? outcome !== null : outcome === "succeeded" || outcome === "executing") return undefined;
  return `it did not succeed, though nothing got in its way: ${request.error ?? request.reason ?? outcome ?? status}`;
}

const WARNINGS: Partial<Record<Outcome, string>> = {
  unknown: "the outcome stays unknown until a person settles it. With reconcile or idempotent it could settle itself.",
  executing: "the provider had not finished when the check ended.",
};

const checkOptionsSchema = z.strictObject({
  args: z.union(
    [functionSchema(), z.looseObject({})],
    "expected the call's arguments, or a function that returns them",
  ),
  effects: functionSchema(),
  database: z.unknown().optional(),
  schema: z.unknown().optional(),
  context: z.unknown().optional(),
});

/** Executes the real action through a denial, a duplicate approval, restarts and two crashes, and reports violations. */
export async function checkAction<Input>(
  action: Action<Input>,
  options: CheckOptions<NoInfer<Input>>,
): Promise<CheckReport> {
  parseOptions("checkAction()", z.instanceof(Action, { error: "expected an action" }), action);
  parseOptions("checkAction()", checkOptionsSchema, options);
  const { args, effects, ...rest } = options;
  const countEffects = async () => parseOptions("The result of effects()", z.number(), await effects());
  const report: CheckReport = { problems: [], warnings: [], scenarios: [] };
  const service = await testService({ ...rest, actions: [action], policy: () => review(), log: "silent" });
  try {
    for (const [name, run] of Object.entries(SCENARIOS)) {
      const input = args instanceof Function ? await args() : args;
      const initialCount = await countEffects();
      const proposed = await service.propose(action, input);
      const earlyEffectCount = (await countEffects()) - initialCount;
      const request = await run(service, proposed).then(
        () => service.follow(proposed),
        async (error) => {
          // A scenario throws if its request never executed, which is reported as a finding.
          const latest = await service.request(proposed);
          if (latest.outcome === null && (latest.version > 1 || latest.reason)) return latest;
          throw error;
        },
      );
      const result = {
        name,
        status: request.status,
        outcome: request.outcome,
        effects: (await countEffects()) - initialCount,
      };
      const [problem, warning] = [
        diagnoseScenario(result, earlyEffectCount, request),
        request.outcome && WARNINGS[request.outcome],
      ];
      if (problem) report.problems.push(`After a ${name}, ${problem}`);
      else if (warning) report.warnings.push(`After a ${name}, ${warning}`);
      report.scenarios.push(result);
      // Settles the request, so that a late retry is not counted in the next scenario.
      if (request.outcome === "unknown") await service.settle(request, "succeeded");
    }
  } finally {
    await service.close();
  }
  return report;
}
