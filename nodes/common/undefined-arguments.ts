// JSON drops a property whose value is `undefined`. In a filter that widens the condition, and in an update it drops a change.

import { InvalidArguments } from "./errors.js";
import { isPlainObject, type JsonObject } from "./json.js";
import type { JsonPath } from "./undefined-paths.js";

type Schema = Record<string, unknown>;

/** The schema itself and every schema that it refers to or is composed of. */
function expandSchema(schema: unknown, root: Schema, visited = new Set<unknown>()): Schema[] {
  if (!isPlainObject(schema) || visited.has(schema)) return [];
  visited.add(schema);
  const { $ref, anyOf, oneOf, allOf } = schema;
  const pointer = typeof $ref === "string" ? $ref.split("/").slice(1) : undefined;
  const target = pointer?.reduce<unknown>((part, key) => (part as Schema | undefined)?.[key], root);
  return [schema, ...[target, anyOf, oneOf, allOf].flat().flatMap((part) => expandSchema(part, root, visited))];
}

const declaresProperty = ({ properties }: Schema, key: string | number) =>
  isPlainObject(properties) && Object.hasOwn(properties, key);

function getChildSchema(schema: Schema, key: string | number): unknown {
  if (declaresProperty(schema, key)) return (schema.properties as Schema)[key];
  if (typeof key === "string") return schema.additionalProperties;
  const tuple = schema.prefixItems ?? schema.items;
  return (Array.isArray(tuple) && tuple[key]) || schema.items;
}

const listChildSchemas = (root: Schema, schemas: Schema[], key: string | number) =>
  schemas.flatMap((schema) => expandSchema(getChildSchema(schema, key), root));

/** Whether the schema lists the fields of an object. With `minProperties` they are the possible keys of a map. */
const hasNamedFields = (schema: Schema) => isPlainObject(schema.properties) && !schema.minProperties;

/** Whether the property at `path` is a named, optional argument, and not an entry of a map. */
function isOptionalArgument(root: Schema, path: JsonPath): boolean {
  const key = path.at(-1) as string;
  const parents = path
    .slice(0, -1)
    .reduce((schemas, step) => listChildSchemas(root, schemas, step), expandSchema(root, root));
  return parents.some((parent) => hasNamedFields(parent) && (declaresProperty(parent, key) || path.length === 1));
}

/** Throws for the first of `paths` at which dropping an `undefined` value could change the meaning of the call. */
export function refuseUndefinedEntries(jsonSchema: JsonObject, paths: readonly JsonPath[]): void {
  const path = paths.find((candidate) => !isOptionalArgument(jsonSchema, candidate));
  if (!path) return;
  throw new InvalidArguments(
    `args.${path.join(".")} is undefined, and omitting it could widen a condition or drop a change. ` +
      "Pass a value or null, or omit the key",
  );
}

const isScalar = ({ type }: Schema) => type === "string" || type === "number" || type === "integer";

/** Whether `path` leads into a field that `resolve` added beside the schema's fields, or put in place of a scalar. */
export function isInAddedField(root: JsonObject, path: JsonPath): boolean {
  let schemas = expandSchema(root, root);
  for (const key of path) {
    if (schemas.some(isScalar) && !schemas.some(({ type }) => type === "object" || type === "array")) return true;
    if (schemas.some(hasNamedFields) && !schemas.some((schema) => declaresProperty(schema, key))) return true;
    schemas = listChildSchemas(root, schemas, key);
  }
  return false;
}
