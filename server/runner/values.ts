import { BaseMessage } from "@langchain/core/messages";
import { stringify } from "safe-stable-stringify";

export function toPlainValue(this: Record<string, unknown>, key: string, value: unknown): unknown {
  // `value` has already been through `toJSON`, which converts a message to a LangChain envelope.
  const original = this[key];
  if (BaseMessage.isInstance(original)) {
    const { type, id, name, content, tool_calls, tool_call_chunks, tool_call_id, status } = original as BaseMessage &
      Record<string, unknown>;
    return { type, id, name, content, tool_calls, tool_call_chunks, tool_call_id, status };
  }
  if (value instanceof Map || value instanceof Set) return [...value];
  return typeof value === "bigint" ? String(value) : value;
}

const serializeJson = stringify.configure({ deterministic: false });

export const stringifyValues = (values: unknown, replacer = toPlainValue): string =>
  serializeJson(values, replacer) ?? "null";

/** Returns a graph's state as plain JSON, with each message as `{ type, content, … }`. */
export const toPlainValues = (values: unknown): unknown => JSON.parse(stringifyValues(values));
