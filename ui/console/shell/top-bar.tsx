import type { ReactNode } from "react";
import { Link } from "wouter";
import { usePathSegments } from "../address-bar.js";
import { hasToken, switchToken } from "../server/connection.js";
import type { RoleName } from "../server/session.js";
import { Badge } from "../ui/index.js";
import { ThemeSwitch } from "./theme-switch.js";

const SECTIONS = [
  ["", "Overview"],
  ["deadlines", "Deadlines"],
  ["jobs", "Jobs"],
  ["fires", "Fires"],
] as const;

export function TopBar({ access, status }: { access: RoleName | undefined; status: ReactNode }): ReactNode {
  const [current] = usePathSegments();
  const sections = SECTIONS.filter(([segment]) => access !== "public" || segment === "jobs");
  return (
    <header className="top-bar">
      <div>
        <Link href="/" className="brand">
          <img src="/favicon.svg" alt="" width={26} height={26} />
          <span>Tocsin</span>
        </Link>
        {access && (
          <nav className="sections" aria-label="Sections">
            {sections.map(([segment, label]) => (
              <Link key={segment} href={`/${segment}`} aria-current={segment === current ? "page" : undefined}>
                {label}
              </Link>
            ))}
          </nav>
        )}
        <div className="session row">
          {access === "read" && <Badge>Read only</Badge>}
          {status}
          <ThemeSwitch />
          {access === "public" && (
            <Link href="/?sign-in=1" className="button small">
              Sign in
            </Link>
          )}
          {hasToken() && (
            <button type="button" className="button small" onClick={() => switchToken(undefined)}>
              Sign out
            </button>
          )}
        </div>
      </div>
    </header>
  );
}
