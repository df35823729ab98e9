import { useState } from "react";
import { Text } from "../parts/text.js";

/** A group of checkboxes. Its form field `name` holds the selected options as JSON. */
export function Picker(props: { label: string; name: string; options: string[]; initial?: string[]; hint?: string }) {
  const { label, name, options, initial = [], hint } = props;
  const [selected, setSelected] = useState(initial);
  return (
    <fieldset className="options">
      <legend>{label}</legend>
      <input type="hidden" name={name} value={JSON.stringify(selected)} />
      {[...new Set([...options, ...initial])].map((option) => (
        <label key={option}>
          <input
            type="checkbox"
            checked={selected.includes(option)}
            onChange={({ target }) =>
              setSelected(target.checked ? [...selected, option] : selected.filter((other) => other !== option))
            }
          />
          <Text>{option}</Text>
        </label>
      ))}
      {hint && <small>{hint}</small>}
    </fieldset>
  );
}

export const parseSelection = (formValue = "[]"): string[] => JSON.parse(formValue);
