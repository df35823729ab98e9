// LangGraph's default serializer takes any object with an `lc` key for one of its own envelopes, and revives it as a class.
// Such keys in plain data are stored with a "~" in front, so that the data round-trips.
import { MemorySaver } from "@langchain/langgraph";
import { isPlainObject } from "../../../nodes/common/json.js";

const defaultSerde: MemorySaver["serde"] = new MemorySaver().serde;
const SPECIAL_KEY = /^~*(lc|__proto__)$/;

/** Renames special keys in plain objects, copying only the objects on the path to one. */
function renameSpecialKeys(value: unknown, mapKey: (key: string) => string, ancestors = new Set<unknown>()): unknown {
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value) || ancestors.has(value)) return value;
  ancestors.add(value);
  const isPlain = isPlainObject(value);
  const entries = Object.entries(value);
  let hasChanged = false;
  for (const entry of entries) {
    const [key, child] = entry;
    if (isPlain && SPECIAL_KEY.test(key)) entry[0] = mapKey(key);
    entry[1] = renameSpecialKeys(child, mapKey, ancestors);
    hasChanged ||= entry[0] !== key || !Object.is(entry[1], child);
  }
  ancestors.delete(value);
  if (!hasChanged) return value;
  if (Array.isArray(value)) return entries.map(([, child]) => child);
  if (isPlain) return Object.fromEntries(entries);
  // The spread keeps the symbol that identifies a message, which `entries` omits.
  return Object.setPrototypeOf({ ...value, ...Object.fromEntries(entries) }, Object.getPrototypeOf(value));
}

export const serde: typeof defaultSerde = {
  dumpsTyped: (value) => defaultSerde.dumpsTyped(renameSpecialKeys(value, (key) => `~${key}`)),
  async loadsTyped(type, data) {
    if (type !== "json") return defaultSerde.loadsTyped(type, data);
    const text = typeof data === "string" ? data : new TextDecoder().decode(data);
    // Text with no serialization envelope skips the default reviver, which is slow as it awaits every value.
    const value = text.includes('"lc":') ? await defaultSerde.loadsTyped(type, text) : JSON.parse(text);
    return /~(lc|__proto__)":/.test(text) ? renameSpecialKeys(value, (key) => key.replace(/^~/, "")) : value;
  },
};
