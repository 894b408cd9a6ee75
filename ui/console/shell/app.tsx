import { type ReactNode, useEffect, useRef } from "react";
import { Router } from "wouter";
import { usePathname } from "wouter/use-browser-location";
import { isRefused } from "../../react/data/errors.js";
import { TocsinProvider, useSession } from "../../react/index.js";
import { AbsoluteTime, Badge, Loading } from "../../react/parts/index.js";
import { Disconnected } from "../../react/screen.js";
import { LINKS } from "../places.js";
import { hasToken, transport } from "../token.js";
import { askFirst } from "../unsaved.js";
import { Pages } from "./pages.js";
import { SignIn } from "./sign-in.js";
import { ThemeSwitch, useTheme } from "./theme-switch.js";
import { TopBar } from "./top-bar.js";

function Shell({ themeSwitch }: { themeSwitch: ReactNode }): ReactNode {
  const { data: session, role, error, isLoading, isLive } = useSession();
  const refused = isRefused(error);
  const disconnected = !!error && !refused;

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

  let status = isLive ? <Badge tone="good">Live</Badge> : <Badge>Connecting</Badge>;
  if (disconnected) status = <Badge tone="bad">Offline</Badge>;

  return (
    <>
      <button type="button" className="tocsin-skip-link tocsin-button" onClick={() => main.current?.focus()}>
        Skip to content
      </button>
      <TopBar access={role} status={!refused && status} themeSwitch={themeSwitch} />
      <main ref={main} className="tocsin-stack" tabIndex={-1}>
        {disconnected && !session && <Disconnected />}
        {refused && (
          <SignIn reason={hasToken() ? "Your token is no longer accepted." : "This sidecar needs a token."} />
        )}
        {isLoading && <Loading />}
        {session && <Pages />}
        {session && (
          <footer className="tocsin-muted tocsin-small">
            Tocsin {session.version}
            {session.manualClock && (
              <>
                {" · "}Manual clock, at <AbsoluteTime at={session.now} />
              </>
            )}
          </footer>
        )}
      </main>
    </>
  );
}

export function App(): ReactNode {
  const [theme, chooseTheme] = useTheme();
  return (
    <TocsinProvider transport={transport} links={LINKS} theme={theme}>
      <div className="tocsin" data-tocsin-theme={theme}>
        <Router aroundNav={askFirst}>
          <Shell themeSwitch={<ThemeSwitch theme={theme} onChange={chooseTheme} />} />
        </Router>
      </div>
    </TocsinProvider>
  );
}
