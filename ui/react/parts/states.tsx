import { Code } from "@connectrpc/connect";
import type { ReactNode } from "react";
import { errorText, hasCode, isUnreachable } from "../data/errors.js";

export function Empty({ title, children }: { title: string; children?: ReactNode }): ReactNode {
  return (
    <div className="tocsin-empty">
      <strong>{title}</strong>
      {children && <div className="tocsin-muted">{children}</div>}
    </div>
  );
}

export function Loading(): ReactNode {
  return (
    <div className="tocsin-empty tocsin-loading tocsin-muted" role="status">
      Loading…
    </div>
  );
}

/** Shows an error or a message; nothing if there is none. */
export function InlineError({ error }: { error: unknown }): ReactNode {
  const text = error ? errorText(error) : "";
  if (!text) return null;
  return (
    <p className="tocsin-notice tocsin-tone-bad" role="alert">
      {text}
    </p>
  );
}

interface LoadedProps<T> {
  query: { data: T | undefined; error: unknown; isPrevious?: boolean };
  children: (data: T) => ReactNode;
}

/**
 * A query's data, its error, or that it is loading. The last data stays up while it cannot be read again,
 * and is dimmed while it stands in for another filter or page.
 */
export function Loaded<T>({ query: { data, error, isPrevious }, children }: LoadedProps<T>): ReactNode {
  if (data === undefined || hasCode(error, Code.NotFound)) return error ? <InlineError error={error} /> : <Loading />;
  // The screen reports a sidecar that is away, but not one that answers while its store is down.
  const warning = !!error && !isUnreachable(error) && `This may be out of date: ${errorText(error)}`;
  return (
    <>
      <InlineError error={warning} />
      {isPrevious && (
        <p className="tocsin-reloading tocsin-loading tocsin-small" role="status">
          Loading…
        </p>
      )}
      {children(data)}
    </>
  );
}
