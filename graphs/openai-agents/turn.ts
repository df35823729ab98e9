// The SDK's side of a gated tool. Its own approvals are not used, as a saved state can be resumed twice.
// A gated call instead receives its stored result once, and the tool is not run again.

import { AsyncLocalStorage } from "node:async_hooks";
import { type FunctionTool, type protocol, ToolGuardrailFunctionOutputFactory } from "@openai/agents";
import { Problem } from "../../nodes/common/errors.js";
import { computeDigest } from "../../nodes/common/json.js";
import type { Untyped } from "../../nodes/common/types.js";
import type { Action } from "../../nodes/execution/action.js";
import { assertListedTool, guardStorage } from "../../nodes/execution/guard.js";
import { parseToolInput } from "./sdk.js";

export type AnyTool = FunctionTool<Untyped, Untyped, Untyped>;

export interface ToolGate {
  action: Action;
  /** The tool has a tier, so the policy evaluates each call regardless of `needsApproval`. */
  isAlwaysGated: boolean;
}

/** A call that interrupted the SDK. */
export interface PendingCall {
  /** Digest of the action, the call's id and its arguments. */
  key: string;
  action: string;
  tool: string;
  callId: string;
  args: unknown;
}

/** The gate's result for a call: an output for the model, or permission for an agent to run as a tool. */
export interface GateResult {
  key: string;
  output?: unknown;
  proceed?: boolean;
}

export const parseArguments = (text: string): unknown => {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
};

function removeByKey<T extends { key: string }>(items: T[], key: string): T | undefined {
  const index = items.findIndex((item) => item.key === key);
  return index < 0 ? undefined : items.splice(index, 1)[0];
}

/** The part of the SDK's run between two interruptions. */
export class Turn {
  readonly pendingCalls: PendingCall[] = [];
  /** Permissions to reuse in the next turn, because their nested agent was interrupted by one of its calls. */
  readonly keptResults: GateResult[] = [];
  /** The calls for which `needsApproval` returned false. */
  readonly #allowedCalls: (GateResult & { hasResult?: boolean })[] = [];
  #cachedKey: { tool: AnyTool; callId?: string; text: string; key: string } | undefined;

  constructor(
    readonly gates: Map<AnyTool, ToolGate>,
    readonly results: GateResult[],
  ) {}

  #computeKey(tool: AnyTool, callId: string | undefined, args: unknown) {
    return computeDigest([this.gates.get(tool)?.action.name, callId, args]);
  }

  /** Computes the key from a call's JSON. The last one is cached, because several hooks receive the same text. */
  #computeKeyFromText(tool: AnyTool, callId: string | undefined, text: string) {
    const cached = this.#cachedKey;
    if (cached?.tool === tool && cached.callId === callId && cached.text === text) return cached.key;
    this.#cachedKey = { tool, callId, text, key: this.#computeKey(tool, callId, parseArguments(text)) };
    return this.#cachedKey.key;
  }

  async needsApproval(tool: AnyTool, args: unknown, callId = "", callOriginal: () => Promise<boolean>) {
    const { action, isAlwaysGated } = this.gates.get(tool) as ToolGate;
    const key = this.#computeKey(tool, callId, args);
    const result = removeByKey(this.results, key);
    const isGated = !result && (isAlwaysGated || (await callOriginal()));
    if (isGated) this.pendingCalls.push({ key, action: action.name, tool: tool.name, callId, args });
    else this.#allowedCalls.push(result ? { ...result, hasResult: true } : { key, proceed: true });
    return isGated;
  }

  async invoke(tool: AnyTool, input: string, callId: string | undefined, callOriginal: () => Promise<unknown>) {
    const allowedCall = removeByKey(this.#allowedCalls, this.#computeKeyFromText(tool, callId, input));
    if (!allowedCall) {
      throw new Problem("gate_bypassed", {
        detail: `Tool ${tool.name} was called inside a gated agent, but not by that agent's runner, so it did not run.`,
        remedy: "Call it as a tool, by a handoff, or through agent.asTool().",
      });
    }
    if (!allowedCall.proceed) return allowedCall.output;
    const pendingCount = this.pendingCalls.length;
    const output = await callOriginal();
    if (allowedCall.hasResult && this.pendingCalls.length > pendingCount) this.keptResults.push(allowedCall);
    return output;
  }

  hasStoredResult(tool: AnyTool, { callId, arguments: input }: protocol.FunctionCallItem) {
    const key = this.#computeKeyFromText(tool, callId, input);
    return this.#allowedCalls.some((item) => item.key === key && !item.proceed);
  }
}

export const currentTurn = new AsyncLocalStorage<Turn>();

const HOOKS = ["needsApproval", "invoke", "inputGuardrails"] as const;
const ORIGINAL_TOOL = Symbol("countersign.originalTool");

export const isHooked = (tool: AnyTool) => Object.hasOwn(tool, ORIGINAL_TOOL);

/** The `invoke` of a tool that no gate covers. Inside a thread, it requires the tool to be in `ungatedTools`. */
export const guardInvoke =
  (tool: AnyTool): AnyTool["invoke"] =>
  async (...args) => {
    assertListedTool(tool.name);
    return tool.invoke(...args);
  };

/**
 * Patches `tool` in place, because a nested agent references the same object, and returns an unpatched copy.
 * Outside a service's runs its behaviour is unchanged.
 */
export function hookTool(tool: AnyTool): AnyTool {
  if (isHooked(tool)) return Reflect.get(tool, ORIGINAL_TOOL);
  const originalTool = { ...tool };
  Object.defineProperty(tool, ORIGINAL_TOOL, { value: originalTool });
  const { allow } = ToolGuardrailFunctionOutputFactory;
  const createHooks = (turn: Turn): Pick<AnyTool, (typeof HOOKS)[number]> => ({
    needsApproval: (context, args, callId) =>
      turn.needsApproval(tool, args, callId, () => {
        // It must receive the parsed arguments. If parsing fails, the tool will not run.
        const parsed = parseToolInput(originalTool, JSON.stringify(args));
        return originalTool.needsApproval(context, parsed?.success ? parsed.value : args, callId);
      }),
    invoke: (context, input, details) =>
      turn.invoke(tool, input, details?.toolCall?.callId, () => originalTool.invoke(context, input, details)),
    // They ran before the effect. A rejection here would tell the model that the effect did not happen.
    inputGuardrails: originalTool.inputGuardrails?.map((guardrail) => ({
      ...guardrail,
      run: async (data) => (turn.hasStoredResult(tool, data.toolCall) ? allow() : guardrail.run(data)),
    })),
  });
  for (const name of HOOKS) {
    Object.defineProperty(tool, name, {
      enumerable: true,
      get() {
        const turn = currentTurn.getStore();
        if (turn?.gates.has(tool)) return createHooks(turn)[name];
        return name === "invoke" && guardStorage.getStore() ? guardInvoke(originalTool) : originalTool[name];
      },
      set: (value) => Object.assign(originalTool, { [name]: value }),
    });
  }
  return originalTool;
}
