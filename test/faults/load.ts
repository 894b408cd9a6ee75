import { randomInt } from "node:crypto";
import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { onTestFinished } from "vitest";
import { Code } from "../../client/index.js";
import { connect, times, until } from "./rig.js";

const DAY_MS = 86_400_000;

/** `count` claims that share a time. */
export const claimsAt = (expiresAt, count) => times(count, (index) => ({ id: `c${index}`, expiresAt }));

/**
 * Writes deadlines and jobs, and works on their fires, through any outage. Each address gets writers and
 * subscribers of its own. `finish` lets the work run out and has the ledger check the first address.
 */
export async function startLoad(ledger, addresses) {
  const clients = addresses.map(connect);
  const ended = new AbortController();
  setMaxListeners(0, ended.signal);
  onTestFinished(() => ended.abort());
  const laterMs = Date.now() + DAY_MS;
  const soon = () => Date.now() + randomInt(-50, 400);
  let writing = true;
  let serial = 0;

  async function rideOut(error) {
    if (ended.signal.aborted) return;
    if (error.code !== Code.Unavailable) throw error;
    await sleep(20);
  }
  async function repeat(call) {
    for (;;) {
      try {
        return await call();
      } catch (error) {
        if (ended.signal.aborted) throw error;
        await rideOut(error);
      }
    }
  }
  const writes = [
    (client, name) => ledger.arm(client, name, claimsAt(soon(), randomInt(1, 30))),
    (client, name) => ledger.arm(client, name, claimsAt(soon(), randomInt(1, 30)), { repeat }),
    (client, name) => ledger.arm(client, name, claimsAt(laterMs, 2)),
    (client, name) => ledger.arm(client, name, claimsAt(soon(), 1)).then((cancel) => cancel()),
    // Too many for one transaction, as is their Cancel.
    (client, name) => sleep(1000).then(async () => (await ledger.arm(client, name, claimsAt(laterMs, 2500)))()),
    (client, id) => ledger.putJob(client, { id, atMs: soon(), maxAttempts: randomInt(2) ? 1 : undefined }),
    (client, name) => ledger.runJob(client, "at-most-once", name, repeat),
  ];
  async function keepWriting(client, write) {
    while (writing && !ended.signal.aborted) await write(client, `w${serial++}`).catch(rideOut);
  }
  // The client's own subscription hides a second delivery to a busy handler, and does not say when an ack is answered.
  async function keepReading(client) {
    const read = async () => {
      for await (const { fires } of client.fires.subscribe({}, { signal: ended.signal }))
        await ledger.work(client, fires);
    };
    while (!ended.signal.aborted) await read().catch(rideOut);
  }

  await ledger.putJob(clients[0], { id: "at-least-once", atMs: 0, everyMs: 100 });
  await ledger.putJob(clients[0], { id: "at-most-once", atMs: 0, everyMs: 100, maxAttempts: 1 });
  const writers = Promise.all(clients.flatMap((client) => writes.map((write) => keepWriting(client, write))));
  const readers = Promise.all(clients.map(keepReading));
  const subscriptions = clients.map((client) =>
    client.subscribe((fire) => ledger.receive(fire), { onError() {}, signal: ended.signal }),
  );
  const broken = Promise.all([writers, readers]);

  return {
    /** Resolves once that many more writes have been accepted, and as many more fires delivered. */
    progress(count) {
      const { accepted, deliveries } = ledger;
      const done = () => ledger.accepted >= accepted + count && ledger.deliveries >= deliveries + count;
      return Promise.race([until(done), broken]);
    },
    async finish() {
      writing = false;
      await writers;
      await Promise.race([until(() => repeat(() => ledger.isSettled(clients[0], laterMs))), broken]);
      // A late ack still turns a failed at-most-once fire into a done one, which must not happen during the check.
      await Promise.all(subscriptions.map((subscription) => subscription.close()));
      ended.abort();
      await readers;
      return ledger.check(clients[0]);
    },
  };
}
