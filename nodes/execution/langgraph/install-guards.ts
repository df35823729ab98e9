// The only module that patches LangGraph and LangChain. Importing countersign patches nothing.
import { Problem } from "../../common/errors.js";
import { listBuilds } from "./builds.js";
import { createWrapperGuard, guardGraphRun } from "./graph-guard.js";
import { recordStartingGraph } from "./graph-start.js";
import { interceptMethod } from "./intercept.js";
import { guardToolInvocation } from "./tool-guard.js";

function interceptPregel(prototype: object) {
  interceptMethod(prototype, "_defaults", recordStartingGraph);
  interceptMethod(prototype, "_runLoop", guardGraphRun);
}

/** Intercepts each loaded build of LangChain, and `graph`'s class, which may be from another copy of LangGraph. Idempotent. */
export function installGuards(graph: object): void {
  const builds = listBuilds();
  if (!builds.some((classes) => graph instanceof classes.Runnable)) {
    throw new Problem("unsupported_version", {
      detail: "A graph uses a second copy of @langchain/core, whose tools countersign cannot guard.",
      remedy:
        "Run `npm dedupe`. In a bundle, load LangChain with `import`, and bundle it if and only if countersign is.",
    });
  }
  for (const classes of builds) {
    interceptPregel(classes.Pregel.prototype);
    interceptMethod(classes.StructuredTool.prototype, "invoke", guardToolInvocation);
    interceptMethod(classes.RunnableToolLike.prototype, "invoke", guardToolInvocation);
    for (const method of ["invoke", "batch"]) {
      interceptMethod(classes.RunnableRetry.prototype, method, createWrapperGuard("withRetry"));
    }
    for (const method of ["invoke", "batch", "stream"]) {
      interceptMethod(classes.RunnableWithFallbacks.prototype, method, createWrapperGuard("withFallbacks"));
    }
  }
  interceptPregel(Object.getPrototypeOf(graph));
}
