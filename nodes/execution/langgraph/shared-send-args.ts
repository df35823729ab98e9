// A fan-out often copies the whole state into each `Send`, which would multiply the size of its checkpoint.
// So a large argument that equals the previous `Send`'s is stored once.
import { isDeepStrictEqual } from "node:util";
import { stringify } from "safe-stable-stringify";
import { isPlainObject } from "../../common/json.js";

/** The channel of a step's `Send` objects. */
export const SEND_CHANNEL = "__pregel_tasks";
/** Smaller arguments keep LangGraph's own format. */
const MIN_SHARED_LENGTH = 16_384;

interface StoredSend {
  node: string;
  args: unknown;
  timeout?: unknown;
  /** The keys of `args` whose values are those of the previous `Send`. */
  sharedKeys?: string[];
}

/** Returns a function to call with each `Send` in order, which returns the form to store. */
export function createSendEncoder() {
  let previousArgs: Record<string, unknown> = {};
  let previousLengths = new Map<string, number>();
  return (value: unknown): unknown => {
    const send = value as StoredSend;
    const args = isPlainObject(send.args) ? send.args : {};
    const lengths = new Map<string, number>();
    for (const [key, arg] of Object.entries(args)) {
      if (!isDeepStrictEqual(arg, previousArgs[key])) continue;
      lengths.set(key, previousLengths.get(key) ?? stringify(arg)?.length ?? 0);
    }
    previousArgs = args;
    previousLengths = lengths;
    const sharedKeys = [...lengths].flatMap(([key, length]) => (length >= MIN_SHARED_LENGTH ? [key] : []));
    if (!sharedKeys.length) return send;
    const placeholders = Object.fromEntries(sharedKeys.map((key) => [key, null]));
    return { node: send.node, args: { ...args, ...placeholders }, timeout: send.timeout, sharedKeys };
  };
}

/** Returns the inverse of `createSendEncoder`. */
export function createSendDecoder() {
  let previousArgs: Record<string, unknown>;
  return (value: unknown): unknown => {
    const { sharedKeys, ...send } = value as StoredSend;
    if (sharedKeys) {
      send.args = {
        ...(send.args as object),
        ...Object.fromEntries(sharedKeys.map((key) => [key, previousArgs[key]])),
      };
    }
    previousArgs = send.args as Record<string, unknown>;
    return sharedKeys ? send : value;
  };
}

/** Applies an encoder or a decoder to the `Send` objects in a checkpoint's channel values. */
export function mapChannelSends(values: Record<string, unknown>, convert: (send: unknown) => unknown) {
  const sends = values[SEND_CHANNEL];
  return Array.isArray(sends) ? { ...values, [SEND_CHANNEL]: sends.map(convert) } : values;
}
