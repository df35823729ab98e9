export { type CheckOptions, type CheckReport, checkAction, type ScenarioResult } from "./check.js";
export type { CrashPoint } from "./replica.js";
export { type TestOptions, type TestService, testService } from "./service.js";
export { type RecordedCall, type StandIn, type StandInOptions, standIn } from "./stand-in.js";
