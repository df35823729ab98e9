import { useMemo, useState } from "react";
import type { ActionView } from "../../../common/schemas/inspector.js";
import type { RequestView } from "../../../common/schemas/requests.js";
import { useApiMutation } from "../api.js";
import { formatCount } from "../format.js";
import { Changes, diffValues } from "../parts/changes.js";
import { Form, FormToggle, Input, Select, TextArea } from "../parts/form.js";
import { Card } from "../parts/layout.js";
import { escapeDeceptiveText } from "../parts/reveal.js";
import { useDraft } from "./draft.js";
import {
  addCurrencyUnit,
  assignIssues,
  type EditField,
  formatAmountChange,
  formatEditText,
  getFieldLabel,
  parseEditText,
} from "./field-rules.js";
import { type Field, listFormFields, setValueAtPath } from "./fields.js";
import { getRequestRoute } from "./live.js";

const NOTE_LABEL = "Note for the audit log";
const CHECK_FIELDS_ERROR = { message: "Nothing was saved.", remedy: "Correct the marked fields." };

const FORMAT_HINTS: Partial<Record<Field["kind"], string>> = { lines: "One per line", json: "As JSON" };

function Control(props: {
  field: EditField;
  inputText: string;
  error?: string;
  isFirst: boolean;
  set: (inputText: string) => void;
}) {
  const { field, inputText, error } = props;
  // A text area this large would slow every other field, so it opens on demand.
  const [isLarge] = useState(inputText.length > 50_000);
  const controlProps = {
    error,
    label: getFieldLabel(field),
    value: inputText,
    autoFocus: props.isFirst || isLarge,
    hint: [field.hint, FORMAT_HINTS[field.kind]].filter(Boolean).join(". "),
    onChange: (event: { target: { value: string } }) => props.set(event.target.value),
  };
  if (field.kind === "number") return <Input inputMode="decimal" {...controlProps} />;
  if (field.kind === "line") return <Input {...controlProps} />;
  if (field.kind !== "choice") {
    const textArea = <TextArea rows={1} className={field.kind === "json" ? "mono" : ""} {...controlProps} />;
    if (!isLarge) return textArea;
    return (
      <FormToggle
        label={`Edit ${escapeDeceptiveText(controlProps.label)}, ${formatCount(inputText.length, "character")}`}
      >
        {() => textArea}
      </FormToggle>
    );
  }
  const choices = new Set(
    [...(field.choices ?? []), field.value].filter((choice) => choice !== undefined && choice !== null),
  );
  return (
    <Select {...controlProps}>
      <option value="">Not set</option>
      {[...choices].map((choice, index) => (
        <option key={index} value={JSON.stringify(choice, null, 2)}>
          {escapeDeceptiveText(typeof choice === "string" ? choice : JSON.stringify(choice))}
        </option>
      ))}
    </Select>
  );
}

export function Edit(props: {
  request: RequestView;
  action: ActionView;
  onSaved: (request: RequestView) => void;
  onCancel: () => void;
}) {
  // The version that the edit began from. If it is stale, the service rejects the edit.
  const [request] = useState(props.request);
  const { id, version, args, input, editable } = request;
  // Edits start from the input before `resolve`, which could otherwise add a fee twice.
  const initialArgs = useMemo(() => ({ ...args, ...input }), [args, input]);
  const allFields = useMemo(
    () => listFormFields(props.action.schema, initialArgs).map((field) => addCurrencyUnit(field, request)),
    [props.action, initialArgs, request],
  );
  const fields = allFields.filter(({ path: [name = ""] }) => editable?.includes(name) ?? true);
  const draft = useDraft();
  const bindField = (field: EditField) =>
    draft.bind(getFieldLabel(field), { argument: field.path[0], initialText: formatEditText(field) });
  const save = useApiMutation<RequestView>(getRequestRoute(id, "/versions"), (saved) => {
    draft.clear(({ argument, label }) => argument !== undefined || label === NOTE_LABEL);
    props.onSaved(saved);
  });
  const issues = save.error?.code === "invalid_arguments" ? assignIssues(save.error.message, fields) : undefined;

  const errors = new Map<EditField, string>();
  const edited = fields.reduce((values: unknown, field) => {
    const text = bindField(field).value;
    const parsed = text === formatEditText(field) ? undefined : parseEditText(field, text);
    if (parsed && "error" in parsed) errors.set(field, parsed.error);
    return parsed && "value" in parsed ? setValueAtPath(values, field.path, parsed.value) : values;
  }, initialArgs);
  const changes = diffValues(initialArgs, edited).map((change) => formatAmountChange(change, fields));
  const readOnlyNames = Object.keys(initialArgs).filter((name) => !fields.some(({ path }) => path[0] === name));

  return (
    <Card title="Edit" aside={<small>You will see the new version before you approve it</small>} className="effect">
      <Form
        submit="Save and preview"
        mutation={issues?.isComplete ? { ...save, error: CHECK_FIELDS_ERROR } : save}
        disabled={!changes.length || errors.size > 0}
        onSubmit={({ note }) => save.mutate({ version, args: edited, note })}
        onCancel={props.onCancel}
      >
        {fields.map((field, index) => (
          <Control
            key={field.path.join("\0")}
            {...{
              field,
              isFirst: index === 0,
              inputText: bindField(field).value,
              error: errors.get(field) ?? issues?.errors.get(field),
            }}
            set={(value) => {
              if (save.error) save.reset();
              bindField(field).onChange({ target: { value } });
            }}
          />
        ))}
        {readOnlyNames.length > 0 && (
          <small>These cannot be edited: {escapeDeceptiveText(readOnlyNames.join(", "))}.</small>
        )}
        {changes.length > 0 && (
          <section className="inset" aria-label="Your changes">
            <h3>Your changes</h3>
            <Changes changes={changes} />
          </section>
        )}
        <Input label={NOTE_LABEL} name="note" placeholder="Optional" {...draft.bind(NOTE_LABEL)} />
      </Form>
    </Card>
  );
}
