import type { RunnableConfig } from "@langchain/core/runnables";
import { Annotation, END, START, StateGraph } from "@langchain/langgraph";
import { Problem } from "../nodes/common/errors.js";
import { type CallResult, hasHumanText, toCallResult } from "../nodes/domain/call-result.js";
import { addRestoreWarning } from "../nodes/domain/restore.js";
import { execute } from "../nodes/execute.js";
import { GATE_CONTEXT, type GateContext } from "../nodes/execution/gate-context.js";
import { assertSupportedOptions } from "../nodes/execution/guard.js";
import {
  createGateConfig,
  getRun,
  hasObservers,
  isInsideAction,
  runDetached,
  runWithOwnInterrupts,
} from "../nodes/execution/langgraph/config.js";
import type { Call } from "../nodes/execution/ports.js";
import { gate } from "../nodes/gate.js";
import { prepare } from "../nodes/prepare.js";

/**
 * The graph that every gated call runs. It has no checkpointer: the ledger stores each call's progress, so a replay
 * restarts at `prepare` and loads its request.
 */
export const gateGraph = new StateGraph(Annotation.Root({ requestId: Annotation<string> }))
  .addNode("prepare", prepare)
  .addNode("gate", gate, { ends: ["execute", "gate", END] })
  .addNode("execute", execute, { ends: ["gate", END] })
  .addEdge(START, "prepare")
  .addEdge("prepare", "gate")
  .compile({ name: "countersign", checkpointer: false });

const NODES = { gate, execute };

/**
 * LangGraph runs the graph if a tracer or a stream observes it. Otherwise its nodes are called directly, because
 * starting a graph doubles the cost of a call. The `traced` test project covers the first path.
 */
async function runGateGraph(config: RunnableConfig): Promise<void> {
  if (hasObservers(config)) return void (await runDetached(() => gateGraph.invoke({}, config)));
  await runWithOwnInterrupts(config, async () => {
    await prepare({}, config);
    for (let nodeName: string = "gate"; nodeName !== END;) {
      [nodeName] = (await NODES[nodeName as keyof typeof NODES]({}, config)).goto as [string];
    }
  });
}

/** Runs `call` through the gate graph. Throws LangGraph's interrupt until the call has ended. */
export async function invokeGate(call: Call): Promise<CallResult> {
  const { action, config } = call;
  if (isInsideAction(config)) {
    throw new Problem("gate_inside_action", {
      detail: `Action ${action.name} is gated, and was called from inside another action, where it cannot pause.`,
      remedy: 'Call it from a node or a tool. In gatedTools, mark a tool that only calls a gated agent "passthrough".',
    });
  }
  const run = getRun(config);
  if (!run) {
    throw new Problem("gate_outside_service", {
      detail: `Action ${action.name} is gated, and this graph is not being run by a Countersign service.`,
      remedy: "Pass the graph to createService({ graphs }), and run it with service.invoke() or POST /v1/threads.",
    });
  }
  assertSupportedOptions(action.name);
  const resolved = run.resolveAction(action);
  if (!resolved) {
    return run.fail(
      new Problem("unknown_action", {
        detail: `Action ${action.name} was not registered at start-up, so it did not run.`,
        remedy:
          "List an action behind a plain function in createService({ internalActions }), and define it outside any graph factory that reads its config.",
      }),
    );
  }
  return run.trackCall(async () => {
    const context = {
      run,
      call: { ...call, ...resolved },
      input: resolved.action.toJsonArgs(call.input),
    } as GateContext;
    try {
      await runGateGraph(createGateConfig(config, { [GATE_CONTEXT]: () => context }));
    } catch (error) {
      if (error instanceof Problem && ["policy_failed", "invalid_option"].includes(error.code)) run.fail(error);
      throw error;
    }
    const secrets = hasHumanText(context.request) ? await run.loadSecrets() : [];
    return addRestoreWarning(
      toCallResult(context.request, context.input, secrets),
      context.request,
      run.ledger.getRestoredAt(),
    );
  });
}

/** Marks a node or a tool with its action, for discovery at start-up. */
export const ACTION = Symbol.for("countersign.action");
