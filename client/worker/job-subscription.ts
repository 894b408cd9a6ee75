import { type Client, Code, ConnectError } from "@connectrpc/connect";
import type { JobService } from "../../gen/tocsin/v1/job_service_pb.js";
import { invalid } from "../arguments.js";
import { type JobHandlers, routeJobs, routesOf } from "./job-router.js";
import type { Link } from "./link.js";
import { Reporter } from "./reporter.js";
import { type SubscribeOptions, type Subscription, subscribe } from "./subscription.js";

/** Subscribes to the topics that the handlers need, and to dry runs if one of them takes those. */
export function subscribeToJobs(
  link: Link,
  jobs: Client<typeof JobService>,
  handlers: JobHandlers,
  options: SubscribeOptions,
): Subscription {
  const { byId, byTopic } = routesOf(handlers);
  const { topics: listed, onError } = options;
  if (listed !== undefined && !Array.isArray(listed)) throw invalid("topics", listed, "pass an array");
  const takesAll = listed?.length === 0;
  const topics = takesAll ? [] : [...new Set([...(listed ?? (byId.size > 0 ? ["jobs"] : [])), ...byTopic.keys()])];
  const { dryRuns = [...byId.values(), ...byTopic.values()].some((route) => route.dryRuns === true) } = options;
  const subscription = subscribe(link, routeJobs(handlers, { onError }), { ...options, topics, dryRuns });

  /** Such a handler would otherwise never run, with nothing to say why. */
  async function reportJobsElsewhere(): Promise<void> {
    for (const id of byId.keys()) {
      // A job may well be put after its worker starts.
      const { job } = await jobs.getJob({ id }).catch(() => ({ job: undefined }));
      if (!job || topics.includes(job.topic)) continue;
      const message = `job ${JSON.stringify(id)} is on topic ${JSON.stringify(job.topic)}, so its handler will not run; add that to the subscription's topics`;
      new Reporter(onError).report(new ConnectError(message, Code.FailedPrecondition));
    }
  }

  if (!takesAll) subscription.ready.then(reportJobsElsewhere, () => {});
  return subscription;
}
