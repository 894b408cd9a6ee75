import { createClient, type Transport } from "@connectrpc/connect";
import { useEffect, useState } from "react";
import { RECONNECT_TIMING, reconnecting } from "../../../core/reconnect.js";
import { FireService } from "../../../gen/tocsin/v1/fire_service_pb.js";
import { type Connection, useConnection } from "./connection.js";

const REFRESH_MS = 750;
/** Steady waits of a second or two, which are also the rest that the page takes from a flood. */
const TIMING = { ...RECONNECT_TIMING, firstRetryMs: 2000, longestRetryMs: 2000 };
/** Past this many fires between two refreshes, decoding the stream costs more than the news is worth. */
const FLOOD_FIRES = 500;

/** Refreshes the queries on screen as fires change. Returns the function that stops it. */
function followFires({ transport, queries }: Connection, onLive: (live: boolean) => void): () => void {
  const stop = new AbortController();
  let changes = 0;
  let flooded = false;

  const refresh = setInterval(() => {
    // A call in flight may have read before the change, so the change waits for the next turn.
    if (changes === 0 || queries.isFetching() > 0) return;
    changes = 0;
    // A search through the whole store is left to the poll.
    void queries.invalidateQueries({ predicate: ({ meta }) => !meta?.costly });
  }, REFRESH_MS);

  /** One stream, as the number of changes in each message. It ends early in a flood. */
  async function* watch(signal: AbortSignal): AsyncGenerator<number> {
    flooded = false;
    for await (const { fires } of createClient(FireService, transport).watch({}, { signal })) {
      yield fires.length;
      flooded = fires.length > 0 && changes > FLOOD_FIRES;
      if (flooded) return;
    }
  }

  async function follow(): Promise<void> {
    for await (const event of reconnecting(watch, { timing: TIMING, signal: stop.signal })) {
      // Anything may have changed while no stream was open, so both ends of a gap count as a change.
      changes += event.kind === "message" ? event.message : 1;
      if (event.kind !== "message") onLive(event.kind === "live" || flooded);
    }
  }

  void follow();
  return () => {
    clearInterval(refresh);
    stop.abort();
  };
}

/** Keeps the reads up to date from one Watch stream, and says whether that is open. Each transport gets a new one. */
export function useLiveUpdates(transport: Transport | undefined): boolean {
  const connection = useConnection();
  const [live, setLive] = useState(false);
  useEffect(() => {
    if (!transport) return;
    let stop: (() => void) | undefined;
    // A browser opens six connections to a host, and hidden tabs must not hold them all.
    const followIfShown = () => {
      stop?.();
      stop = document.hidden ? undefined : followFires(connection, setLive);
    };
    followIfShown();
    document.addEventListener("visibilitychange", followIfShown);
    return () => {
      document.removeEventListener("visibilitychange", followIfShown);
      stop?.();
      setLive(false);
    };
  }, [connection, transport]);
  return live;
}
