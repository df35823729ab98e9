import { Annotation, START, StateGraph } from "@langchain/langgraph";
import { InvalidArguments, Problem } from "../nodes/common/errors.js";
import type { JsonObject } from "../nodes/common/json.js";
import type { CallResult } from "../nodes/domain/call-result.js";
import type { CallContext } from "../nodes/domain/schemas.js";
import type { Action } from "../nodes/execution/action.js";
import { invokeGate } from "./gate-graph.js";

/** The reserved graph name of the threads that proposals create. */
export const PROPOSAL_GRAPH = "$call";

/** A call from an external agent. */
export interface Proposal {
  action: string;
  args: JsonObject;
  context?: CallContext;
}

export type Refusal = Pick<Problem, "code" | "status" | "detail" | "remedy">;

/** A rejected proposal ends its thread normally: a failed thread could be retried after its caller received the error. */
function toRefusal(error: unknown): Refusal {
  const isInvalidArguments = error instanceof InvalidArguments;
  if (!(error instanceof Problem && (isInvalidArguments || error.code === "prepare_failed"))) throw error;
  return {
    code: error.code,
    status: isInvalidArguments ? error.status : 502,
    detail: error.detail,
    remedy: error.remedy,
  };
}

const State = Annotation.Root({
  call: Annotation<Proposal>,
  end: Annotation<CallResult>,
  refusal: Annotation<Refusal>,
});

/** The graph of a thread that consists of one call. */
export function createProposalGraph(getAction: (name: string) => Action) {
  return new StateGraph(State)
    .addNode("propose", ({ call: { action, args, context } }, config) =>
      invokeGate({ action: getAction(action), input: args, wholeTask: true, context: () => context, config }).then(
        (end) => ({ end }),
        (error) => ({ refusal: toRefusal(error) }),
      ),
    )
    .addEdge(START, "propose")
    .compile();
}
