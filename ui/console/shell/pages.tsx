import type { ReactNode } from "react";
import { Link, Redirect } from "wouter";
import {
  DeadlineList,
  FireDetail,
  FireList,
  JobBuilder,
  JobDetail,
  JobList,
  Overview,
  PublicJobs,
  useSession,
} from "../../react/index.js";
import { Card, Empty, PageHeader } from "../../react/parts/index.js";
import { routeOf } from "../job-routes.js";
import { usePathSegments, useUrlFilters } from "../places.js";
import { SignIn } from "./sign-in.js";

function page(title: string, content: ReactNode): ReactNode {
  return (
    <>
      <title>{`${title} · Tocsin`}</title>
      {content}
    </>
  );
}

/** The page that the URL names. */
export function Pages(): ReactNode {
  const [section, id] = usePathSegments();
  const filtered = useUrlFilters();
  const signingIn = !!filtered.filters["sign-in"];
  const { role } = useSession();
  if (section === "jobs") return <JobPages />;
  if (section === "fires" && id) return page("Fire", <FireDetail id={id} />);
  if (role === "public") {
    return section || signingIn ? (
      <SignIn reason="Without a token, only jobs are shown." />
    ) : (
      <Redirect href="/jobs" replace />
    );
  }
  if (signingIn) return <Redirect href="/" replace />;
  if (section === "") return page("Overview", <Overview {...filtered} />);
  if (section === "deadlines" && !id) return page("Deadlines", <DeadlineList {...filtered} />);
  if (section === "fires") return page("Fires", <FireList {...filtered} />);
  return page("No such page", <PageHeader title="No such page" subtitle={<Link href="/">Go to the overview</Link>} />);
}

function JobPages(): ReactNode {
  const route = routeOf(usePathSegments().slice(1));
  const filtered = useUrlFilters();
  const { role } = useSession();
  if (route?.screen === "list") {
    return page("Jobs", role === "public" ? <PublicJobs {...filtered} /> : <JobList {...filtered} />);
  }
  if (route?.screen === "job") return page(route.id, <JobDetail id={route.id} {...filtered} />);
  if (route && role === "write") {
    return route.screen === "new" ? page("New job", <JobBuilder />) : page("Edit job", <JobBuilder id={route.id} />);
  }
  const title = route ? "Read-only" : "Not found";
  return page(
    title,
    <>
      <PageHeader title={title} />
      <Card>
        <Empty title={route ? "Changing jobs needs the write token" : "There is no page at this address"}>
          <Link href="/jobs">See all jobs</Link>
        </Empty>
      </Card>
    </>,
  );
}
