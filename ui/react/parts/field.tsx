import { cloneElement, type HTMLAttributes, type ReactElement, type ReactNode, useId } from "react";

interface Props {
  label: string;
  hint?: ReactNode;
  error?: string;
  /** One input, select or textarea. */
  children: ReactElement<HTMLAttributes<HTMLElement>>;
}

export function Field({ label, hint, error, children }: Props): ReactNode {
  const id = useId();
  const note = error || hint;
  return (
    <div className="tocsin-field">
      <label htmlFor={id}>{label}</label>
      {cloneElement(children, { id, "aria-invalid": !!error, "aria-describedby": note ? `${id}-note` : undefined })}
      {note && (
        <p
          id={`${id}-note`}
          className={error ? "tocsin-field-error" : "tocsin-field-hint"}
          role={error ? "alert" : undefined}
        >
          {note}
        </p>
      )}
    </div>
  );
}
