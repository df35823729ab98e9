import { Runnable, type RunnableConfig } from "@langchain/core/runnables";
import { z } from "zod";
import { functionSchema, parseOptions } from "../nodes/common/options.js";
import type { Untyped } from "../nodes/common/types.js";
import type { CallResult } from "../nodes/domain/call-result.js";
import { Action } from "../nodes/execution/action.js";
import { callHook } from "../nodes/execution/hooks.js";
import { getTaskInput, mergeAmbientConfig } from "../nodes/execution/langgraph/config.js";
import { attachSubgraph } from "../nodes/execution/langgraph/structure.js";
import { type ContextOption, getLastUserMessage } from "./context.js";
import { ACTION, gateGraph, invokeGate } from "./gate-graph.js";
import type { GatedRunnable, WithKnownKeys } from "./gated-types.js";

export interface GatedOptions<State, Input, Result, Update> {
  /** Builds the call's arguments. A replay calls it again, but executes the stored arguments. */
  args: (state: State) => Input | Promise<Input>;
  /** Maps the call's result to the node's update, or to a `Command`. Default: no update. */
  update?: (result: CallResult<Result>, state: State) => Update | Promise<Update>;
  /** The context that approvers see with the call. Default: the user's last message. */
  context?: ContextOption<State>;
}

const gatedOptionsSchema = z.strictObject({
  args: functionSchema(),
  update: functionSchema().optional(),
  context: functionSchema().optional(),
});

class GatedNode<State, Input, Result, Update> extends Runnable<State, Update> {
  lc_namespace = ["countersign"];
  readonly [ACTION]: Action;

  constructor(
    action: Action,
    private readonly options: GatedOptions<State, Input, Result, Update>,
  ) {
    super();
    this.name = action.name;
    this[ACTION] = action;
  }

  async invoke(state: State, nodeConfig?: RunnableConfig): Promise<Update> {
    const { args, update, context = getLastUserMessage } = this.options;
    const config = mergeAmbientConfig(nodeConfig);
    const result = await invokeGate({
      action: this[ACTION],
      input: await callHook("gated.args", () => args(state)),
      wholeTask: state === getTaskInput(config),
      context: () => context(state),
      config,
    });
    return update ? callHook("gated.update", () => update(result as CallResult<Result>, state)) : ({} as Update);
  }
}

/** A node that proposes `action`, pauses until the call has ended, and writes its result to the state. */
export function gated<Input, Result, State = Untyped, Update = Untyped, GraphUpdate = Untyped>(
  action: Action<Input, Result>,
  options: GatedOptions<State, NoInfer<Input>, Result, Update> & NoInfer<WithKnownKeys<Update, GraphUpdate>>,
): GatedRunnable<State, Update, GraphUpdate> {
  parseOptions("gated()", z.instanceof(Action, { error: "`action` must come from defineAction()" }), action);
  parseOptions(`gated(${action.name})`, gatedOptionsSchema, options);
  return attachSubgraph(new GatedNode(action, options), gateGraph);
}
