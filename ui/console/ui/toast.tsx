import { type ReactNode, useEffect, useState } from "react";
import { errorText } from "../server/connection.js";

interface Toast {
  text: string;
  failed: boolean;
}

const SHOWN_MS = 5000;
let show: (toast: Toast) => void = () => {};

/** Says that an action worked. */
export const toast = (text: string): void => show({ text, failed: false });
/** Says that an action failed, until dismissed. */
export const toastError = (error: unknown): void => show({ text: errorText(error), failed: true });

export function Toasts(): ReactNode {
  const [shown, setShown] = useState<Toast>();
  useEffect(() => {
    show = setShown;
    if (!shown || shown.failed) return;
    const timer = setTimeout(() => setShown(undefined), SHOWN_MS);
    return () => clearTimeout(timer);
  }, [shown]);
  return (
    <div className="toasts" aria-live="polite">
      {shown && (
        <div className={`toast tone-${shown.failed ? "bad" : "good"}`}>
          <span>{shown.text}</span>
          <button type="button" className="button quiet small" onClick={() => setShown(undefined)}>
            Dismiss
          </button>
        </div>
      )}
    </div>
  );
}
