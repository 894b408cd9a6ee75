import { createContext, type ReactNode, useContext, useEffect } from "react";
import { errorText } from "../data/errors.js";
import { useScreenState, useSelected } from "../screen-state.js";

const SHOWN_MS = 5000;

export const ScreenIdContext = createContext("");

interface Toaster {
  /** Says that an action worked. */
  toast(text: string): void;
  /** Says that an action failed, until dismissed. An empty text, which is that of a declined action, shows nothing. */
  toastError(error: unknown): void;
}

export function useToast(): Toaster {
  const state = useScreenState();
  const screenId = useContext(ScreenIdContext);
  const show = (text: string, failed: boolean) => {
    if (text) state.update(() => ({ toast: { text, failed, screenId } }));
  };
  return { toast: (text) => show(text, false), toastError: (error) => show(errorText(error), true) };
}

/** Shows this screen's toast, or that of a screen which has left the page, as the builder does once it has saved. */
export function Toasts(): ReactNode {
  const { update } = useScreenState();
  const id = useContext(ScreenIdContext);
  const shown = useSelected(({ toast, screenIds }) => {
    const showingId = toast && screenIds.includes(toast.screenId) ? toast.screenId : screenIds.at(-1);
    return showingId === id ? toast : undefined;
  });
  useEffect(() => {
    update(({ screenIds }) => ({ screenIds: [...screenIds, id] }));
    return () => update(({ screenIds }) => ({ screenIds: screenIds.filter((other) => other !== id) }));
  }, [update, id]);
  useEffect(() => {
    if (!shown || shown.failed) return;
    // It runs on if the screen leaves, so that old news does not greet the next visit.
    setTimeout(() => update(({ toast }) => (toast === shown ? { toast: undefined } : {})), SHOWN_MS);
  }, [update, shown]);
  const dismiss = () => update(() => ({ toast: undefined }));
  return (
    <div className="tocsin-toasts" aria-live="polite">
      {shown && (
        <div className={`tocsin-toast tocsin-tone-${shown.failed ? "bad" : "good"}`}>
          <span>{shown.text}</span>
          <button type="button" className="tocsin-button tocsin-quiet tocsin-small" onClick={dismiss}>
            Dismiss
          </button>
        </div>
      )}
    </div>
  );
}
