import { type InputHTMLAttributes, type ReactNode, useId } from "react";
import type { JobField } from "../../../core/job/fields.js";
import { Field } from "../parts/index.js";
import { type Choice, choicesOf, LABELS } from "./choices.js";
import type { FieldErrors } from "./field-errors.js";
import type { FieldName, JobForm } from "./job-form.js";

export const DATE_TIME = "YYYY-MM-DD HH:MM";

/** What a control needs in order to show and change its field. */
export interface Draft {
  form: JobForm;
  errors: FieldErrors;
  /** A parameter that is yet to be typed is no mistake, until the job is submitted or if it is stored. */
  showsMissing: boolean;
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

/** `fallback` is the choice that is shown while the field is unset. */
export function SelectField({
  draft,
  name,
  choices,
  fallback = "",
}: ChoiceProps<"dayRule" | "dialect" | "roll" | TextName, string | number> & { fallback?: string }): ReactNode {
  const value = draft.form[name] === "" ? fallback : draft.form[name];
  return (
    <Field
      label={LABELS[name]}
      hint={choices.find((choice) => choice.value === value)?.hint}
      error={draft.errors[name]}
    >
      <select value={value} onChange={(event) => draft.change({ [name]: choices[event.target.selectedIndex]?.value })}>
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
}: ChoiceProps<"kind" | "daysOfWeek" | "daysOfMonth" | "closedDaysOfWeek", string | number>): ReactNode {
  const errorId = useId();
  const error = draft.errors[name];
  const current = draft.form[name];
  const chosen: (string | number)[] = [current].flat();
  const toggled = (value: string | number) =>
    chosen.includes(value) ? chosen.filter((other) => other !== value) : [...chosen, value];
  return (
    <fieldset className={name === "kind" ? "tocsin-chips tocsin-chips-words" : "tocsin-chips"}>
      <legend>{LABELS[name]}</legend>
      <div>
        {choices.map(({ value, label }) => (
          <label key={value}>
            <input
              type={name === "kind" ? "radio" : "checkbox"}
              name={name}
              aria-label={name === "closedDaysOfWeek" ? `Closed on ${label}` : undefined}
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
        <p id={errorId} className="tocsin-field-error" role="alert">
          {error}
        </p>
      )}
    </fieldset>
  );
}

/** The control for a field of the job's table. */
export function JobControl({ draft, field }: { draft: Draft; field: JobField }): ReactNode {
  if (field.kind === "switch") {
    return (
      <label className="tocsin-row">
        <input
          type="checkbox"
          checked={!!draft.form[field.name]}
          onChange={(event) => draft.change({ [field.name]: event.target.checked })}
        />
        {field.form.label}
      </label>
    );
  }
  const name = field.name as TextName;
  const { hint, placeholder = String(field.default || "None") } = field.form;
  switch (field.kind) {
    case "choice":
      return (
        <SelectField draft={draft} name={name} choices={choicesOf(field)} fallback={String(field.default ?? "")} />
      );
    case "json":
      return <TextField draft={draft} name={name} hint={hint} rows={5} className="tocsin-mono" />;
    case "instant":
      return <TextField draft={draft} name={name} hint={hint} placeholder={DATE_TIME} />;
    case "count":
      return <TextField draft={draft} name={name} hint={hint} placeholder={placeholder} inputMode="numeric" />;
    default:
      return <TextField draft={draft} name={name} hint={hint} placeholder={placeholder} />;
  }
}
