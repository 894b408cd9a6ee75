import type { ReactNode } from "react";
import { Link } from "wouter";
import { usePathSegments } from "../address-bar.js";
import { useRole } from "../server/session.js";
import { useServerZoneData } from "../server/zone-data.js";
import { Card, Empty, InlineError, Loading, PageHeader } from "../ui/index.js";
import { Builder, EditJob } from "./builder.js";
import { JobList } from "./job-list.js";
import { JobPage } from "./job-page.js";
import { routeOf } from "./routes.js";
import "./jobs.css";

/** Everything under /jobs. */
export function JobRoutes(): ReactNode {
  const route = routeOf(usePathSegments().slice(1));
  const mayWrite = useRole() === "write";
  const zoneData = useServerZoneData(route !== undefined && route.screen !== "list");
  if (route?.screen === "list") return <JobList />;
  if (route && !zoneData.isLoaded) return zoneData.error ? <InlineError error={zoneData.error} /> : <Loading />;
  if (route?.screen === "job") return <JobPage key={route.id} id={route.id} />;
  if (route && mayWrite) return route.screen === "new" ? <Builder /> : <EditJob key={route.id} id={route.id} />;
  return (
    <>
      <PageHeader title={route ? "Read-only" : "Not found"} />
      <Card>
        <Empty title={route ? "Changing jobs needs the write token" : "There is no page at this address"}>
          <Link href="/jobs">See all jobs</Link>
        </Empty>
      </Card>
    </>
  );
}
