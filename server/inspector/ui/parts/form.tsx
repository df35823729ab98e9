import { type ComponentProps, type ReactNode, useEffect, useId, useLayoutEffect, useRef, useState } from "react";
import type { ApiError } from "../api.js";
import { GuardedButton, restartGuards } from "./guard.js";
import { endFormInput, suspendKeyboardIfEditing, wasLastPressEnterOrSpace } from "./keys.js";
import { ErrorAlert } from "./layout.js";
import { Text } from "./text.js";

type LabelledFieldProps = { label: string; hint?: ReactNode; error?: string };
type ControlProps = { id: string; "aria-describedby"?: string; "aria-invalid": boolean };

function Field({
  label,
  hint,
  error,
  control,
}: LabelledFieldProps & { control: (controlProps: ControlProps) => ReactNode }) {
  const id = useId();
  const description = error ?? hint;
  return (
    <div className="field">
      <label htmlFor={id}>
        <Text>{label}</Text>
      </label>
      {control({ id, "aria-describedby": description ? `${id}-hint` : undefined, "aria-invalid": Boolean(error) })}
      {description && (
        <small id={`${id}-hint`} className={error ? "wrong" : undefined}>
          {description}
        </small>
      )}
    </div>
  );
}

export const Input = ({ label, hint, error, ...props }: LabelledFieldProps & ComponentProps<"input">) => (
  <Field
    {...{ label, hint, error }}
    control={(controlProps) => <input autoComplete="off" {...controlProps} {...props} />}
  />
);

export const TextArea = ({ label, hint, error, ...props }: LabelledFieldProps & ComponentProps<"textarea">) => (
  <Field {...{ label, hint, error }} control={(controlProps) => <textarea rows={2} {...controlProps} {...props} />} />
);

export const Select = ({ label, hint, error, ...props }: LabelledFieldProps & ComponentProps<"select">) => (
  <Field {...{ label, hint, error }} control={(controlProps) => <select {...controlProps} {...props} />} />
);

export interface MutationState {
  isPending: boolean;
  error: Pick<ApiError, "message" | "remedy"> | null;
}

export function Form(props: {
  /** The submit button's label. */
  submit: string;
  danger?: boolean;
  disabled?: boolean;
  mutation: MutationState;
  /** Receives the non-empty fields, by name. */
  onSubmit: (formValues: Record<string, string | undefined>) => void;
  onCancel?: () => void;
  children?: ReactNode;
}) {
  const { mutation, onCancel } = props;
  const disabled = props.disabled || mutation.isPending;
  const form = useRef<HTMLFormElement>(null);
  const submitButton = useRef<HTMLButtonElement>(null);
  // Enter waits for the guard only where it can be a repeat of the key that opened or submitted the form.
  const isEnterUnguarded = useRef(!wasLastPressEnterOrSpace());
  useLayoutEffect(() => {
    const element = form.current as HTMLFormElement;
    restartGuards();
    return () => {
      restartGuards();
      suspendKeyboardIfEditing(element);
    };
  }, []);
  // The submit button is disabled during a submission, so it cannot keep the focus.
  useEffect(() => {
    const element = form.current as HTMLFormElement;
    if (!mutation.error || ![document.body, submitButton.current].includes(document.activeElement as HTMLElement))
      return;
    const control = element.querySelector("[aria-invalid=true]") ?? element.querySelector("input, textarea, select");
    (control as HTMLElement | null)?.focus();
  }, [mutation.error]);
  return (
    <form
      ref={form}
      className="stack"
      onInput={() => (isEnterUnguarded.current = true)}
      onSubmit={(event) => {
        event.preventDefault();
        if (disabled) return;
        isEnterUnguarded.current = false;
        restartGuards();
        endFormInput();
        const formValues = [...new FormData(event.currentTarget)].filter(([, value]) => value !== "");
        props.onSubmit(Object.fromEntries(formValues) as Record<string, string>);
      }}
      onKeyDown={(event) => {
        if (event.nativeEvent.isComposing) return;
        if (event.key === "Escape") onCancel?.();
        const hasModifier = event.ctrlKey || event.metaKey;
        if (event.key !== "Enter" || !(hasModifier || event.target instanceof HTMLInputElement)) return;
        event.preventDefault();
        if (event.repeat) return;
        if (isEnterUnguarded.current) event.currentTarget.requestSubmit();
        else submitButton.current?.click();
      }}
    >
      {props.children}
      <ErrorAlert error={mutation.error} />
      <div className="buttons">
        <GuardedButton
          ref={submitButton}
          type="submit"
          className={props.danger ? "danger" : "primary"}
          disabled={disabled}
          onPress={() => form.current?.requestSubmit()}
        >
          {props.submit}
        </GuardedButton>
        {onCancel && (
          <GuardedButton className="quiet" onPress={onCancel}>
            Back
          </GuardedButton>
        )}
      </div>
    </form>
  );
}

/** A button that is replaced by a form, and regains the focus when the form closes. */
export function FormToggle({ label, children }: { label: string; children: (close: () => void) => ReactNode }) {
  const [state, setState] = useState<"new" | "open" | "closed">("new");
  if (state === "open") return <div className="unfolded">{children(() => setState("closed"))}</div>;
  return (
    <GuardedButton autoFocus={state === "closed"} onPress={() => setState("open")}>
      {label}
    </GuardedButton>
  );
}
