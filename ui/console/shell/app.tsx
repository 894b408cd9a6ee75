import { Code } from "@connectrpc/connect";
import { TransportProvider, useQuery } from "@connectrpc/connect-query";
import { QueryClientProvider } from "@tanstack/react-query";
import { type ReactNode, useEffect, useRef } from "react";
import { usePathname } from "wouter/use-browser-location";
import { ConsoleService } from "../../../gen/tocsin/v1/console_service_pb.js";
import { SettleProvider } from "../fires/settle-dialog.js";
import { ServerClock } from "../server/clock.js";
import { errorText, hasCode, hasToken, queryClient, transport } from "../server/connection.js";
import { useLiveUpdates } from "../server/live.js";
import { RoleContext, roleName } from "../server/session.js";
import { ZoneDataVersionContext } from "../server/zone-data.js";
import { AbsoluteTime, Badge, Loading } from "../ui/index.js";
import { Toasts } from "../ui/toast.js";
import { Pages } from "./pages.js";
import { SignIn } from "./sign-in.js";
import { TopBar } from "./top-bar.js";

function Shell(): ReactNode {
  const { data, error, dataUpdatedAt } = useQuery(
    ConsoleService.method.getSession,
    {},
    // Asking again would clear the error, and with it a half-typed token.
    { enabled: (query) => !hasCode(query.state.error, Code.Unauthenticated) },
  );
  const refused = hasCode(error, Code.Unauthenticated);
  const session = refused ? undefined : data;
  const live = useLiveUpdates(session !== undefined);
  const disconnected = error !== null && !refused;

  // A new page starts at its top, for the eye and for the keyboard.
  const main = useRef<HTMLElement>(null);
  const path = usePathname();
  const shownPath = useRef(path);
  useEffect(() => {
    if (shownPath.current === path) return;
    shownPath.current = path;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [path]);

  let status = live ? <Badge tone="good">Live</Badge> : <Badge>Connecting</Badge>;
  if (disconnected) status = <Badge tone="bad">Offline</Badge>;

  return (
    <>
      <button type="button" className="skip-link button" onClick={() => main.current?.focus()}>
        Skip to content
      </button>
      <TopBar access={session && roleName(session.role)} status={!refused && status} />
      <main ref={main} className="stack" tabIndex={-1}>
        {disconnected && (
          <p className="notice tone-bad" role="alert">
            <strong>Disconnected.</strong> {errorText(error)} {session && "What you see may be out of date. "}Trying
            again…
          </p>
        )}
        {refused && (
          <SignIn reason={hasToken() ? "Your token is no longer accepted." : "This sidecar needs a token."} />
        )}
        {!session && !error && <Loading />}
        {session && (
          <RoleContext value={roleName(session.role)}>
            <ServerClock session={session} receivedAtMs={dataUpdatedAt}>
              <SettleProvider key={path}>
                <ZoneDataVersionContext value={session.zoneDataVersion}>
                  <Pages />
                </ZoneDataVersionContext>
              </SettleProvider>
            </ServerClock>
          </RoleContext>
        )}
        {session && (
          <footer className="muted small">
            Tocsin {session.version}
            {session.manualClock && (
              <>
                {" · "}Manual clock, at <AbsoluteTime at={session.now} />
              </>
            )}
          </footer>
        )}
      </main>
      <Toasts />
    </>
  );
}

export function App(): ReactNode {
  return (
    <TransportProvider transport={transport}>
      <QueryClientProvider client={queryClient}>
        <Shell />
      </QueryClientProvider>
    </TransportProvider>
  );
}
