// Stores a tool's output as JSON that keeps its types. Plain JSON is stored unchanged, so that the ledger stays readable.
import { Document } from "@langchain/core/documents";
import {
  AIMessage,
  AIMessageChunk,
  BaseMessage,
  ChatMessage,
  FunctionMessage,
  HumanMessage,
  RemoveMessage,
  SystemMessage,
  ToolMessage,
} from "@langchain/core/messages";
import { Command, isCommand, Overwrite, Send } from "@langchain/langgraph";
import { isPlainObject } from "../../common/json.js";
import type { Untyped } from "../../common/types.js";

const TYPE_KEY = "$countersign";

interface Codec {
  matches(value: Untyped): boolean;
  encode(value: Untyped): unknown;
  decode(fields: Untyped): unknown;
}

const isInstanceOf = (type: abstract new (...args: never) => unknown) => (value: unknown) => value instanceof type;
const toBase64 = (bytes: Uint8Array) => Uint8Array.prototype.toBase64.call(bytes);
const omitInternalFields = (value: object) =>
  Object.fromEntries(Object.entries(value).filter(([key]) => !key.startsWith("lc_")));

const createMessageCodec = (type: string, Message: new (fields: Untyped) => BaseMessage): Codec => ({
  matches: (value) => BaseMessage.isInstance(value) && value.type === type,
  encode: omitInternalFields,
  // A constructor derives some fields from others.
  decode: (fields) => Object.assign(new Message(fields), fields),
});

/** The first match encodes a value. The keys are stored. */
const CODECS: Record<string, Codec> = {
  BigInt: { matches: (value) => typeof value === "bigint", encode: String, decode: BigInt },
  Number: { matches: (value) => typeof value === "number", encode: String, decode: Number },
  Buffer: { matches: Buffer.isBuffer, encode: toBase64, decode: (text) => Buffer.from(text, "base64") },
  Uint8Array: { matches: isInstanceOf(Uint8Array), encode: toBase64, decode: (text) => Uint8Array.fromBase64(text) },
  ArrayBuffer: {
    matches: isInstanceOf(ArrayBuffer),
    encode: (buffer) => toBase64(new Uint8Array(buffer)),
    decode: (text) => Uint8Array.fromBase64(text).buffer,
  },
  Date: { matches: isInstanceOf(Date), encode: (date) => date.toJSON(), decode: (text) => new Date(text ?? NaN) },
  URL: { matches: isInstanceOf(URL), encode: String, decode: (text) => new URL(text) },
  RegExp: {
    matches: isInstanceOf(RegExp),
    encode: ({ source, flags }) => ({ source, flags }),
    decode: ({ source, flags }) => new RegExp(source, flags),
  },
  Map: { matches: isInstanceOf(Map), encode: (map) => [...map], decode: (entries) => new Map(entries) },
  Set: { matches: isInstanceOf(Set), encode: (set) => [...set], decode: (items) => new Set(items) },
  // Other properties of an error can hold credentials.
  Error: {
    matches: Error.isError,
    encode: ({ name, message }) => ({ name, message }),
    decode: ({ name, message }) => Object.assign(new Error(message), { name }),
  },
  Document: { matches: isInstanceOf(Document), encode: omitInternalFields, decode: (fields) => new Document(fields) },
  Command: {
    matches: isCommand,
    encode: ({ graph, update, goto, resume }) => ({ graph, update, goto, resume }),
    decode: (fields) => new Command(fields),
  },
  Send: {
    matches: (value) => value.lg_name === "Send",
    encode: ({ node, args, timeout }) => ({ node, args, timeout }),
    decode: ({ node, args, timeout }) => new Send(node, args, { timeout }),
  },
  Overwrite: {
    matches: (value) => value.lg_name === "Overwrite",
    encode: ({ value }) => value,
    decode: (value) => new Overwrite(value),
  },
  AIMessageChunk: { ...createMessageCodec("ai", AIMessageChunk), matches: AIMessageChunk.isInstance },
  AIMessage: createMessageCodec("ai", AIMessage),
  HumanMessage: createMessageCodec("human", HumanMessage),
  SystemMessage: createMessageCodec("system", SystemMessage),
  ToolMessage: createMessageCodec("tool", ToolMessage),
  RemoveMessage: createMessageCodec("remove", RemoveMessage),
  ChatMessage: createMessageCodec("generic", ChatMessage),
  FunctionMessage: createMessageCodec("function", FunctionMessage),
};

const mapValues = (object: object, mapValue: (value: unknown) => unknown) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, mapValue(value)]));

/** Format 1 stored a `Command` as its fields. */
const isFormat1Command = (value: unknown): value is object => isPlainObject(value) && value.lg_name === "Command";

function encodeObject(value: Untyped, encodeChild: (child: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map(encodeChild);
  if (!isPlainObject(value)) {
    const [type, codec] = Object.entries(CODECS).find(([, { matches }]) => matches(value)) ?? [];
    if (codec) return { [TYPE_KEY]: type, value: encodeChild(codec.encode(value)) };
  }
  if (typeof value.toJSON === "function") return encodeChild(value.toJSON());
  const fields = mapValues(value, encodeChild);
  // Untrusted data in the shape of an encoded value must stay data: a `Command` would route the graph.
  return TYPE_KEY in fields || isFormat1Command(fields) ? { [TYPE_KEY]: "Object", value: fields } : fields;
}

/** An instance of any other class becomes plain data, and a cycle "[Circular]", as they do in a checkpoint. */
export function encodeToolValue(root: unknown): unknown {
  const ancestors = new Set<unknown>();
  return (function encodeValue(value: unknown): unknown {
    const isScalar = typeof value === "number" ? Number.isFinite(value) : !["object", "bigint"].includes(typeof value);
    if (isScalar || value === null) return value;
    if (ancestors.has(value)) return "[Circular]";
    ancestors.add(value);
    const encoded = encodeObject(value, encodeValue);
    ancestors.delete(value);
    return encoded;
  })(root);
}

function decodeValue(stored: unknown): unknown {
  if (Array.isArray(stored)) return stored.map(decodeValue);
  if (!isPlainObject(stored)) return stored;
  const type = String(stored[TYPE_KEY]);
  if (Object.hasOwn(CODECS, type)) return CODECS[type]?.decode(decodeValue(stored.value));
  return mapValues(type === "Object" ? Object(stored.value) : stored, decodeValue);
}

/** Returns a new copy of the value that `stored` encodes. */
export const decodeToolValue = (stored: unknown): unknown =>
  isFormat1Command(stored) ? new Command(structuredClone(stored)) : decodeValue(stored);
