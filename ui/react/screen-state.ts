// What the provider keeps for its screens, because it must outlive any one of them.

import { createContext, useContext, useSyncExternalStore } from "react";
import type { Filters, Origin } from "./host.js";
import type { KeptDraft } from "./jobs/job-form.js";

export interface Toast {
  text: string;
  failed: boolean;
  /** The screen that raised it. */
  screenId: string;
}

interface State {
  /** By screen, such as `fires` or `job report`. */
  filters: Readonly<Record<string, Filters>>;
  /** The screen, with its filters, on which the link to this fire was followed. */
  fireOrigin?: Origin & { fireId: string };
  /** Likewise the list of jobs, when a job was last opened from it. */
  jobOrigin?: Origin;
  toast: Toast | undefined;
  /** The screens on the page, in the order in which they came. */
  screenIds: readonly string[];
}

interface ScreenState {
  /** The builder's unsaved edits, by job id, or by undefined for a new job. A change tells no listener. */
  drafts: Map<string | undefined, KeptDraft>;
  get(): State;
  update(changes: (state: State) => Partial<State>): void;
  subscribe(listener: () => void): () => void;
}

export function createScreenState(): ScreenState {
  let state: State = { filters: {}, toast: undefined, screenIds: [] };
  const listeners = new Set<() => void>();
  return {
    drafts: new Map(),
    get: () => state,
    update(changes) {
      state = { ...state, ...changes(state) };
      for (const listener of listeners) listener();
    },
    subscribe(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
  };
}

export const ScreenStateContext = createContext<ScreenState | undefined>(undefined);

export function useScreenState(): ScreenState {
  const state = useContext(ScreenStateContext);
  if (!state) throw new Error("Tocsin's components need a TocsinProvider above them.");
  return state;
}

/** A part of the state. The caller renders again when it changes. */
export function useSelected<Part>(select: (state: State) => Part): Part {
  const { get, subscribe } = useScreenState();
  const read = () => select(get());
  return useSyncExternalStore(subscribe, read, read);
}
