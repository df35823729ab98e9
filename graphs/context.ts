import type { Untyped } from "../nodes/common/types.js";
import type { CallContext } from "../nodes/domain/schemas.js";
import { getGateContext } from "../nodes/execution/gate-context.js";
import { mergeAmbientConfig } from "../nodes/execution/langgraph/config.js";
import { findUserText } from "../nodes/execution/user-text.js";

/** Selects the context that approvers see with a call, from the calling node's state. */
export type ContextOption<State = Untyped> = (
  state: State,
) => CallContext | undefined | Promise<CallContext | undefined>;

const MAX_REQUEST_LENGTH = 20_000;

export function createRequestContext(text: string | undefined): CallContext | undefined {
  if (!text) return undefined;
  const omittedCount = text.length - MAX_REQUEST_LENGTH;
  return {
    request:
      omittedCount > 0 ? `${text.slice(0, MAX_REQUEST_LENGTH)}\n[${omittedCount} more characters are not shown]` : text,
  };
}

/** The default context: the last message that the user wrote, if it is still in the state. */
export const getLastUserMessage: ContextOption = (state) => {
  const messages: unknown = state?.messages;
  if (!Array.isArray(messages)) return undefined;
  return createRequestContext(
    findUserText(messages, getGateContext(mergeAmbientConfig()).run.ledger.thread.userTextDigests),
  );
};
