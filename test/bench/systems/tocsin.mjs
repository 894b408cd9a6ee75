import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { freePort, startServerProcess } from "../../support/server-process.mjs";
import { cpuMsOf } from "../footprint.mjs";
import { dailyAt } from "../workload.mjs";

const THIS_CHECKOUT = fileURLToPath(new URL("../../..", import.meta.url));

export const LATENESS_SUBSCRIBER = { concurrency: 100, maxInFlight: 1000 };

/** The id of the item that a fire is for. */
export const itemIdOf = ({ timer }) => (timer.case === "job" ? timer.value.id : timer.value.claimId);

/** The built `tocsin serve` in its own process, with its defaults, and `tocsin/client` in this one. */
export async function open(
  folder,
  { store = join(folder, "store"), serveFlags = [], probes, profile, inFlight, checkout = THIS_CHECKOUT },
) {
  const { createClient } = await import(pathToFileURL(join(checkout, "dist/client/index.js")));
  const command = join(checkout, "dist/cli/main.js");
  const nodeFlags = profile ? ["--cpu-prof", "--cpu-prof-dir", profile] : [];
  const args = [...nodeFlags, command, "serve", "--listen", "127.0.0.1:0", "--store", store, ...serveFlags];
  const probeAddress = probes && `127.0.0.1:${await freePort()}`;
  if (probes) args.push("--probe-listen", probeAddress);
  let server;
  let client;
  let startCount = 0;
  const url = () => JSON.parse(server.readyLine).url;
  const status = () => client.scheduler.getStatus({});

  async function start() {
    startCount++;
    server = await startServerProcess(process.execPath, args, /"msg":"listening"/);
    client = createClient({ address: url() });
    await status();
  }
  async function close() {
    await client.close();
    await server.stop();
  }
  const arm = (items, payloadOf) =>
    client.arm({
      source: items[0].source,
      claims: items.map(({ claimId, dueAtMs, number }) =>
        payloadOf
          ? { id: claimId, expiresAt: dueAtMs, payload: payloadOf(number) }
          : { id: claimId, expiresAt: dueAtMs },
      ),
    });

  await start();
  return {
    armBatch: arm,
    armOne: (item) => arm([item]),
    pending: async () => (await status()).pendingDeadlines,
    putJob: ({ claimId, dueAtMs }) => client.putJob({ id: claimId, schedule: dailyAt(dueAtMs) }),
    putJobs: (items) =>
      client.jobs.applyJobs({
        jobs: items.map(({ claimId, dueAtMs }) => ({
          id: claimId,
          schedule: { kind: { case: "cron", value: { expression: dailyAt(dueAtMs) } } },
        })),
      }),
    jobCount: async () => (await status()).jobs,
    async consume(onItem, goal, topics) {
      const limits =
        goal === "lateness" ? LATENESS_SUBSCRIBER : { concurrency: Math.min(1000, inFlight), maxInFlight: inFlight };
      const subscription = client.subscribe((fire) => void onItem(itemIdOf(fire)), { ...limits, topics });
      await subscription.ready;
      // The status counts only what is synced.
      return { confirmed: async () => (await status()).unfinishedFires === 0, close: () => subscription.close() };
    },
    client: () => client,
    url,
    metrics: async () => (await fetch(`http://${probeAddress}/metrics`)).text(),
    status,
    pid: () => server.pid,
    cpuMs: process.platform === "linux" ? () => cpuMsOf(process.pid) + cpuMsOf(server.pid) : undefined,
    startCount: () => startCount,
    store,
    start,
    close,
  };
}
