// Actions that are derived from an agent's tools. Their names need not be unique, and start-up need not find them.
import { InvalidArguments, NotExecuted } from "../common/errors.js";
import type { JsonObject } from "../common/json.js";
import type { ApprovalRequest, StoredTool } from "../domain/request.js";
import { Action, type ActionOptions } from "./action.js";
import { getVersionInput } from "./evaluation.js";

const optionsByAction = new WeakMap<Action, ActionOptions>();
const threadBoundPreviews = new WeakSet<object>();

export function markToolAction(action: Action, options: ActionOptions): Action {
  optionsByAction.set(action, options);
  return action;
}

/** Returns the options that `action` was derived with, or undefined if it does not wrap a tool. */
export const getToolOptions = (action: Action) => optionsByAction.get(action);

/** Marks a `preview` that reads the thread's state. An edit keeps the previous preview, which the recheck compares. */
export function markThreadBound<Preview extends object>(preview: Preview): Preview {
  threadBoundPreviews.add(preview);
  return preview;
}

export const hasThreadBoundPreview = ({ preview }: ActionOptions) =>
  Boolean(preview && threadBoundPreviews.has(preview));

export const toStoredTool = ({ jsonSchema, definition }: Action): StoredTool => ({
  schema: jsonSchema,
  description: definition.description,
  sensitive: definition.sensitive,
  adjustsEdits: Boolean(definition.resolve || definition.onEdit) || undefined,
});

function refuseEdit(): never {
  throw new InvalidArguments("This tool has `resolve` or `onEdit`, so edits require its agent in internalActions");
}

/**
 * The action of a run-time tool outside its thread. It validates edits against the stored schema, and cannot execute.
 * `options` are the tool's settings, if start-up found them.
 */
export function createStoredAction(request: ApprovalRequest, tool: StoredTool, options?: ActionOptions): Action {
  const { current, content } = request;
  const input = getVersionInput(current);
  // A JSON Schema applies no defaults, so an edit keeps those that the live schema applied.
  const defaults = Object.fromEntries(Object.entries(current.args).filter(([field]) => !Object.hasOwn(input, field)));
  const applyDefaults = (args: JsonObject) => ({ ...defaults, ...args });
  const { actionVersion: version, tier, editable } = current;
  const onEdit = tool.adjustsEdits ? refuseEdit : undefined;
  return new Action({
    name: request.action,
    description: tool.description,
    schema: tool.schema,
    resolve: applyDefaults,
    ...(options ?? { version, tier, editable, sensitive: tool.sensitive, onEdit }),
    ...(options && hasThreadBoundPreview(options) && { preview: () => current.preview }),
    idempotent: undefined,
    execute() {
      throw new NotExecuted(content.error ?? `Tool ${request.action} can be called only from its thread.`);
    },
  });
}
