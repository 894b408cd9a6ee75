import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { createClient } from "../../../dist/client/index.js";
import { startServerProcess } from "../../support/server-process.mjs";

const COMMAND = fileURLToPath(new URL("../../../dist/cli/main.js", import.meta.url));
const SUBSCRIBE_OPTIONS = {
  throughput: { concurrency: 1000, maxInFlight: 10_000 },
  lateness: { concurrency: 100, maxInFlight: 1000 },
};

/** The built `tocsin serve` in its own process, with its defaults, and `tocsin/client` in this one. */
export async function open(folder, { store = join(folder, "store"), serveFlags = [], profile }) {
  const nodeFlags = profile ? ["--cpu-prof", "--cpu-prof-dir", profile] : [];
  const args = [...nodeFlags, COMMAND, "serve", "--listen", "127.0.0.1:0", "--store", store, ...serveFlags];
  let server;
  let client;
  const status = () => client.scheduler.getStatus({});

  async function start() {
    server = await startServerProcess(process.execPath, args, /"msg":"listening"/);
    client = createClient({ address: JSON.parse(server.readyLine).url });
    await status();
  }
  async function close() {
    await client.close();
    await server.stop();
  }
  const arm = (items) =>
    client.arm({
      source: items[0].source,
      claims: items.map(({ claimId, dueAtMs }) => ({ id: claimId, expiresAt: dueAtMs })),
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
    store,
    start,
    close,
  };
}
