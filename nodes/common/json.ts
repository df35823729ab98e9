import { hash } from "node:crypto";
import { stringify } from "safe-stable-stringify";
import { InvalidArguments } from "./errors.js";

export type Json = null | boolean | number | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

export const MB = 1024 * 1024;
export const LIMITS = { args: MB, preview: 8 * MB, result: 8 * MB, input: 8 * MB, depth: 64, inputDepth: 256 };

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype = Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** Describes `value` if it would not survive a JSON round trip. Does not recurse. */
function describeNonJsonValue(value: unknown): string | undefined {
  if (typeof value === "number") {
    if (!Number.isFinite(value)) return String(value);
    // An integer of this size was meant to be exact, and a JSON parser has already rounded it.
    const size = Math.abs(value);
    return size > Number.MAX_SAFE_INTEGER && size < 1e21 ? "an integer too large to be exact" : undefined;
  }
  if (value === undefined) return "undefined";
  if (typeof value === "string" || typeof value === "boolean" || value === null) return undefined;
  if (typeof value !== "object") return `a ${typeof value}`;
  return Array.isArray(value) || isPlainObject(value) ? undefined : `a ${value.constructor?.name ?? "class"} object`;
}

/** Returns a copy of `value`. Throws with the path of any value that is not plain JSON or exceeds a limit. */
export function toPlainJson(value: unknown, name: string, maxBytes: number, depth = LIMITS.depth): Json {
  const path: (string | number)[] = [name];
  const createTooLargeError = () =>
    new InvalidArguments(`${name} is larger than ${maxBytes / MB} MB`, { tooLarge: true });
  let valueCount = 0;
  const validateValue = (item: unknown): void => {
    const description = describeNonJsonValue(item);
    if (description)
      throw new InvalidArguments(`${path.join(".")} is ${description}, which is not plain JSON. Pass it as text`);
    // Each value takes at least one byte, so this bounds the traversal of shared references.
    if (++valueCount > maxBytes) throw createTooLargeError();
    if (typeof item !== "object" || item === null) return;
    if (path.length > depth) {
      throw new InvalidArguments(`${path.slice(0, 2).join(".")} is nested more than ${depth} levels deep`);
    }
    const isArray = Array.isArray(item);
    for (const [key, child] of isArray ? item.entries() : Object.entries(item)) {
      if (child === undefined && !isArray) continue;
      path.push(key);
      validateValue(child);
      path.pop();
    }
  };
  validateValue(value);
  const text = JSON.stringify(value);
  if (Buffer.byteLength(text) > maxBytes) throw createTooLargeError();
  return JSON.parse(text);
}

/** Returns a deep copy, so that an author's function cannot mutate the original. */
export const cloneJson = <T>(value: T): T => (value === undefined ? value : JSON.parse(JSON.stringify(value)));

/** The RFC 8785 form. A lone surrogate, which the RFC refuses, is kept as its escape. */
export const toCanonicalJson = (value: unknown): string => stringify(value) ?? "null";

export const isJsonEqual = (a: unknown, b: unknown) => toCanonicalJson(a) === toCanonicalJson(b);

/** SHA-256, in hex, of the canonical form. */
export const computeDigest = (value: unknown): string => hash("sha256", toCanonicalJson(value));
