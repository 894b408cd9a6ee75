import type { ReactNode } from "react";
import { Link, Redirect } from "wouter";
import { usePathSegments, useQueryParam } from "../address-bar.js";
import { DeadlinesPage } from "../deadlines/deadlines-page.js";
import { FirePage } from "../fires/fire-page.js";
import { FiresPage } from "../fires/fires-page.js";
import { JobRoutes } from "../jobs/index.js";
import { OverviewPage } from "../overview/overview-page.js";
import { useRole } from "../server/session.js";
import { PageHeader } from "../ui/index.js";
import { SignIn } from "./sign-in.js";

/** The page that the URL names. */
export function Pages(): ReactNode {
  const [section, id] = usePathSegments();
  const signingIn = useQueryParam("sign-in") !== "";
  const role = useRole();
  if (section === "jobs") return <JobRoutes />;
  if (section === "fires" && id) return <FirePage />;
  if (role === "public") {
    return section || signingIn ? (
      <SignIn reason="Without a token, only jobs are shown." />
    ) : (
      <Redirect href="/jobs" replace />
    );
  }
  if (signingIn) return <Redirect href="/" replace />;
  if (section === "") return <OverviewPage />;
  if (section === "deadlines" && !id) return <DeadlinesPage />;
  if (section === "fires") return <FiresPage />;
  return <PageHeader title="No such page" subtitle={<Link href="/">Go to the overview</Link>} />;
}
