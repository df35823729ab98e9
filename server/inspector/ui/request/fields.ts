// Derives form fields from a JSON Schema. Only edited fields are parsed, so other values are preserved exactly.
import { getOwnProperty, isRecord, toNonEmptyString } from "../format.js";

export type Kind = "choice" | "number" | "line" | "text" | "lines" | "json";

export interface Field {
  path: string[];
  kind: Kind;
  value: unknown;
  /** The value of an empty input: `""`, `[]`, `null`, or `undefined` to omit the field. */
  empty?: unknown;
  choices?: unknown[];
  hint?: string;
}

const getArrayKeyword = (schema: unknown, keyword: string): unknown[] => {
  const value = getOwnProperty(schema, keyword);
  return Array.isArray(value) ? value : [];
};

/** The one type that a schema allows besides null, if there is just one. */
function unwrapNullable(schema: unknown) {
  const types = getOwnProperty(schema, "type");
  const options = Array.isArray(types)
    ? types.map((type) => ({ ...(schema as object), type }))
    : [...getArrayKeyword(schema, "anyOf"), ...getArrayKeyword(schema, "oneOf")];
  const others = options.filter((option) => getOwnProperty(option, "type") !== "null");
  return { inner: others.length === 1 ? others[0] : schema, nullable: others.length < options.length };
}

const isLine = (value: unknown) => typeof value === "string" && !/[\r\n]/.test(value);

function getFieldKind(schema: unknown, value: unknown): Kind {
  const type = getOwnProperty(schema, "type") ?? (getOwnProperty(schema, "anyOf") ? undefined : typeof value);
  const matchesType = (actual: string) => value === undefined || value === null || typeof value === actual;
  if ((type === "number" || type === "integer") && matchesType("number")) return "number";
  if (type === "string" && matchesType("string"))
    return getOwnProperty(schema, "format") && isLine(value ?? "") ? "line" : "text";
  const list = value ?? [];
  const isLineList = Array.isArray(list) && list.every((item) => isLine(item) && item && item === item.trim());
  return type === "array" && getOwnProperty(getOwnProperty(schema, "items"), "type") === "string" && isLineList
    ? "lines"
    : "json";
}

export function listFormFields(schema: unknown, values: Record<string, unknown>, parentPath: string[] = []): Field[] {
  const properties = getOwnProperty(schema, "properties");
  return Object.keys(isRecord(properties) ? properties : values).flatMap((name): Field[] => {
    const [outer, value, path] = [
      getOwnProperty(properties, name),
      getOwnProperty(values, name),
      [...parentPath, name],
    ];
    const { inner, nullable } = unwrapNullable(outer);
    if (isRecord(value) && isRecord(getOwnProperty(inner, "properties"))) return listFormFields(inner, value, path);
    const type = getOwnProperty(inner, "type") ?? typeof value;
    const choices = type === "boolean" ? [true, false] : getArrayKeyword(inner, "enum");
    const kind = choices.length ? "choice" : getFieldKind(inner, value);
    const blank = { line: "", text: "", lines: [], choice: undefined, number: undefined, json: undefined }[kind];
    // An omitted field with a default would take that default instead of being empty.
    const isRequired =
      getArrayKeyword(schema, "required").includes(name) || getOwnProperty(outer, "default") !== undefined;
    const empty = isRequired ? (nullable ? null : blank) : undefined;
    return [{ path, kind, value, empty, choices, hint: toNonEmptyString(getOwnProperty(outer, "description")) }];
  });
}

export function formatFieldValue({ kind, value }: Field): string {
  if (value === undefined || (value === null && kind !== "json")) return "";
  if (kind === "lines") return (value as string[]).join("\n");
  return kind === "line" || kind === "text" ? String(value) : JSON.stringify(value, null, 2);
}

/** Parses `input` by the field's kind, or returns a validation error. */
export function parseFieldInput(field: Field, input: string): { value: unknown } | { error: string } {
  const { kind } = field;
  // A browser normalizes every line break in a text area to \n.
  if (input.replace(/\r\n?/g, "\n") === formatFieldValue(field).replace(/\r\n?/g, "\n")) return { value: field.value };
  if (kind === "text" ? input === "" : !input.trim()) return { value: field.empty };
  if (kind === "text") return { value: input };
  if (kind === "line") return { value: input.trim() };
  if (kind === "lines") return { value: input.split("\n").flatMap((line) => line.trim() || []) };
  if (kind === "number") {
    const digits = input.normalize("NFKC").trim();
    const value = Number(digits);
    if (!/^[+-]?(\d+\.?\d*|\.\d+)$/.test(digits)) return { error: "Use digits, and a point for decimals: 1250.5" };
    return Math.abs(value) <= Number.MAX_SAFE_INTEGER ? { value } : { error: "That is too large to be exact." };
  }
  try {
    return { value: JSON.parse(input) };
  } catch (error) {
    return { error: `That is not JSON: ${(error as Error).message}` };
  }
}

/** Copies `values` with `value` set at the path. `undefined` deletes the key. */
export function setValueAtPath(values: unknown, [name, ...remainingPath]: string[], value: unknown): unknown {
  if (name === undefined) return value;
  const entries = Object.entries({
    ...(values as object),
    [name]: setValueAtPath(getOwnProperty(values, name), remainingPath, value),
  });
  return Object.fromEntries(entries.filter(([, entryValue]) => entryValue !== undefined));
}
