import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { findPostgres } from "../../support/postgres.mjs";
import { redisVersion } from "../redis.mjs";

// The adapter of the system NAME is NAME.mjs. Its `open(folder, options)` gives what its scenarios use of:
//
//   armBatch(items), armOne(item)  resolve once the items are on disk
//   pending()                      how many items the store holds that are not due
//   putJob(item), putJobs(items)   store a cron job that fires daily at each item's time; the second is optional
//   jobCount()                     how many such jobs the store holds
//   pollMs                         how often its subscriber asks for work, if it has to
//   settle()                       optional: untimed upkeep between arming and delivery
//   consume(onItem, goal)          starts a subscriber tuned for "throughput" or "lateness", and gives `close()`
//                                  and `confirmed()`: whether the store has confirmed an ack for all it delivered
//   startWorker(settings)          starts a conformance worker, and gives `next(event)` and `close()`
//   post()                         sends one HTTP request, and resolves at its answer
//   nextFirer(expression, zone)    a function from a Date to the next fire
//   ruleFirer(text)                the same for a recurrence rule
//   library                        a cron library's name, by which a scenario knows the forms that it reads
//   count(expression, zone, a, b)  the number of fires in (a, b]
//   close()

const versionAt = (path) => JSON.parse(readFileSync(new URL(`${path}/package.json`, import.meta.url))).version;
const installed = (name) => versionAt(`../node_modules/${name}`);
const postgresVersion = () =>
  execFileSync(join(findPostgres(), "postgres"), ["--version"], { encoding: "utf8" }).match(/\d[\d.]*/)[0];

const outputOf = (command, ...args) => execFileSync(command, args, { encoding: "utf8" }).trim();
const PYTHON_VERSIONS =
  "import grpc, platform; print('Python', platform.python_version(), 'with grpcio', grpc.__version__)";

const QUEUE_WORK = ["batch", "single", "burst", "lateness"];
const JOB_WORK = ["put-job", "job-burst"];

/** A system with `peers` gets rows of its own, where it is judged against the best of them. It is not judged against `shownWith`. */
export const SYSTEMS = {
  tocsin: {
    label: "Tocsin",
    scenarios: [...QUEUE_WORK, ...JOB_WORK, "payload", "topics", "isolation", "growth", "churn"],
    peers: ["bullmq", "pg-boss"],
    shownWith: ["tocsin-unary", "leveldb"],
    version: () => versionAt("../../.."),
  },
  "tocsin-postgres": {
    label: "Tocsin on PostgreSQL",
    scenarios: [...QUEUE_WORK, ...JOB_WORK, "burst-pending", "isolation"],
    peers: ["pg-boss"],
  },
  "tocsin-unary": { label: "plain unary Arm", scenarios: ["single"] },
  "worker-typescript": { label: "the TypeScript worker", scenarios: ["workers"], peers: [] },
  "worker-go": {
    label: "the Go worker",
    scenarios: ["workers"],
    peers: ["worker-typescript"],
    version: () => `on ${outputOf("go", "env", "GOVERSION")}`,
  },
  "worker-python": {
    label: "the Python worker",
    scenarios: ["workers"],
    peers: ["worker-typescript"],
    version: () => `on ${outputOf("python3", "-c", PYTHON_VERSIONS)}`,
  },
  "worker-asyncio": { label: "the asyncio worker", scenarios: ["workers"], peers: ["worker-typescript"] },
  "tocsin-http": { label: "an HTTP target", scenarios: ["http"], peers: ["node-http"] },
  "node-http": { label: "bare node:http", scenarios: ["http"] },
  leveldb: {
    label: "bare LevelDB",
    scenarios: ["batch", "single", "lateness"],
    version: () => `(level ${versionAt("../../../node_modules/level")})`,
  },
  bullmq: {
    label: "BullMQ",
    scenarios: [...QUEUE_WORK, ...JOB_WORK],
    version: () => `${installed("bullmq")} on Redis ${redisVersion()}`,
  },
  "pg-boss": {
    label: "pg-boss",
    scenarios: [...QUEUE_WORK, "burst-pending"],
    version: () => `${installed("pg-boss")} on PostgreSQL ${postgresVersion()}`,
  },
  "tocsin-schedule": {
    label: "tocsin/schedule",
    scenarios: ["next", "count", "rrule"],
    peers: ["croner", "cron-parser", "rrule-temporal"],
  },
  croner: { label: "croner", scenarios: ["next", "count"], version: () => installed("croner") },
  "cron-parser": { label: "cron-parser", scenarios: ["next"], version: () => installed("cron-parser") },
  "rrule-temporal": { label: "rrule-temporal", scenarios: ["rrule"], version: () => installed("rrule-temporal") },
};
