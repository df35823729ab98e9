// A form for one JSON value, such as the answer to a question.
import { type ReactNode, useMemo, useState } from "react";
import { capitalizeText, getOwnProperty, humanizeName, isRecord, toNonEmptyString } from "../format.js";
import { type Field, formatFieldValue, listFormFields, parseFieldInput, setValueAtPath } from "../request/fields.js";
import { Form, Input, type MutationState, Select, TextArea } from "./form.js";
import { escapeDeceptiveText } from "./reveal.js";

interface Props {
  /** A JSON Schema. Without one, the user enters text or JSON. */
  schema?: unknown;
  /** The submit button's label. */
  submit: string;
  mutation: MutationState;
  /** `formValues` holds the named fields among `children`. */
  onSubmit: (value: unknown, formValues: Record<string, string | undefined>) => void;
  onCancel?: () => void;
  children?: ReactNode;
}

const ROOT_KEY = "answer";
const FORMAT_HINTS: Partial<Record<Field["kind"], string>> = { lines: "One per line", json: "As JSON" };

function isRequired(schema: unknown, name: string) {
  const required = getOwnProperty(schema, "required");
  return Array.isArray(required) && required.includes(name);
}

const getPropertySchema = (schema: unknown, name: string) => getOwnProperty(getOwnProperty(schema, "properties"), name);

/** The schema's defaults and constants. A required object is present, so that its properties become fields. */
function createInitialValue(schema: unknown, isPresent: boolean): unknown {
  const properties = getOwnProperty(schema, "properties");
  const preset = getOwnProperty(schema, "default") ?? (isPresent ? getOwnProperty(schema, "const") : undefined);
  if (preset !== undefined || !isPresent || !isRecord(properties)) return preset;
  const entries = Object.entries(properties).map(([name, property]) => [
    name,
    createInitialValue(property, isRequired(schema, name)),
  ]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

function describeField(rootSchema: unknown, { path, empty }: Field) {
  const name = path.at(-1) as string;
  const parent = path.slice(0, -1).reduce(getPropertySchema, rootSchema);
  const title = toNonEmptyString(getOwnProperty(getPropertySchema(parent, name), "title"));
  return {
    label: title ?? capitalizeText((path.length > 1 ? path.slice(1) : path).map(humanizeName).join(" › ")),
    isMandatory: isRequired(parent, name) && empty !== null && !Array.isArray(empty),
  };
}

const formatChoice = (choice: unknown) =>
  typeof choice === "boolean" ? (choice ? "Yes" : "No") : typeof choice === "string" ? choice : JSON.stringify(choice);

function FieldControl(props: { field: Field; label: string; value: string; error?: string; set(text: string): void }) {
  const { field, set, ...shared } = props;
  const controlProps = {
    ...shared,
    hint: [field.hint, FORMAT_HINTS[field.kind]].filter(Boolean).join(". "),
    onChange: (event: { target: { value: string } }) => set(event.target.value),
  };
  if (field.kind === "number") return <Input inputMode="decimal" {...controlProps} />;
  if (field.kind === "line") return <Input {...controlProps} />;
  if (field.kind !== "choice") return <TextArea rows={1} {...controlProps} />;
  return (
    <Select {...controlProps}>
      <option value="">Not set</option>
      {field.choices?.map((choice, index) => (
        <option key={index} value={JSON.stringify(choice, null, 2)}>
          {escapeDeceptiveText(formatChoice(choice))}
        </option>
      ))}
    </Select>
  );
}

function TypedForm({ schema, onSubmit, children, ...formProps }: Props) {
  // The wrapper makes a value of any type a field.
  const { rootSchema, initialValue, fields } = useMemo(() => {
    const rootSchema = { properties: { [ROOT_KEY]: schema }, required: [ROOT_KEY] };
    const initialValue = createInitialValue(rootSchema, true) as Record<string, unknown>;
    return { rootSchema, initialValue, fields: listFormFields(rootSchema, initialValue) };
  }, [schema]);
  const [inputTexts, setInputTexts] = useState<Record<number, string>>({});
  const [wasSubmitted, setSubmitted] = useState(false);

  let values: unknown = initialValue;
  const controls = fields.map((field, index) => {
    const { label, isMandatory } = describeField(rootSchema, field);
    const text = inputTexts[index] ?? formatFieldValue(field);
    const isEmpty = !text.trim();
    const parsed = isEmpty ? { value: field.empty } : parseFieldInput(field, text);
    if ("value" in parsed) values = setValueAtPath(values, field.path, parsed.value);
    const error = "error" in parsed ? parsed.error : isEmpty && isMandatory ? "This field is required." : undefined;
    return { field, label: isMandatory ? label : `${label} (optional)`, value: text, error };
  });
  return (
    <Form
      {...formProps}
      onSubmit={(formValues) => {
        setSubmitted(true);
        if (controls.every(({ error }) => !error)) onSubmit(getOwnProperty(values, ROOT_KEY), formValues);
      }}
    >
      {controls.map((control, index) => (
        <FieldControl
          key={index}
          {...control}
          error={wasSubmitted ? control.error : undefined}
          set={(text) => setInputTexts({ ...inputTexts, [index]: text })}
        />
      ))}
      {children}
    </Form>
  );
}

/** Returns undefined if `text` is not JSON, or is a number that would lose digits, such as a long id. */
function parseJsonAnswer(text: string): { value: unknown } | undefined {
  try {
    const value = JSON.parse(text);
    return typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER ? undefined : { value };
  } catch {
    return undefined;
  }
}

function UntypedForm({ schema: _schema, onSubmit, children, ...formProps }: Props) {
  const [text, setText] = useState("");
  const [format, setFormat] = useState("json");
  const parsed = parseJsonAnswer(text);
  const isJson = parsed !== undefined && format === "json";
  return (
    <Form {...formProps} onSubmit={(formValues) => onSubmit(isJson ? parsed.value : text, formValues)}>
      <TextArea label="Answer" required value={text} onChange={({ target }) => setText(target.value)} />
      <Select
        label="Send it as"
        hint="Valid JSON, such as false, 42 or an object, can be sent as that value."
        disabled={!parsed}
        value={isJson ? "json" : "text"}
        onChange={({ target }) => setFormat(target.value)}
      >
        <option value="text">Text</option>
        <option value="json">JSON</option>
      </Select>
      {children}
    </Form>
  );
}

export function SchemaForm(props: Props) {
  const hasConstraints = isRecord(props.schema) && Object.keys(props.schema).some((key) => key !== "$schema");
  return hasConstraints ? <TypedForm {...props} /> : <UntypedForm {...props} />;
}
