// The classes of each loaded build of LangChain: ESM, and CommonJS.
import { Runnable, RunnableRetry, RunnableToolLike, RunnableWithFallbacks } from "@langchain/core/runnables";
import { DynamicStructuredTool, DynamicTool, StructuredTool, Tool } from "@langchain/core/tools";
import { Pregel } from "@langchain/langgraph/pregel";
import { requireExternal } from "../../common/require-external.js";

const ESM_CLASSES = {
  ...{ Pregel, Runnable, RunnableRetry, RunnableToolLike, RunnableWithFallbacks },
  ...{ DynamicStructuredTool, DynamicTool, StructuredTool, Tool },
};
const COMMONJS_ENTRY = /@langchain[\\/]core[\\/]dist[\\/]runnables[\\/]base\.cjs$/;

/** The CommonJS build has classes of its own. It is loaded only if the application uses it. */
export function listBuilds(): (typeof ESM_CLASSES)[] {
  if (!Object.keys(requireExternal.cache).some((path) => COMMONJS_ENTRY.test(path))) return [ESM_CLASSES];
  const modules = ["@langchain/core/runnables", "@langchain/core/tools", "@langchain/langgraph/pregel"];
  return [ESM_CLASSES, Object.assign({}, ...modules.map((name) => requireExternal(name)))];
}

/** Returns the name of a method above `_call` that `tool` overrides, and that `callTool` would therefore skip. */
export function findOverriddenMethod(tool: object): string | undefined {
  const builds = tool instanceof Runnable ? [ESM_CLASSES] : listBuilds();
  const build = builds.find((classes) => tool instanceof classes.StructuredTool);
  if (!build) return undefined;
  const toolClasses = [build.StructuredTool, build.Tool, build.DynamicTool, build.DynamicStructuredTool];
  return (["invoke", "call"] as const).find((method) =>
    toolClasses.every(({ prototype }) => prototype[method] !== Reflect.get(tool, method)),
  );
}
