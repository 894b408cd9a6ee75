import type { ReactNode } from "react";
import { Link } from "wouter";
import type { RoleName } from "../../react/data/session.js";
import { Badge } from "../../react/parts/index.js";
import { usePathSegments, useSignInHref } from "../places.js";
import { hasToken, switchToken } from "../token.js";
import { mayLeave } from "../unsaved.js";

const SECTIONS = [
  ["", "Overview"],
  ["deadlines", "Deadlines"],
  ["jobs", "Jobs"],
  ["fires", "Fires"],
  ["topics", "Topics"],
] as const;

interface Props {
  access: RoleName | undefined;
  status: ReactNode;
  themeSwitch: ReactNode;
}

export function TopBar({ access, status, themeSwitch }: Props): ReactNode {
  const [current] = usePathSegments();
  const signInHref = useSignInHref(true);
  const sections = SECTIONS.filter(([segment]) => access !== "public" || segment === "jobs");
  return (
    <header className="tocsin-top-bar">
      <div>
        <Link href="/" className="tocsin-brand">
          <img src="/favicon.svg" alt="" width={26} height={26} />
          <span>Tocsin</span>
        </Link>
        {access && (
          <nav className="tocsin-sections" aria-label="Sections">
            {sections.map(([segment, label]) => (
              <Link key={segment} href={`/${segment}`} aria-current={segment === current ? "page" : undefined}>
                {label}
              </Link>
            ))}
          </nav>
        )}
        <div className="tocsin-session tocsin-row">
          {access === "read" && <Badge>Read only</Badge>}
          {status}
          {themeSwitch}
          {access === "public" && (
            <Link href={signInHref} className="tocsin-button tocsin-small">
              Sign in
            </Link>
          )}
          {hasToken() && (
            <button
              type="button"
              className="tocsin-button tocsin-small"
              onClick={() => mayLeave("Sign out, and lose your unsaved changes?") && switchToken(undefined)}
            >
              Sign out
            </button>
          )}
        </div>
      </div>
    </header>
  );
}
