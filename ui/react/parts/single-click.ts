import type { KeyboardEvent, MouseEventHandler } from "react";

/** Ignores the second click of a double click, by which time the button may be another row's, or do the opposite. */
export function singleClick(action: () => unknown): MouseEventHandler {
  return ({ detail }) => detail < 2 && action();
}

/**
 * A held Enter key clicks again and again, and follows the focus into a dialog, which it then confirms. Only its
 * first press counts, except in a text area.
 */
export function ignoreHeldEnter(event: KeyboardEvent): void {
  if (event.repeat && event.key === "Enter" && !(event.target instanceof HTMLTextAreaElement)) event.preventDefault();
}
