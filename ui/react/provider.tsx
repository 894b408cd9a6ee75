import type { Transport } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { type ReactNode, useEffect, useMemo, useState } from "react";
import { ConnectionContext, createConnection } from "./data/connection.js";
import { SessionProvider } from "./data/session.js";
import type { Confirm } from "./data/transport.js";
import { HostContext, type Links, type Slots, type Theme } from "./host.js";
import { createScreenState, ScreenStateContext } from "./screen-state.js";
import { useFencedSlots } from "./slots.js";
import { useLatest } from "./use-latest.js";

export type TocsinProviderProps = (
  | { transport: Transport; baseUrl?: undefined }
  | { /** Short for a Connect transport to this address. */ baseUrl: string; transport?: undefined }
) & {
  /** Asks the user when the server demands a confirmation of an action. Without it, the action fails. */
  confirm?: Confirm;
  links?: Links;
  slots?: Slots;
  /** Default: `light`. */
  theme?: Theme;
  /** Sets this provider's unanswered requests apart in sessionStorage. Default: `baseUrl`. */
  storageKey?: string;
  children?: ReactNode;
};

/** One connection to Tocsin, with its cache and its live updates. It renders no element of its own. */
export function TocsinProvider(props: TocsinProviderProps): ReactNode {
  const { baseUrl, confirm, links, theme = "light", storageKey = baseUrl ?? "", children } = props;
  const transport = useMemo(() => {
    if (props.transport) return props.transport;
    if (baseUrl === undefined) throw new Error("TocsinProvider needs a transport or a baseUrl.");
    return createConnectTransport({ baseUrl, useBinaryFormat: true });
  }, [props.transport, baseUrl]);
  // The cache outlives a change of props, so that a host which renders again does not clear a half-filled form.
  const settings = useLatest({ transport, confirm, storageKey });
  const [connection] = useState(() => createConnection(settings));
  const [screenState] = useState(createScreenState);
  const slots = useFencedSlots(props.slots);
  const host = useMemo(() => ({ links, slots, theme }), [links, slots, theme]);
  useEffect(() => {
    connection.queries.mount();
    return () => connection.queries.unmount();
  }, [connection]);
  return (
    <ConnectionContext.Provider value={connection}>
      <HostContext.Provider value={host}>
        <ScreenStateContext.Provider value={screenState}>
          <SessionProvider transport={transport}>{children}</SessionProvider>
        </ScreenStateContext.Provider>
      </HostContext.Provider>
    </ConnectionContext.Provider>
  );
}
