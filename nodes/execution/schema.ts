// Validation with a user's schema, which is a zod schema or a JSON Schema.
import { type JsonSchema7Type, toJsonSchema, Validator } from "@langchain/core/utils/json_schema";
import { type InteropZodType, interopSafeParseAsync, isInteropZodSchema } from "@langchain/core/utils/types";
import { z } from "zod";
import { InvalidArguments } from "../common/errors.js";
import { cloneJson, isPlainObject, type Json, type JsonObject } from "../common/json.js";
import { describeIssues } from "../common/options.js";

export type Schema = InteropZodType | JsonSchema7Type;

export const schemaOption = z.custom<Schema>(
  (value) => isInteropZodSchema(value) || isPlainObject(value),
  "expected a zod or JSON schema",
);

export const toInputJsonSchema = (schema: Schema) =>
  (schema instanceof z.ZodType
    ? z.toJSONSchema(schema, { io: "input", unrepresentable: "any" })
    : toJsonSchema(schema)) as JsonObject;

/** Returns `input` with a zod schema's defaults and transforms applied. Throws `InvalidArguments` if it is invalid. */
export async function parseWithSchema(schema: Schema, input: Json): Promise<unknown> {
  if (isInteropZodSchema(schema)) {
    const parsed = await interopSafeParseAsync(schema, input);
    if (parsed.success) return parsed.data;
    throw new InvalidArguments(describeIssues(parsed.error.issues));
  }
  // With no draft argument, the validator uses the schema's own `$schema`.
  const { valid, errors } = new Validator(cloneJson(toInputJsonSchema(schema)), undefined, false).validate(input);
  if (valid) return input;
  const issues = errors.map((error) => ({ path: error.instanceLocation.split("/").slice(1), message: error.error }));
  throw new InvalidArguments(describeIssues(issues));
}
