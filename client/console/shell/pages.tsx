import type { ReactNode } from "react";
import { Link, Redirect } from "wouter";
import { usePathSegments } from "../address-bar.js";
import { FirePage } from "../fires/fire-page.js";
import { JobRoutes } from "../jobs/index.js";
import { useRole } from "../server/session.js";
import { PageHeader } from "../ui/index.js";
import { SignIn } from "./sign-in.js";

/** The page that the URL names. */
export function Pages(): ReactNode {
  const [section, id] = usePathSegments();
  const role = useRole();
  if (section === "jobs") return <JobRoutes />;
  if (section === "fires" && id) return <FirePage />;
  if (role === "public") {
    return section ? <SignIn reason="Without a token, only jobs are shown." /> : <Redirect href="/jobs" replace />;
  }
  if (section === "sign-in") return <Redirect href="/" replace />;
  return <PageHeader title="No such page" subtitle={<Link href="/">Go to the overview</Link>} />;
}
