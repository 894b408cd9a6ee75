// What the host decides about the screens: where links lead, what stands in the slots, and the theme.

import { type ComponentType, createContext, type ReactNode, useContext } from "react";
import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import type { Target } from "./data/reads.js";

/** A screen's filters and page, as text that fits a query string. */
export type Filters = Readonly<Record<string, string>>;

export interface FilterProps {
  /** Default: the provider keeps them. */
  filters?: Filters;
  /** `replace` marks a change, such as typing, that deserves no entry in the browser's history. */
  onFiltersChange?: (filters: Filters, how: { replace: boolean }) => void;
}

export type Place =
  | { screen: "overview" | "jobs" | "newJob" | "fires" | "topics" | "deadlines"; filters?: Filters }
  | { screen: "job" | "editJob" | "fire"; id: string; filters?: Filters };

/** A screen as a link back to it names it. */
export interface Origin {
  to: Place;
  label: string;
}

export interface Links {
  /** A place with no address is shown as plain text. */
  href(place: Place): string | undefined;
  /** Without it, the browser follows links, and a screen stays where it is after a save or a delete. */
  navigate?(href: string): void;
}

export interface ResultProps {
  fire: Fire;
  /** The default rendering. */
  children: ReactNode;
}

export interface PayloadEditorProps {
  topic: string;
  /** The target that the topic names, if a worker has declared it. */
  target: Target | undefined;
  /** JSON as typed, which may be invalid. Empty is no payload. */
  value: string;
  onChange: (value: string) => void;
  /** What is wrong with the value. The default editor shows it. */
  error: string | undefined;
  /** The default editor. */
  children: ReactNode;
}

export interface Slots {
  Result?: ComponentType<ResultProps>;
  PayloadEditor?: ComponentType<PayloadEditorProps>;
}

export type Theme = "light" | "dark" | "system";

export interface Host {
  links: Links | undefined;
  slots: Slots;
  theme: Theme;
}

export const HostContext = createContext<Host>({ links: undefined, slots: {}, theme: "light" });

export const useHost = (): Host => useContext(HostContext);
