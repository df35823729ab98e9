export type { ErrorCode } from "../nodes/common/error-codes.js";
export { InvalidArguments, NotExecuted, Problem } from "../nodes/common/errors.js";
export type { Json, JsonObject } from "../nodes/common/json.js";
export type { Duration } from "../nodes/common/options.js";
export type { CallResult } from "../nodes/domain/call-result.js";
export type { Display, EffectView } from "../nodes/domain/display.js";
export { allow, deny, type Policy, type PolicyInput, type ReviewOptions, review } from "../nodes/domain/policy.js";
export type { ProviderOutcome } from "../nodes/domain/request.js";
export { reviewInOrder } from "../nodes/domain/rules/in-order.js";
export type { Match } from "../nodes/domain/rules/match.js";
export { type BudgetOptions, budget, rule } from "../nodes/domain/rules/rule.js";
export { strictest } from "../nodes/domain/rules/strictest.js";
export type { CallContext, Outcome, Ruling, Status, Tier, User } from "../nodes/domain/schemas.js";
export {
  Action,
  type ActionDefinition,
  type ActionOptions,
  accepted,
  type CallInfo,
  defineAction,
  type ExecuteInfo,
  type ExecutionReport,
  partial,
  type ReconcileInfo,
  succeeded,
} from "../nodes/execution/action.js";
export { askHuman, type QuestionOptions, type QuestionToolOptions } from "./ask-human.js";
export { type GatedOptions, gated } from "./gated.js";
export { gatedTools, type ToolOptions, type ToolSetting, type ToolSettings } from "./gated-tools.js";
export { gatedToolNode, toolCalls } from "./tool-node.js";
