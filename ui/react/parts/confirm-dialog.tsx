import { type FormEvent, type ReactNode, useEffect, useId, useRef, useState } from "react";
import { isUnanswered, writeErrorText } from "../data/errors.js";
import { InlineError } from "./states.js";

interface Props {
  title: string;
  confirmLabel: string;
  /** Default: `Cancel`. */
  dismissLabel?: string;
  danger?: boolean;
  /** The dialog closes once this resolves, and shows the error if it throws. */
  onConfirm: () => Promise<unknown>;
  onClose: () => void;
  children: ReactNode;
}

/** A modal question, open for as long as it is rendered. */
export function ConfirmDialog(props: Props): ReactNode {
  const { title, confirmLabel, dismissLabel = "Cancel", danger, onConfirm, onClose, children } = props;
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const [busy, setBusy] = useState(false);
  const [error, setError] = useState<unknown>();
  useEffect(() => {
    if (!dialog.current?.open) dialog.current?.showModal();
  }, []);

  async function confirm(event: FormEvent): Promise<void> {
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    try {
      await onConfirm();
      dialog.current?.close();
    } catch (cause) {
      setError(isUnanswered(cause) ? writeErrorText(cause, "This") : cause);
      setBusy(false);
    }
  }

  return (
    <dialog ref={dialog} aria-labelledby={titleId} onClose={onClose}>
      <form className="tocsin-stack" onSubmit={confirm}>
        <h2 id={titleId}>{title}</h2>
        {children}
        <InlineError error={error} />
        <div className="tocsin-row tocsin-end">
          <button type="button" className="tocsin-button" onClick={() => dialog.current?.close()}>
            {dismissLabel}
          </button>
          <button
            type="submit"
            className={danger ? "tocsin-button tocsin-danger" : "tocsin-button tocsin-primary"}
            aria-disabled={busy}
          >
            {confirmLabel}
          </button>
        </div>
      </form>
    </dialog>
  );
}
