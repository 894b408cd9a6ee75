import { Code } from "@connectrpc/connect";
import type { ReactNode } from "react";
import { errorText, hasCode } from "../server/connection.js";

export function Empty({ title, children }: { title: string; children?: ReactNode }): ReactNode {
  return (
    <div className="empty">
      <strong>{title}</strong>
      {children && <div className="muted">{children}</div>}
    </div>
  );
}

export function Loading(): ReactNode {
  return (
    <div className="empty loading muted" role="status">
      Loading…
    </div>
  );
}

/** Shows an error or a message; nothing if there is none. */
export function InlineError({ error }: { error: unknown }): ReactNode {
  if (!error) return null;
  return (
    <p className="notice tone-bad" role="alert">
      {errorText(error)}
    </p>
  );
}

interface LoadedProps<T> {
  query: { data: T | undefined; error: unknown };
  children: (data: T) => ReactNode;
}

/** A query's data, its error, or that it is loading. The last data stays up while the sidecar is away. */
export function Loaded<T>({ query: { data, error }, children }: LoadedProps<T>): ReactNode {
  if (data !== undefined && !hasCode(error, Code.NotFound)) return children(data);
  return error ? <InlineError error={error} /> : <Loading />;
}
