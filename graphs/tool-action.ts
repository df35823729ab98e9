// Derives an action from a LangChain tool.
import { isDeepStrictEqual } from "node:util";
import { Action, type ActionOptions } from "../nodes/execution/action.js";
import type { PlainTool } from "../nodes/execution/langgraph/tools.js";
import { toArgsObject, toReviewedArgs } from "./tool-arguments.js";
import { executeTool } from "./tool-execution.js";

function defineToolAction(source: Action | PlainTool, options: ActionOptions): Action {
  if (source instanceof Action) return new Action({ ...source.definition, ...options });
  const { resolve } = options;
  return new Action({
    name: source.name,
    description: source.description,
    schema: source.schema,
    execute: (args, info) => executeTool(source, options, args, info),
    ...options,
    // `resolve` receives the schema's own values.
    serializeArgs: resolve ? toArgsObject : toReviewedArgs,
    ...(resolve && { resolve: async (args, info) => toReviewedArgs(await resolve(args, info)) }),
  });
}

/** For each tool. It bounds the time of a lookup between garbage collections. */
const MAX_CACHED_ACTIONS = 100;
/** Held weakly, because settings that are built for each call never match again if they contain a closure. */
const derivedActions = new WeakMap<object, Set<WeakRef<Action>>>();
const settingsByAction = new WeakMap<Action, unknown>();

/** Caches actions by `source`, so that agents which gate one tool with equal `settings` share one action. */
export function getOrDefineAction(source: object, settings: unknown, createAction: () => Action): Action {
  const references = derivedActions.getOrInsertComputed(source, () => new Set());
  for (const reference of references) {
    const cached = reference.deref();
    if (!cached) references.delete(reference);
    else if (isDeepStrictEqual(settingsByAction.get(cached), settings)) return cached;
  }
  const action = createAction();
  settingsByAction.set(action, settings);
  if (references.size < MAX_CACHED_ACTIONS) references.add(new WeakRef(action));
  return action;
}

export function getToolAction(source: Action | PlainTool, options: ActionOptions): Action {
  if (source instanceof Action && isDeepStrictEqual(source.definition, { ...source.definition, ...options })) {
    return source;
  }
  return getOrDefineAction(source, options, () => defineToolAction(source, options));
}
