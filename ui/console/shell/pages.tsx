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
  TopicList,
  useFire,
  useSession,
} from "../../react/index.js";
import { Card, Empty, PageHeader } from "../../react/parts/index.js";
import { routeOf } from "../job-routes.js";
import { SIGN_IN, usePathSegments, useSignInHref, useUrlFilters } from "../places.js";
import { onDirtyChange } from "../unsaved.js";
import { SignIn } from "./sign-in.js";

const ONLY_JOBS = "Without a token, only jobs are shown.";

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
  const withoutSignIn = useSignInHref(false);
  const { role } = useSession();
  if (filtered.filters[SIGN_IN])
    return role === "public" ? <SignIn reason={ONLY_JOBS} /> : <Redirect href={withoutSignIn} replace />;
  if (section === "jobs") return <JobPages />;
  if (section === "fires" && id)
    return role === "public" ? <PublicFire id={id} /> : page("Fire", <FireDetail id={id} />);
  if (role === "public") {
    return withoutSignIn !== "/" ? <SignIn reason={ONLY_JOBS} /> : <Redirect href="/jobs" replace />;
  }
  if (section === "") return page("Overview", <Overview {...filtered} />);
  if (section === "deadlines" && !id) return page("Deadlines", <DeadlineList {...filtered} />);
  if (section === "fires") return page("Fires", <FireList {...filtered} />);
  if (section === "topics" && !id) return page("Topics", <TopicList {...filtered} />);
  return page("No such page", <PageHeader title="No such page" subtitle={<Link href="/">Go to the overview</Link>} />);
}

function PublicFire({ id }: { id: string }): ReactNode {
  const { isMissing } = useFire(id);
  return isMissing ? <SignIn reason="This fire is not shown without a token." /> : page("Fire", <FireDetail id={id} />);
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
    return route.screen === "new"
      ? page("New job", <JobBuilder onDirtyChange={onDirtyChange} />)
      : page("Edit job", <JobBuilder id={route.id} onDirtyChange={onDirtyChange} />);
  }
  if (route && role === "public") return <SignIn reason="Changing jobs needs the write token" />;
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
