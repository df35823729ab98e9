import type { RunnableConfig } from "@langchain/core/runnables";
import type { JsonObject } from "../common/json.js";
import type { ApprovalRequest } from "../domain/request.js";
import type { Call, Run } from "./ports.js";

/**
 * The context that the three nodes share for one call. It is passed in the config, because graph state is streamed and
 * traced, and a request can contain sensitive values.
 */
export interface GateContext {
  run: Run;
  call: Call;
  input: JsonObject;
  /** Set by `prepare`. */
  request: ApprovalRequest;
}

export const GATE_CONTEXT = "__countersign_passage";

export const getGateContext = (config: RunnableConfig): GateContext => config.configurable?.[GATE_CONTEXT]();
