// Unsaved edits. A host's router cannot be stopped from here, so there are three defences: the provider keeps the draft,
// the builder's own links ask first, and the host is told, so that it can ask for its own links and for Back.

import { type ReactNode, useEffect, useLayoutEffect, useState } from "react";
import { flushSync } from "react-dom";
import { HostContext, useHost } from "../host.js";
import { ConfirmDialog } from "../parts/index.js";
import { useScreenState } from "../screen-state.js";
import { useLatest } from "../use-latest.js";
import type { JobForm, KeptDraft } from "./job-form.js";

interface Options extends KeptDraft {
  /** Undefined for a new job. */
  id: string | undefined;
  hasEdits: boolean;
  onDirtyChange: ((isDirty: boolean) => void) | undefined;
}

/**
 * Keeps the draft, and warns of it. The function that it gives ends the warnings until the next edit, and does so at
 * once, so that the host does not block the navigation that follows.
 */
export function useUnsaved({ id, opened, form, hasEdits, onDirtyChange }: Options): (how: { keep: boolean }) => void {
  const { drafts } = useScreenState();
  useEffect(() => {
    if (hasEdits) drafts.set(id, { opened, form });
    else drafts.delete(id);
  }, [drafts, id, opened, form, hasEdits]);

  const [released, setReleased] = useState<JobForm>();
  const isDirty = hasEdits && form !== released;
  const listener = useLatest(onDirtyChange);
  useLayoutEffect(() => {
    if (!isDirty) return;
    const warn = (event: Event) => event.preventDefault();
    addEventListener("beforeunload", warn);
    listener()?.(true);
    return () => {
      removeEventListener("beforeunload", warn);
      listener()?.(false);
    };
  }, [isDirty, listener]);

  return ({ keep }) => {
    flushSync(() => setReleased(form));
    // What was typed while a save was on its way is not in that save.
    if (!keep && drafts.get(id)?.form === form) drafts.delete(id);
  };
}

/** With `ask`, the links within it call that in place of leaving. */
export function AskingLinks(props: { ask: false | ((href: string) => void); children: ReactNode }): ReactNode {
  const { ask, children } = props;
  const host = useHost();
  const { links } = host;
  const value = links && ask ? { ...host, links: { href: links.href.bind(links), navigate: ask } } : host;
  return <HostContext.Provider value={value}>{children}</HostContext.Provider>;
}

export interface Leaving {
  href: string;
  discards: boolean;
}

interface LeaveProps extends Leaving {
  release: (how: { keep: boolean }) => void;
  onClose: () => void;
}

export function LeaveDialog({ href, discards, release, onClose }: LeaveProps): ReactNode {
  const { links } = useHost();
  // Without the host's router the page is loaded anew, which ends the provider.
  const keep = !discards && !!links?.navigate;
  const leave = async () => {
    release({ keep });
    if (links?.navigate) links.navigate(href);
    else location.assign(href);
  };
  return (
    <ConfirmDialog
      title={keep ? "Leave without saving?" : "Discard your changes?"}
      confirmLabel={keep ? "Leave" : "Discard"}
      dismissLabel="Keep editing"
      danger={!keep}
      onConfirm={leave}
      onClose={onClose}
    >
      <p>{keep ? "Your changes stay as a draft until you reload or close this page." : "They have not been saved."}</p>
    </ConfirmDialog>
  );
}

export function RestoredNotice({ onDiscard }: { onDiscard: () => void }): ReactNode {
  return (
    <div className="tocsin-notice tocsin-tone-info tocsin-row" role="status">
      <span>Your unsaved changes were restored.</span>
      <button type="button" className="tocsin-button tocsin-small" onClick={onDiscard}>
        Discard them
      </button>
    </div>
  );
}
