import { type ReactNode, useId } from "react";
import { ServerClock } from "./data/clock.js";
import { errorText, isRefused } from "./data/errors.js";
import { RoleContext, useSession, useSessionTime } from "./data/session.js";
import { useServerZoneData } from "./data/zone-data.js";
import { useHost } from "./host.js";
import { ignoreHeldEnter } from "./parts/single-click.js";
import { InlineError, Loading } from "./parts/states.js";
import { ScreenIdContext, Toasts } from "./parts/toast.js";

interface Props {
  /** Shows no more than the public would be offered, whoever is looking. */
  asPublic?: boolean;
  children: ReactNode;
}

/** The root of every component. Its children are rendered once the viewer's role and the server's time are known. */
export function Screen({ asPublic, children }: Props): ReactNode {
  const id = useId();
  const { theme } = useHost();
  const { data: session, role, error } = useSession();
  const receivedAtMs = useSessionTime();
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: it only filters the keys of the controls inside.
    <div className="tocsin" data-tocsin-theme={theme} onKeyDown={ignoreHeldEnter}>
      <ScreenIdContext.Provider value={id}>
        <div className="tocsin-screen tocsin-stack">
          {error && (isRefused(error) ? <InlineError error={error} /> : <Disconnected />)}
          {!session && !error && <Loading />}
          {session && (
            <RoleContext.Provider value={asPublic || !role ? "public" : role}>
              <ServerClock session={session} receivedAtMs={receivedAtMs}>
                {children}
              </ServerClock>
            </RoleContext.Provider>
          )}
        </div>
        <Toasts />
      </ScreenIdContext.Provider>
    </div>
  );
}

export function Disconnected(): ReactNode {
  const { data, error } = useSession();
  return (
    <p className="tocsin-notice tocsin-tone-bad" role="alert">
      <strong>Disconnected.</strong> {errorText(error)} {data && "What you see may be out of date. "}Trying again…
    </p>
  );
}

/** For what reads or previews a schedule. */
export function WithZoneData({ children }: { children: ReactNode }): ReactNode {
  const { isLoaded, error } = useServerZoneData();
  if (isLoaded) return children;
  return error ? <InlineError error={error} /> : <Loading />;
}
