// Has a release write what upgrade.test.ts opens: a LevelDB folder, a PostgreSQL dump, and a backup of each.
//
//   npm run build && node test/store/releases/make.mjs COMMIT [BUILT_CHECKOUT]
//
// It builds the commit unless it is given a checkout that is built, and needs PostgreSQL and pg_dump. It only calls the release's
// command and API, and kills its server with fires in flight. Run it once for each release, and commit the result.
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { FireService } from "../../../dist/gen/tocsin/v1/fire_service_pb.js";
import { startPostgres } from "../../support/postgres.mjs";
import { freePort, startServerProcess } from "../../support/server-process.mjs";

const T = Date.parse("2030-01-01T00:00:00Z");
const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
/** Each is a page of its own, and together they are more than one slice of a migration. */
const FAILED_RUNS = 300;
const at = (ms) => new Date(T + ms).toISOString();

const [commit, built] = process.argv.slice(2);
if (!commit) throw new Error("usage: make.mjs COMMIT [BUILT_CHECKOUT]");
const work = mkdtempSync(join(tmpdir(), "tocsin-release-"));
process.once("exit", () => rmSync(work, { recursive: true, force: true }));
const command = resolve(built ?? build(), "dist/cli/main.js");
const output = fileURLToPath(new URL(commit, import.meta.url));
mkdirSync(output);

const watched = join(work, "watched");
mkdirSync(watched);
const watchedClaims = [0, 30 * DAY].map((ms, index) => ({ id: `watched-${index}`, expiresAt: at(ms) }));
writeFileSync(join(watched, "bundle.json"), JSON.stringify({ source: "file", claims: watchedClaims }));

await fill(join(work, "level"), join(output, "level.backup.gz"));
cpSync(join(work, "level"), join(output, "level"), {
  recursive: true,
  filter: (path) => !/LO(CK|G|G\.old)$/.test(path),
});

const postgres = await startPostgres();
try {
  await fill(`${postgres.url}?schema=released_schema`, join(output, "postgres.backup.gz"));
  const flags = ["--schema=released_schema", "--no-owner", "--rows-per-insert=1000", postgres.url];
  const dump = execFileSync("pg_dump", flags, { encoding: "utf8" });
  // Without psql's own commands, and settings that older servers do not know.
  writeFileSync(join(output, "postgres.sql.gz"), gzipSync(dump.replace(/^(\\|SET ).*\n/gm, "")));
} finally {
  await postgres.close();
}

function build() {
  const checkout = join(work, "checkout");
  mkdirSync(checkout);
  execFileSync("git", ["archive", "--output", join(work, "release.tar"), commit]);
  execFileSync("tar", ["-xf", "../release.tar"], { cwd: checkout });
  execFileSync("npm", ["ci"], { cwd: checkout, stdio: "inherit" });
  return checkout;
}

async function fill(store, backupFile) {
  let server = await serve(store, 0);
  await addDeadlines(server);
  await addJobs(server);
  await addBatches(server);

  // A dry run is removed once it is answered, so only a crash leaves one behind. It fails at the next start or tick.
  const dryRuns = await server.subscribe({ topics: ["dry"], dryRuns: true });
  await server.putJob("dry", { topic: "dry" });
  server.call("JobService/SimulateJob", { id: "dry" }).catch(() => {});
  await dryRuns.next();
  await server.kill();
  server = await serve(store, 3 * HOUR);
  await server.tick(3 * HOUR);

  const held = await server.subscribe({ topics: ["held"] });
  await server.arm("held", { held: 0 }, "held");
  await server.tick(3 * HOUR);
  await held.next();
  await server.putJob("orphan", { topic: "held" });
  await server.call("JobService/RunJob", { id: "orphan" });
  await held.next();
  await server.call("JobService/DeleteJob", { id: "orphan" });
  execFileSync(process.execPath, [command, "backup", backupFile, "--address", server.address], { stdio: "ignore" });
  await server.kill();
}

/** One page holds fires in several states, of which a failed one finished first. */
async function addDeadlines(server) {
  await server.arm("s", { failed: 0, done: 0, large: 0, retried: 0, waiting: 0, 'é\0"😀': 0, pending: 30 * DAY });
  const fired = await server.tick(0);
  const ack = (claimId, outcome) =>
    server.ack(
      fired.filter((fire) => fire.deadline.claimId === claimId),
      outcome,
    );
  await ack("failed", { error: "no", permanent: true, result: { exitCode: 3 } });
  await server.arm("s", { done: 1000 });
  await server.tick(1000);
  await ack("done", { result: [1] });
  await ack("watched-0", {});
  await ack("large", { error: "long ".repeat(100), permanent: true, result: "long ".repeat(100) });
  await ack("retried", { error: "not yet" });
}

