import type { Transport } from "@connectrpc/connect";
import { QueryClient } from "@tanstack/react-query";
import { createContext, useContext } from "react";
import { createIntents, type SendOnce } from "./intents.js";
import { type Confirm, guardTransport } from "./transport.js";

/** All that one provider shares with the hooks below it. */
export interface Connection {
  transport: Transport;
  /** Handed to each query, and never put in react-query's own context, which is the host's to use. */
  queries: QueryClient;
  sendOnce: SendOnce;
  /** Emits `ask` before the host's dialog for a confirmation opens, and `answer` after it. */
  demands: EventTarget;
  /** The release of the zone rules that were last loaded through this connection. */
  zoneDataVersion?: string;
}

export function createConnection(
  settings: () => { transport: Transport; confirm?: Confirm; storageKey: string },
): Connection {
  const demands = new EventTarget();
  return {
    transport: guardTransport(settings, demands),
    demands,
    // A sidecar on loopback answers while the browser thinks itself offline.
    queries: new QueryClient({ defaultOptions: { queries: { retry: false, networkMode: "always" } } }),
    sendOnce: createIntents(() => settings().storageKey),
  };
}

export const ConnectionContext = createContext<Connection | undefined>(undefined);

export function useConnection(): Connection {
  const connection = useContext(ConnectionContext);
  if (!connection) throw new Error("Tocsin's hooks need a TocsinProvider above them.");
  return connection;
}
