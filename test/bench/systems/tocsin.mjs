import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { startServerProcess } from "../../support/server-process.mjs";
import { cpuMsOf } from "../footprint.mjs";

const THIS_CHECKOUT = fileURLToPath(new URL("../../..", import.meta.url));
const SUBSCRIBE_OPTIONS = {
  throughput: { concurrency: 1000, maxInFlight: 10_000 },
  lateness: { concurrency: 100, maxInFlight: 1000 },
};

/** The built `tocsin serve` in its own process, with its defaults, and `tocsin/client` in this one. */
export async function open(
  folder,
  { store = join(folder, "store"), serveFlags = [], profile, checkout = THIS_CHECKOUT },
) {
  const { createClient } = await import(pathToFileURL(join(checkout, "dist/client/index.js")));
  const command = join(checkout, "dist/cli/main.js");
  const nodeFlags = profile ? ["--cpu-prof", "--cpu-prof-dir", profile] : [];
  const args = [...nodeFlags, command, "serve", "--listen", "127.0.0.1:0", "--store", store, ...serveFlags];
  let server;
  let client;
  let startCount = 0;
  const status = () => client.scheduler.getStatus({});

  async function start() {
    startCount++;
    server = await startServerProcess(process.execPath, args, /"msg":"listening"/);
    client = createClient({ address: JSON.parse(server.readyLine).url });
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
    async consume(onItem, goal) {
      const subscription = client.subscribe(({ timer }) => void onItem(timer.value.claimId), SUBSCRIBE_OPTIONS[goal]);
      await subscription.ready;
      // The status counts only what is synced.
      return { confirmed: async () => (await status()).unfinishedFires === 0, close: () => subscription.close() };
    },
    client: () => client,
    pid: () => server.pid,
    cpuMs: process.platform === "linux" ? () => cpuMsOf(process.pid) + cpuMsOf(server.pid) : undefined,
    startCount: () => startCount,
    store,
    start,
    close,
  };
}
