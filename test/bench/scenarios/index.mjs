import * as batch from "./batch.mjs";
import * as burst from "./burst.mjs";
import * as burstPending from "./burst-pending.mjs";
import * as churn from "./churn.mjs";
import * as count from "./count.mjs";
import * as growth from "./growth.mjs";
import * as http from "./http.mjs";
import * as isolation from "./isolation.mjs";
import * as jobBurst from "./job-burst.mjs";
import * as lateness from "./lateness.mjs";
import * as next from "./next.mjs";
import * as payload from "./payload.mjs";
import * as putJob from "./put-job.mjs";
import * as rrule from "./rrule.mjs";
import * as single from "./single.mjs";
import * as topics from "./topics.mjs";
import * as workers from "./workers.mjs";

// A scenario's `measure(system, options)` is one trial: it returns named figures, or throws if the work was not
// done; all systems must give the same `answer`, if there is one.
// `rows(medians, options)` gives its lines of the table. It may also have `systemOptions(options)` for the
// adapter, `runsOnce(systemName)`, and `appendix(figures)` for text below the table. With `parts(options)` it is run
// once for each part, whose members are added to the options.
export const SCENARIOS = {
  batch,
  payload,
  single,
  topics,
  burst,
  "burst-pending": burstPending,
  workers,
  http,
  lateness,
  "put-job": putJob,
  "job-burst": jobBurst,
  next,
  rrule,
  count,
  isolation,
  growth,
  churn,
};
