import type { MouseEventHandler } from "react";

/** Ignores the second click of a double click, by which time the button may be another row's, or do the opposite. */
export function singleClick(action: () => unknown): MouseEventHandler {
  return ({ detail }) => detail < 2 && action();
}
