// `countersign/openai-agents`. The SDK runs in one node, and each call that interrupts it is gated in another.

import { type RunnableConfig, RunnableLambda } from "@langchain/core/runnables";
import { Annotation, Command, END, type LangGraphRunnableConfig, Send, START, StateGraph } from "@langchain/langgraph";
import { Agent, type AgentInputItem, Runner, RunState } from "@openai/agents";
import { z } from "zod";
import { Problem } from "../../nodes/common/errors.js";
import { cloneJson, isJsonEqual, isPlainObject } from "../../nodes/common/json.js";
import { parseOptions } from "../../nodes/common/options.js";
import type { Untyped } from "../../nodes/common/types.js";
import { type CallResult, formatToolMessage } from "../../nodes/domain/call-result.js";
import { actionOptions } from "../../nodes/execution/action.js";
import { attachSubgraph, setStreamChannels } from "../../nodes/execution/langgraph/structure.js";
import { createRequestContext } from "../context.js";
import { gateGraph, invokeGate } from "../gate-graph.js";
import { formatRecoverableError } from "../tool-call.js";
import { createToolSettingSchema } from "../tool-setting.js";
import { addCallToConfig, applyDefaults, createToolGates, type ToolOptions } from "./actions.js";
import { type AnyAgent, isAgentTool, listReachableAgents, UnsavedContext } from "./sdk.js";
import { compressState, decompressState } from "./state.js";
import { installAgentToolGuard } from "./tool-guard.js";
import { currentTurn, type GateResult, type PendingCall, parseArguments, Turn } from "./turn.js";

const optionsSchema = z.strictObject({
  /** By tool name: a tier, or an action's options. A tool with a tier is always gated. */
  tools: z
    .record(z.string(), createToolSettingSchema<ToolOptions>(actionOptions.omit({ idempotent: true })))
    .default({}),
  /** For the SDK's own settings, such as the model provider and tracing. */
  runner: z.instanceof(Runner).optional(),
  /** The maximum number of model requests for one input. Default: the SDK's. */
  maxTurns: z.int().positive().optional(),
});
export type GatedAgentOptions = z.input<typeof optionsSchema>;

type Context = Record<string, unknown>;

const mergeContext = (current: Context | undefined, update: Context | undefined) =>
  update ? { ...current, ...update } : current;

const Input = Annotation.Root({
  /** The input of `run()`: text, or an array of items. */
  input: Annotation<string | AgentInputItem[] | null>,
  /** The run's context, as JSON. It is stored with the thread. */
  context: Annotation<Context | undefined>({ reducer: mergeContext }),
});

const Output = Annotation.Root({
  context: Input.spec.context,
  finalOutput: Annotation<Untyped>,
  history: Annotation<AgentInputItem[] | undefined>,
  lastAgent: Annotation<string | undefined>,
});

const State = Annotation.Root({
  ...Input.spec,
  ...Output.spec,
  /** Set while the SDK is interrupted: its compressed `RunState`, and the name of the starting agent. */
  stop: Annotation<{ state: string; first: string } | null>,
  /** The model node replaces the array, and each call appends its result. */
  answers: Annotation<GateResult[], GateResult[] | GateResult>({
    reducer: (results, update) => (Array.isArray(update) ? update : [...results, update]),
    default: () => [],
  }),
});
type State = typeof State.State;
type Call = PendingCall & { context?: Context; request?: string };

/** The service's `context` hook overrides the caller's context, and its values are not stored. */
function resolveContext(stored: Context | undefined, { context: hookContext }: LangGraphRunnableConfig) {
  if (stored && (typeof stored !== "object" || Array.isArray(stored))) {
    const remedy = "Start a new thread, with an object of plain JSON.";
    throw new Problem("invalid_input", { status: 400, detail: "The agent's `context` is not an object.", remedy });
  }
  if (hookContext && !stored) return { context: hookContext, getChanges: () => undefined };
  const context: Context = { ...cloneJson(stored), ...hookContext };
  const isChanged = ([key, value]: [string, unknown]) =>
    !(hookContext && key in hookContext) && !isJsonEqual(value, stored?.[key]);
  return { context, getChanges: () => cloneJson(Object.fromEntries(Object.entries(context).filter(isChanged))) };
}

/** The history followed by the new input. Adds the calls that this input cancelled, which the SDK's history omits. */
async function buildConversation({ input, history = [], stop, answers }: State): Promise<AgentInputItem[]> {
  if (typeof input !== "string" && !Array.isArray(input)) {
    const remedy = 'Pass { input: "text" }, or an array of the SDK\'s input items.';
    throw new Problem("invalid_input", { status: 400, detail: "The agent's `input` is missing.", remedy });
  }
  const calls = stop ? (await decompressState(stop.state)).getCalls() : [];
  const cancelledItems = calls.flatMap(({ key, name, callId, arguments: args }): AgentInputItem[] => {
    const result = answers.find((candidate) => candidate.key === key);
    if (!result || result.proceed) return [];
    const output = typeof result.output === "string" ? result.output : JSON.stringify(result.output);
    return [
      { type: "function_call", name, callId, arguments: args },
      { type: "function_call_result", name, callId, status: "completed", output },
    ];
  });
  return [
    ...history,
    ...cancelledItems,
    ...(Array.isArray(input) ? input : [{ role: "user" as const, content: input }]),
  ];
}

function getLastUserText(history: AgentInputItem[] = []): string | undefined {
  const { content = [] } = (history.findLast((item) => "role" in item && item.role === "user") ?? {}) as Untyped;
  return typeof content === "string" ? content : content.map((part: Untyped) => part.text ?? "").join("");
}

