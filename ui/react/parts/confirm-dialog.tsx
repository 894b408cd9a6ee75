import { type FormEvent, type ReactNode, type SyntheticEvent, useEffect, useId, useRef, useState } from "react";
import { useConnection } from "../data/connection.js";
import { errorText, isUnanswered, writeErrorText } from "../data/errors.js";
import { InlineError } from "./states.js";
import { useToast } from "./toast.js";

/** An action has no time limit, so after this long its dialog lets the user go. */
const SLOW_MS = 10_000;

interface Props {
  title: string;
  confirmLabel: string;
  /** Default: `Cancel`. */
  dismissLabel?: string;
  /** Names the action, such as `Deleting report`, for a failure that comes when the dialog has gone. */
  action?: string;
  danger?: boolean;
  /** False holds the action back, as until its count is known. Default: true. */
  isReady?: boolean;
  /** The dialog closes once this resolves, and shows the error if it throws. */
  onConfirm: () => Promise<unknown>;
  onClose: () => void;
  children: ReactNode;
}

/** A modal question, open for as long as it is rendered. It cannot be dismissed as if its action could be stopped. */
export function ConfirmDialog(props: Props): ReactNode {
  const {
    title,
    confirmLabel,
    dismissLabel = "Cancel",
    action,
    danger,
    isReady = true,
    onConfirm,
    onClose,
    children,
  } = props;
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  const { demands } = useConnection();
  const { toastError } = useToast();
  const [stage, setStage] = useState<"asking" | "busy" | "slow">("asking");
  const [error, setError] = useState<unknown>();
  const isLocked = stage === "busy";

  // A modal dialog makes the rest of the page inert, so it stands aside while the host asks for a confirmation.
  const isAside = useRef(false);
  useEffect(() => {
    const show = () => {
      isAside.current = false;
      if (!dialog.current?.open) dialog.current?.showModal();
    };
    const standAside = () => {
      isAside.current = true;
      dialog.current?.close();
    };
    show();
    demands.addEventListener("ask", standAside);
    demands.addEventListener("answer", show);
    return () => {
      demands.removeEventListener("ask", standAside);
      demands.removeEventListener("answer", show);
    };
  }, [demands]);

  async function confirm(event: FormEvent): Promise<void> {
    event.preventDefault();
    if (stage !== "asking" || !isReady) return;
    setStage("busy");
    setError(undefined);
    const timer = setTimeout(() => setStage("slow"), SLOW_MS);
    try {
      await onConfirm();
      dialog.current?.close();
    } catch (cause) {
      // The dialog also goes when its row does, or with the browser's Back.
      if (!dialog.current) return toastError(writeErrorText(cause, action ?? confirmLabel));
      setError(isUnanswered(cause) ? writeErrorText(cause, "This") : errorText(cause));
      setStage("asking");
    } finally {
      clearTimeout(timer);
    }
  }

  const holdOpen = (event: SyntheticEvent) => isLocked && event.preventDefault();
  return (
    <dialog
      ref={dialog}
      aria-labelledby={titleId}
      onCancel={holdOpen}
      // A browser lets only the first Escape be refused by way of `cancel`.
      onKeyDown={(event) => event.key === "Escape" && holdOpen(event)}
      onClose={({ currentTarget }) => !isAside.current && !currentTarget.open && onClose()}
    >
      <form className="tocsin-stack" onSubmit={confirm}>
        <h2 id={titleId}>{title}</h2>
        {children}
        <InlineError error={error} />
        {stage !== "asking" && (
          <p className="tocsin-muted tocsin-loading" role="status">
            {isLocked ? "Under way…" : "There is no answer yet. If you close this, it goes on and reports its outcome."}
          </p>
        )}
        <div className="tocsin-row tocsin-end">
          <button
            type="button"
            className="tocsin-button"
            aria-disabled={isLocked}
            onClick={() => !isLocked && dialog.current?.close()}
          >
            {stage === "slow" ? "Close" : dismissLabel}
          </button>
          <button
            type="submit"
            className={danger ? "tocsin-button tocsin-danger" : "tocsin-button tocsin-primary"}
            aria-disabled={stage !== "asking" || !isReady}
          >
            {confirmLabel}
          </button>
        </div>
      </form>
    </dialog>
  );
}
