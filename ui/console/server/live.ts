import { createClient } from "@connectrpc/connect";
import { useEffect, useState } from "react";
import { FireService } from "../../../gen/tocsin/v1/fire_service_pb.js";
import { queryClient, transport } from "./connection.js";

const REFRESH_MS = 750;
const RECONNECT_MS = 2000;
/** The server speaks every 15 s, so a longer silence is a dead connection. */
const SILENCE_MS = 40_000;
/** Past this many fires between two refreshes, decoding the stream costs more than the news is worth. */
const FLOOD_FIRES = 500;

/** Refreshes the queries on screen as fires change. Returns the function that stops it. */
function followFires(onLive: (live: boolean) => void): () => void {
  let stream = new AbortController();
  let stopped = false;
  let changes = 0;
  let heardAtMs = 0;
  let reconnect: number | undefined;

  const refresh = setInterval(() => {
    if (performance.now() - heardAtMs > SILENCE_MS) stream.abort();
    // A call in flight may have read before the change, so the change waits for the next turn.
    if (changes === 0 || queryClient.isFetching() > 0) return;
    changes = 0;
    // A search through the whole store is left to the poll.
    void queryClient.invalidateQueries({ predicate: ({ meta }) => !meta?.costly });
  }, REFRESH_MS);

  async function watch(): Promise<void> {
    stream = new AbortController();
    heardAtMs = performance.now();
    try {
      let opened = false;
      for await (const { fires } of createClient(FireService, transport).watch({}, { signal: stream.signal })) {
        heardAtMs = performance.now();
        changes += opened ? fires.length : 1;
        opened = true;
        onLive(true);
        if (fires.length > 0 && changes > FLOOD_FIRES) break;
      }
    } catch {
      if (stopped) return;
      onLive(false);
      changes++;
    }
    stream.abort();
    if (!stopped) reconnect = window.setTimeout(watch, RECONNECT_MS);
  }

  void watch();
  return () => {
    stopped = true;
    clearInterval(refresh);
    clearTimeout(reconnect);
    stream.abort();
  };
}

/** Keeps the page up to date from one Watch stream, and says whether that is open. */
export function useLiveUpdates(enabled: boolean): boolean {
  const [live, setLive] = useState(false);
  // A browser opens six connections to a host, and hidden tabs must not hold them all.
  const [visible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const onChange = () => setVisible(!document.hidden);
    document.addEventListener("visibilitychange", onChange);
    return () => document.removeEventListener("visibilitychange", onChange);
  }, []);
  useEffect(() => (enabled && visible ? followFires(setLive) : undefined), [enabled, visible]);
  return live;
}
