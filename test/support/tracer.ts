import { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import { CallbackManager } from "@langchain/core/callbacks/manager";

/** Adds a callback handler to every run, as LANGSMITH_TRACING does, so that LangGraph runs the gate graph. */
export function installTracer() {
  const counts = { gateGraphRuns: 0 };
  const tracer = BaseCallbackHandler.fromMethods({
    handleChainStart(...args) {
      if (args.includes("countersign")) counts.gateGraphRuns++;
    },
  });
  const configure = CallbackManager._configureSync;
  CallbackManager._configureSync = function (...args) {
    const manager = configure.apply(this, args) ?? configure.call(this, [tracer], ...args.slice(1));
    if (!manager.handlers.includes(tracer)) manager.addHandler(tracer);
    return manager;
  };
  return counts;
}
