import { z } from "zod";
import { functionSchema, parseOptions } from "../../nodes/common/options.js";
import type { Untyped } from "../../nodes/common/types.js";
import type { ProviderOutcome } from "../../nodes/domain/request.js";
import {
  Action,
  type ActionDefinition,
  actionOptions,
  type ExecuteInfo,
  ExecutionReport,
} from "../../nodes/execution/action.js";

/** One call that would have reached the real provider. */
export interface RecordedCall {
  args: Untyped;
  requestId: string;
  idempotencyKey: string;
}

export type StandInOptions = Partial<Omit<ActionDefinition<Untyped>, "name" | "description" | "schema">>;

export interface StandIn<Input = Untyped, Result = Untyped> extends Action<Input, Result> {
  readonly calls: RecordedCall[];
  /** Returns this mock, rebuilt from the registered action of the same name. */
  replacing(action: Action): Action;
}

const standInOptionsSchema = actionOptions.extend({ execute: functionSchema().optional() });
const createPlaceholderAction = (name: string) => new Action({ name, schema: z.looseObject({}), execute: () => {} });

/**
 * Creates a mock of `original` that records its calls and has no effect. `options.execute` returns its result.
 * It reconciles or deduplicates only if `original` does, so a crash ends as it would with the original.
 */
export function standIn<Input = Untyped, Result = Untyped>(
  original: Action<Input, Result> | string,
  options: StandInOptions = {},
): StandIn<Input, Result> {
  parseOptions("standIn()", z.union([z.string(), z.instanceof(Action)], "expected an action or its name"), original);
  parseOptions("standIn()", standInOptionsSchema, options);
  const calls: RecordedCall[] = [];
  const results = new Map<string, unknown>();

  async function execute(args: unknown, info: ExecuteInfo, isIdempotent: boolean) {
    const { requestId, idempotencyKey } = info;
    // The retry of a partial result is new work, not a repeat.
    if (!isIdempotent || !results.has(idempotencyKey) || info.partialResult !== undefined) {
      calls.push({ args, requestId, idempotencyKey });
      results.set(idempotencyKey, await options.execute?.(args, info));
    }
    return results.get(idempotencyKey);
  }

  function reconcile(_args: unknown, { idempotencyKey }: { idempotencyKey: string }): ProviderOutcome {
    if (!results.has(idempotencyKey)) return { outcome: "unknown" };
    const result = results.get(idempotencyKey);
    return result instanceof ExecutionReport ? result.providerOutcome : { outcome: "succeeded", result };
  }

  const replacing = ({ definition }: Action) =>
    new Action({
      ...{ ...definition, reconcile: definition.reconcile && reconcile, ...options },
      execute: (args, info) => execute(args, info, Boolean({ ...definition, ...options }.idempotent)),
    });
  return Object.assign(replacing(typeof original === "string" ? createPlaceholderAction(original) : original), {
    calls,
    replacing,
  });
}
