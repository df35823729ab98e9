// A tool's schema can produce values that are not JSON, such as a Date. The reviewer sees JSON; the tool gets the value.
import { NotExecuted } from "../nodes/common/errors.js";
import { isJsonEqual, isPlainObject, type JsonObject } from "../nodes/common/json.js";
import type { Untyped } from "../nodes/common/types.js";

/** Converts each instance in `value` to the JSON that describes it. One that JSON cannot describe is left to be refused. */
function toJsonValue(value: Untyped): unknown {
  if (typeof value === "bigint" || value instanceof RegExp) return String(value);
  if (typeof value !== "object" || value === null) return value;
  if (value instanceof Uint8Array) return value.toBase64();
  if (Array.isArray(value) || value instanceof Map || value instanceof Set) return Array.from(value, toJsonValue);
  if (typeof value.toJSON === "function") return toJsonValue(value.toJSON());
  const entries = Object.entries(value).map(([key, child]) => [key, toJsonValue(child)]);
  return entries.length || isPlainObject(value) ? Object.fromEntries(entries) : value;
}

/** A schema's output that is not a plain object becomes the field `input`. */
export const toArgsObject = (parsed: unknown) => (isPlainObject(parsed) ? parsed : { input: parsed });

export const toReviewedArgs = (parsed: unknown) => toJsonValue(toArgsObject(parsed));

/** Returns `approved`, with the types that `parsed` has at the same paths. The content always comes from `approved`. */
function restoreTypes(approved: Untyped, parsed: Untyped, path: string): unknown {
  if (approved === undefined) return undefined;
  if (Array.isArray(parsed) && Array.isArray(approved))
    return approved.map((item, index) => restoreTypes(item, parsed[index], `${path}.${index}`));
  if (isPlainObject(parsed) && isPlainObject(approved)) {
    const restoreField = ([key, child]: [string, unknown]) => {
      return [key, Object.hasOwn(parsed, key) ? restoreTypes(child, parsed[key], `${path}.${key}`) : child];
    };
    return Object.fromEntries(Object.entries(approved).map(restoreField));
  }
  const isInstance = typeof parsed === "object" && parsed !== null && !Array.isArray(parsed) && !isPlainObject(parsed);
  if (!isInstance && typeof parsed !== "bigint") return approved;
  if (isJsonEqual(toJsonValue(parsed), approved)) return parsed;
  // A default or a transform may depend on the time.
  if (parsed instanceof Date && new Date(approved).toJSON() === approved) return new Date(approved);
  if (parsed instanceof URL && URL.parse(approved)?.href === approved) return new URL(approved);
  throw new NotExecuted(`The tool's schema produced a value for ${path} that differs from the approved value.`);
}

/** Returns the tool's argument: the `approved` JSON, with the types in `parsed`, the schema's output for the same input. */
export const toToolArgument = (approved: JsonObject, parsed: unknown) =>
  isPlainObject(parsed) ? restoreTypes(approved, parsed, "args") : restoreTypes(approved.input, parsed, "args.input");
