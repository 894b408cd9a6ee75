import { type InputHTMLAttributes, type ReactNode, useId } from "react";
import { Field } from "../ui/index.js";
import { type Choice, LABELS } from "./choices.js";
import type { FieldErrors } from "./field-errors.js";
import type { FieldName, JobForm } from "./job-form.js";

/** What a control needs in order to show and change its field. */
export interface Draft {
  form: JobForm;
  errors: FieldErrors;
  change: (fields: Partial<JobForm>) => void;
}

type TextName = { [Name in FieldName]: string extends JobForm[Name] ? Name : never }[FieldName];

interface TextProps extends InputHTMLAttributes<HTMLElement> {
  draft: Draft;
  name: TextName;
  hint?: ReactNode;
  /** Makes it a text area. */
  rows?: number;
}

export function TextField({ draft, name, hint, ...attributes }: TextProps): ReactNode {
  const Control = attributes.rows ? "textarea" : "input";
  return (
    <Field label={LABELS[name]} hint={hint} error={draft.errors[name]}>
      <Control
        autoComplete="off"
        autoCapitalize="none"
        spellCheck={false}
        {...attributes}
        value={draft.form[name]}
        onChange={(event) => draft.change({ [name]: event.target.value })}
      />
    </Field>
  );
}

interface ChoiceProps<Name extends FieldName, Value> {
  draft: Draft;
  name: Name;
  choices: Choice<Value>[];
}

export function SelectField({
  draft,
  name,
  choices,
}: ChoiceProps<"dayRule" | "catchUp" | "overlap" | "mode", number>): ReactNode {
  const value = draft.form[name];
  return (
    <Field
      label={LABELS[name]}
      hint={choices.find((choice) => choice.value === value)?.hint}
      error={draft.errors[name]}
    >
      <select value={value} onChange={(event) => draft.change({ [name]: Number(event.target.value) })}>
        {choices.map((choice) => (
          <option key={choice.value} value={choice.value}>
            {choice.label}
          </option>
        ))}
      </select>
    </Field>
  );
}

/** Radio buttons for the kind, and checkboxes for days. */
export function ChipsField({
  draft,
  name,
  choices,
}: ChoiceProps<"kind" | "daysOfWeek" | "daysOfMonth", string | number>): ReactNode {
  const errorId = useId();
  const error = draft.errors[name];
  const current = draft.form[name];
  const chosen: (string | number)[] = [current].flat();
  const toggled = (value: string | number) =>
    chosen.includes(value) ? chosen.filter((other) => other !== value) : [...chosen, value];
  return (
    <fieldset className={`chips chips-${choices.length}`}>
      <legend>{LABELS[name]}</legend>
      <div>
        {choices.map(({ value, label }) => (
          <label key={value}>
            <input
              type={name === "kind" ? "radio" : "checkbox"}
              name={name}
              aria-invalid={!!error}
              aria-describedby={error && errorId}
              checked={chosen.includes(value)}
              onChange={() => draft.change({ [name]: name === "kind" ? value : toggled(value) })}
            />
            {label}
          </label>
        ))}
      </div>
      {error && (
        <p id={errorId} className="field-error" role="alert">
          {error}
        </p>
      )}
    </fieldset>
  );
}
