import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import type { ReactNode } from "react";
import { useNowMs } from "../data/clock.js";
import { formatInstant, formatRelative } from "../format.js";

interface Props {
  at: Timestamp | undefined;
}

const NEVER = <span className="tocsin-muted">–</span>;

/** `in 3m 5s` or `2h ago`, by the server's clock. */
export function RelativeTime({ at }: Props): ReactNode {
  const nowMs = useNowMs();
  if (!at) return NEVER;
  const atMs = timestampMs(at);
  return (
    <time dateTime={new Date(atMs).toISOString()} title={formatInstant(atMs)}>
      {formatRelative(atMs, nowMs)}
    </time>
  );
}

/** In the viewer's zone. */
export function AbsoluteTime({ at }: Props): ReactNode {
  if (!at) return NEVER;
  const atMs = timestampMs(at);
  const iso = new Date(atMs).toISOString();
  return (
    <time dateTime={iso} title={iso}>
      {formatInstant(atMs)}
    </time>
  );
}
