// The other caller: a topic with ten fires a second, and its subscriber. It has a process of its own, so that the
// noisy caller's work in its client does not count as lateness. It samples the server's memory for the same reason.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { createClient } from "../../../dist/client/index.js";
import { preciseNowMs } from "../deliveries.mjs";
import { anonymousRssBytes } from "../footprint.mjs";
import { itemIdOf, LATENESS_SUBSCRIBER } from "../systems/tocsin.mjs";

const TOPIC = "quiet";
const GAP_MS = 100;
const ARMED_AHEAD_MS = 15 * 60_000;
const RSS_SAMPLE_MS = 20;
const PATIENCE_MS = 30_000;

for (const event of ["SIGINT", "SIGTERM", "disconnect"]) process.once(event, () => process.exit(1));

const [address, pid] = process.argv.slice(2);
const client = createClient({ address });
const lateMsByDueAt = new Map();
let otherCount = 0;
let rssBytes = 0;
let subscription;
let fault;

const sampler = setInterval(() => {
  rssBytes = Math.max(rssBytes, anonymousRssBytes(pid));
}, RSS_SAMPLE_MS);

// Every whole second is among the times, so one fire is due at the very instant of a cron job.
const firstDueAtMs = Math.ceil((Date.now() + 1000) / GAP_MS) * GAP_MS;
const dueTimes = Array.from({ length: ARMED_AHEAD_MS / GAP_MS }, (_, index) => firstDueAtMs + index * GAP_MS);

function onFire(fire) {
  if (fire.topic !== TOPIC) return void otherCount++;
  const dueAtMs = Number(itemIdOf(fire));
  if (Date.now() < dueAtMs) fault ??= "a quiet fire was delivered early";
  // A stalled server can time out a delivery and repeat it, which is allowed. A second first attempt is not.
  if (!lateMsByDueAt.has(dueAtMs)) lateMsByDueAt.set(dueAtMs, preciseNowMs() - dueAtMs);
  else if (fire.attempt === 1) fault ??= "a quiet fire was made twice";
}

const commands = {
  /** Takes the quiet topic and these, as one worker. */
  async subscribe(otherTopics) {
    await subscription?.close();
    subscription = client.subscribe(onFire, { ...LATENESS_SUBSCRIBER, topics: [TOPIC, ...otherTopics] });
    await subscription.ready;
  },
  /** Resolves once fires flow. */
  async start() {
    await commands.subscribe([]);
    const claims = dueTimes.map((dueAtMs) => ({ id: String(dueAtMs), expiresAt: dueAtMs }));
    await client.arm({ source: TOPIC, claims }, { topic: TOPIC });
    while (lateMsByDueAt.size < 5) await sleep(GAP_MS);
  },
  otherCount: () => otherCount,
  /** The lateness of each fire that was due in the span. One that does not come counts as late as it is by then. */
  async report({ fromMs, toMs }) {
    assert(toMs <= dueTimes.at(-1), "the quiet topic ran out of fires");
    const due = dueTimes.filter((dueAtMs) => dueAtMs >= fromMs && dueAtMs <= toMs);
    const missing = () => due.filter((dueAtMs) => !lateMsByDueAt.has(dueAtMs)).length;
    while (missing() > 0 && Date.now() < toMs + PATIENCE_MS) await sleep(GAP_MS);
    assert(!fault, fault);
    const latenessMs = due.map((dueAtMs) => lateMsByDueAt.get(dueAtMs) ?? Date.now() - dueAtMs);
    return { latenessMs, undelivered: missing(), rssBytes };
  },
  /** Leaves no quiet deadline pending, so that the store's count is the noisy caller's alone. */
  cancel: () => client.cancel(TOPIC),
  stop() {
    clearInterval(sampler);
    return client.close();
  },
};

process.on("message", async ({ command, argument }) => process.send({ answer: await commands[command](argument) }));
process.send({});