async function addJobs(server) {
  const hourly = { cron: { expression: "0 * * * *" } };
  const times = [{ hour: 9, minute: 30 }];
  await server.putJob("late", { schedule: hourly, catchUp: "CATCH_UP_SKIP" });
  await server.putJob("overlap", { schedule: hourly, catchUp: "CATCH_UP_ALL", overlap: "OVERLAP_SKIP" });
  await server.putJob("once", { schedule: { at: { time: at(MINUTE) } }, deleteAfterRun: true });
  await server.putJob("every", { schedule: { every: { interval: "86400s" } }, overlap: "OVERLAP_WAIT" });
  await server.putJob("weekly", { schedule: { weekly: { daysOfWeek: [1], times } }, mode: "JOB_MODE_TEST" });
  await server.putJob("monthly", { schedule: { monthly: { daysOfMonth: [15], times } } });
  await server.call("JobService/PauseJob", { id: "monthly" });
  await server.putJob("full", {
    schedule: { timezone: "Europe/Berlin", daily: { times } },
    description: "two\nlines",
    payload: { text: "long ".repeat(100) },
    jitter: "5s",
    startAt: at(DAY),
    endAt: at(9 * DAY),
    maxRuns: 5,
    maxAttempts: 3,
  });
  await server.call("JobService/RunJob", { id: "full" });
  await server.tick(2 * HOUR + 30 * MINUTE);

  await server.putJob("deleted");
  await server.call("JobService/RunJob", { id: "deleted" });
  await server.call("JobService/DeleteJob", { id: "deleted" });

  await server.putJob("failing");
  const runs = [];
  for (let count = 0; count < FAILED_RUNS; count++) {
    runs.push((await server.call("JobService/RunJob", { id: "failing", requestId: count ? "" : "first" })).fire);
  }
  await server.ack(runs, { error: "no", permanent: true });
}

async function addBatches(server) {
  await server.putJob("batched");
  const start = (fields) => server.call("JobService/StartBatch", { jobId: "batched", count: 2, ...fields });
  await start({ interval: "1s" });
  await start({ interval: "864000s", requestId: "slow" });
  await server.call("JobService/CancelBatch", { id: (await start({})).batch.id });
  await server.tick(2 * HOUR + 31 * MINUTE);
  await server.tick(2 * HOUR + 32 * MINUTE);
}

async function serve(store, nowMs) {
  const address = `127.0.0.1:${await freePort()}`;
  const flags = ["--listen", address, "--store", store, "--manual-clock", at(nowMs), "--watch", watched];
  const args = [command, "serve", ...flags, "--min-fire-interval", "1d"];
  const { stop } = await startServerProcess(process.execPath, args, /listening/);
  const fires = createClient(FireService, createConnectTransport({ baseUrl: `http://${address}`, httpVersion: "1.1" }));

  async function call(method, message) {
    const headers = { "content-type": "application/json" };
    const body = JSON.stringify(message);
    const response = await fetch(`http://${address}/tocsin.v1.${method}`, { method: "POST", headers, body });
    if (!response.ok) throw new Error(`${method}: ${await response.text()}`);
    return response.json();
  }
  return {
    address,
    call,
    kill: () => stop("SIGKILL"),
    tick: async (ms) => (await call("SchedulerService/Tick", { now: at(ms) })).fired ?? [],
    ack: (acked, outcome) => call("FireService/Ack", { acks: acked.map(({ id }) => ({ fireId: id, ...outcome })) }),
    putJob: (id, fields) =>
      call("JobService/PutJob", { job: { id, schedule: { at: { time: at(999 * DAY) } }, ...fields } }),
    arm(source, times, topic) {
      const claims = Object.entries(times).map(([id, ms]) => ({ id, expiresAt: at(ms) }));
      return call("SchedulerService/Arm", { topic, bundles: [{ source, claims }] });
    },
    /** Resolves once the stream is live. Its `next` waits for a delivery. */
    async subscribe(request) {
      const stream = fires.subscribe(request)[Symbol.asyncIterator]();
      await stream.next();
      return stream;
    },
  };
}
