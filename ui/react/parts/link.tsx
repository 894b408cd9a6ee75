import type { MouseEvent, ReactNode } from "react";
import { useOrigin } from "../filters.js";
import { type Place, useHost } from "../host.js";
import { useScreenState } from "../screen-state.js";

interface Props {
  to: Place;
  /** For a link that is only a way to get there, such as a button: it is left out if the host has no such place. */
  optional?: boolean;
  className?: string;
  title?: string;
  children: ReactNode;
}

export function Link({ to, optional, ...attributes }: Props): ReactNode {
  const { links } = useHost();
  const state = useScreenState();
  const origin = useOrigin();
  const href = links?.href(to);
  if (href === undefined) return optional ? null : <span {...attributes} />;
  const follow = (event: MouseEvent) => {
    // With these keys the browser opens another tab or window.
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    if (origin && to.screen === "fire") state.update(() => ({ fireOrigin: { ...origin, fireId: to.id } }));
    if (origin?.to.screen === "jobs" && to.screen === "job") state.update(() => ({ jobOrigin: origin }));
    const filters = !("id" in to) && to.filters;
    if (filters) state.update((old) => ({ filters: { ...old.filters, [to.screen]: filters } }));
    if (!links?.navigate) return;
    event.preventDefault();
    links.navigate(href);
  };
  return <a {...attributes} href={href} onClick={follow} />;
}

/** The function that goes to a place. It gives false if the host offers no way there. */
export function useNavigate(): (place: Place) => boolean {
  const { links } = useHost();
  return (place) => {
    const href = links?.href(place);
    if (href === undefined || !links?.navigate) return false;
    links.navigate(href);
    return true;
  };
}
