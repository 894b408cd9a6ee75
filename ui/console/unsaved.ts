// Asks before Back, Forward or a link of the console's own leaves a builder that has unsaved changes.

import type { AroundNavHandler } from "wouter";

const LEAVE = "Leave without saving? Your changes stay as a draft until you reload or close this page.";

/** The builder's address, while it has unsaved changes. */
let unsavedAt: string | undefined;

export function onDirtyChange(isDirty: boolean): void {
  unsavedAt = isDirty ? location.pathname : undefined;
}

export const mayLeave = (question = LEAVE): boolean => unsavedAt === undefined || confirm(question);

export const askFirst: AroundNavHandler = (navigate, to, options) => {
  if (mayLeave()) navigate(to, options);
};

/** Call it before the router listens, so that the router hears nothing of a step that the user takes back. */
export function guardHistory(): void {
  addEventListener("popstate", (event) => {
    if (location.pathname === unsavedAt || mayLeave()) return;
    event.stopImmediatePropagation();
    // The step cannot be cancelled, and the event does not say which way it went.
    history.pushState(null, "", unsavedAt);
  });
}
