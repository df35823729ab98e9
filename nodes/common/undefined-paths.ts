export type JsonPath = (string | number)[];

const hasToJson = (value: object) => "toJSON" in value && typeof value.toJSON === "function";

/** The paths of the properties that are `undefined`, which JSON drops. `value` must have no cycle. */
export function listUndefinedPaths(value: unknown, path: JsonPath = [], paths: JsonPath[] = []): JsonPath[] {
  // An object with `toJSON`, such as a message, is sent in another shape.
  if (typeof value !== "object" || value === null || hasToJson(value)) return paths;
  for (const [key, child] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
    if (child === undefined) paths.push([...path, key]);
    else if (typeof child === "object") listUndefinedPaths(child, [...path, key], paths);
  }
  return paths;
}

const getOwnObject = (parent: object | undefined, key: string | number): object | undefined => {
  const child: unknown = parent && Object.getOwnPropertyDescriptor(parent, key)?.value;
  return typeof child === "object" && child !== null ? child : undefined;
};

/** Restores, in place, the `undefined` properties that JSON dropped from `value`. Ignores any other path. */
export function restoreUndefined<T>(value: T, paths: readonly JsonPath[] = []): T {
  for (const path of paths) {
    const parent = ["value", ...path.slice(0, -1)].reduce(getOwnObject, { value });
    const key = String(path.at(-1));
    if (parent && !Array.isArray(parent) && !(key in parent)) Object.assign(parent, { [key]: undefined });
  }
  return value;
}