/** The calls that interrupted the run. The SDK also interrupts on unparsable arguments, without calling our hook. */
function listPendingCalls(state: RunState<Untyped, AnyAgent>, turn: Turn): PendingCall[] {
  return state.getInterruptions().flatMap((item) => {
    const call = item.rawItem.type === "function_call" ? item.rawItem : undefined;
    const args = call && parseArguments(call.arguments);
    const index = turn.pendingCalls.findIndex(
      (pending) => pending.callId === call?.callId && isJsonEqual(pending.args, args),
    );
    if (index >= 0) return turn.pendingCalls.splice(index, 1);
    if (call && !isPlainObject(args)) {
      // For text that is not JSON, approval only yields the SDK's parse error, and a rejection loses its message.
      if (args === undefined) state.approve(item);
      else state.reject(item, { message: "Invalid call. Nothing ran. The arguments must be a JSON object." });
      return [];
    }
    throw new Problem("unsupported_approval", {
      detail: `Tool ${item.name} needs approval, and is not a function tool that the agent had at start-up. Nothing ran.`,
      remedy: "Make it a function tool, so that it runs in this service.",
    });
  });
}

/** An agent of the OpenAI Agents SDK as a graph for `createService`. A thread's input is `{ input, context? }`. */
export function gatedAgent(agent: AnyAgent, options: GatedAgentOptions = {}) {
  parseOptions("gatedAgent", z.instanceof(Agent, { error: "`agent` must be an Agent" }), agent);
  const { tools, runner = new Runner(), maxTurns } = parseOptions("gatedAgent", optionsSchema, options);
  const gates = createToolGates(agent, tools);
  installAgentToolGuard();
  const agents = listReachableAgents(agent);
  const toolExecution = { ...runner.config.toolExecution, preApprovalInputGuardrails: true };

  async function runModel(state: State, config: LangGraphRunnableConfig) {
    const stop = state.input == null ? state.stop : null;
    const startingAgent = agents.find(({ name }) => name === (stop?.first ?? state.lastAgent)) ?? agent;
    const { context: runContext, getChanges } = resolveContext(state.context, config);
    const context = new UnsavedContext(runContext);
    const runInput = stop
      ? await RunState.fromStringWithContext(startingAgent, (await decompressState(stop.state)).state, context)
      : await buildConversation(state);
    const turn = new Turn(gates, stop ? [...state.answers] : []);
    const runOptions = { context, maxTurns, toolExecution, signal: config.signal };
    const result = await currentTurn.run(turn, () => runner.run(startingAgent, runInput, runOptions));
    const contextUpdate = getChanges();
    const { history, lastAgent } = result;
    const update = {
      input: null,
      context: contextUpdate,
      answers: turn.keptResults,
      history,
      lastAgent: lastAgent?.name,
    };
    if (!result.interruptions.length) return { ...update, finalOutput: result.finalOutput, stop: null };

    const pendingCalls = listPendingCalls(result.state, turn);
    const calls = pendingCalls.map(({ key, tool, callId, args }) => ({
      key,
      name: tool,
      callId,
      arguments: JSON.stringify(args),
    }));
    const savedRun = { state: await compressState(calls, result.state.toString()), first: startingAgent.name };
    const callFields = { context: mergeContext(state.context, contextUpdate), request: getLastUserText(history) };
    return new Command({
      update: { ...update, finalOutput: null, stop: savedRun },
      goto: pendingCalls.length
        ? pendingCalls.map((pendingCall) => new Send("call", { ...pendingCall, ...callFields }))
        : "model",
    });
  }

  async function runCall(pendingCall: Call, nodeConfig: RunnableConfig = {}): Promise<typeof State.Update> {
    const { key, callId, args, request } = pendingCall;
    const [tool, gate] = [...gates].find(([, { action }]) => action.name === pendingCall.action) ?? [];
    if (!tool || !gate) return { answers: { key, output: "Cancelled. The tool no longer exists." } };
    const { context, getChanges } = resolveContext(pendingCall.context, nodeConfig);
    const config = addCallToConfig(nodeConfig, { callId, context });
    const input = applyDefaults(gate.action.jsonSchema, args);
    let callResult: CallResult;
    try {
      callResult = await invokeGate({
        action: gate.action,
        input,
        toolCallId: callId,
        wholeTask: true,
        context: () => createRequestContext(request),
        config,
      });
    } catch (error) {
      return { answers: { key, output: formatRecoverableError(error) } };
    }
    const hasSucceeded = callResult.outcome === "succeeded";
    if (hasSucceeded && isAgentTool(tool)) return { answers: { key, proceed: true } };
    // Without an edit or a reason, the SDK receives the tool's raw result, which may be an image or match an output schema.
    const isRawResult = hasSucceeded && callResult.result !== undefined && !callResult.edited && !callResult.reason;
    return {
      answers: { key, output: isRawResult ? callResult.result : formatToolMessage(callResult) },
      context: getChanges(),
    };
  }

  // Start-up finds the actions in `tools`.
  const callNode = Object.assign(RunnableLambda.from<Untyped, Untyped>(runCall), {
    tools: [...gates.values()].map(({ action }) => action),
  });
  const graph = new StateGraph({ state: State, input: Input, output: Output })
    .addNode("model", runModel, { ends: ["call", "model", END] })
    .addNode("call", attachSubgraph(callNode, gateGraph))
    .addEdge(START, "model")
    .addEdge("call", "model")
    .compile()
    // The SDK's `maxTurns` is the limit.
    .withConfig({ recursionLimit: 10_000 });
  // The `RunState` is not part of a thread's values.
  return setStreamChannels(graph, Object.keys(Output.spec));
}
