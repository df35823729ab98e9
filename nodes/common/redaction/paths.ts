// Sensitive paths, such as `card.pin`. A path passes through arrays, and a key may itself contain a dot.
import { isPlainObject, type Json, type JsonObject } from "../json.js";

/** The remainders of the `paths` that continue below `key`. */
const listSubpaths = (paths: readonly string[], key: string) =>
  paths.flatMap((path) => (path.startsWith(`${key}.`) ? [path.slice(key.length + 1)] : []));

/** Every value that `value` holds at one of `paths`. */
export function readPaths(value: unknown, paths: readonly string[]): unknown[] {
  if (!paths.length) return [];
  if (Array.isArray(value)) return value.flatMap((item) => readPaths(item, paths));
  if (!isPlainObject(value)) return [];
  return Object.entries(value).flatMap(([key, child]) =>
    paths.includes(key) ? [child] : readPaths(child, listSubpaths(paths, key)),
  );
}

export function omitPaths(object: JsonObject, paths: readonly string[]): JsonObject {
  if (!paths.length) return object;
  const omitBelow = (value: Json, subpaths: string[]): Json => {
    if (Array.isArray(value)) return value.map((item) => omitBelow(item, subpaths));
    return isPlainObject(value) ? omitPaths(value, subpaths) : value;
  };
  const entries = Object.entries(object).filter(([key]) => !paths.includes(key));
  return Object.fromEntries(entries.map(([key, child]) => [key, omitBelow(child, listSubpaths(paths, key))]));
}

/** The `paths` at which the arguments hold a value, before or after `resolve`. */
export const listPresentPaths = (paths: readonly string[], call: { args: JsonObject; input?: JsonObject }) =>
  paths.filter((path) => readPaths([call.args, call.input], [path]).length > 0);

/** Whether `value` has the key that `path` names. An empty parent counts, because it cannot hold a misspelled key. */
export function isPathInValue(value: unknown, path: string): boolean {
  if (value === undefined || value === null) return true;
  if (Array.isArray(value)) return !value.length || value.some((item) => isPathInValue(item, path));
  if (!isPlainObject(value)) return false;
  return Object.entries(value).some(
    ([key, child]) => key === path || listSubpaths([path], key).some((subpath) => isPathInValue(child, subpath)),
  );
}

/** `schema`, and every schema that it refers to, combines or gives to its array items. */
function expandSchema(root: JsonObject, schema: unknown, visited = new Set<unknown>()): Record<string, unknown>[] {
  if (!isPlainObject(schema) || visited.has(schema)) return [];
  visited.add(schema);
  const { $ref, anyOf, oneOf, allOf, items, prefixItems } = schema;
  const pointer = typeof $ref === "string" ? $ref.split("/").slice(1) : undefined;
  const target = pointer?.reduce<unknown>((parent, key) => (parent as JsonObject | undefined)?.[key], root);
  const children = [target, anyOf, oneOf, allOf, items, prefixItems].flat();
  return children.some(Boolean)
    ? [...(schema.properties ? [schema] : []), ...children.flatMap((child) => expandSchema(root, child, visited))]
    : [schema];
}

/** Whether the JSON Schema `root` has `path`. An object that lists no properties can have any. */
export function isPathInSchema(root: JsonObject, path: string, schema: unknown = root): boolean {
  return expandSchema(root, schema).some(({ properties, type = "object" }) => {
    if (!isPlainObject(properties)) return [type].flat().some((name) => name === "object" || name === "array");
    return Object.entries(properties).some(
      ([key, child]) =>
        key === path || listSubpaths([path], key).some((subpath) => isPathInSchema(root, subpath, child)),
    );
  });
}
