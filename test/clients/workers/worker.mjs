// The TypeScript client's worker for the conformance suite. README.md beside it has the protocol.
import { createInterface } from "node:readline";
import { toJson } from "@bufbuild/protobuf";
import { ValueSchema } from "@bufbuild/protobuf/wkt";
import { createClient, PermanentError, RetryLater } from "../../../dist/client/index.js";

const settings = JSON.parse(process.argv[2] ?? "{}");
const client = createClient();
const print = (event, fields) => console.log(JSON.stringify({ event, ...fields }));

const gates = new Map();
function gateOf(name) {
  if (!gates.has(name)) {
    const gate = {};
    gate.opened = new Promise((resolve) => {
      gate.open = resolve;
    });
    gates.set(name, gate);
  }
  return gates.get(name);
}

const putOff = new Set();
const ORDERS = {
  return: ({ value }) => value,
  wait: ({ deaf }, name, signal) =>
    new Promise((resolve, reject) => {
      gateOf(name).opened.then(resolve);
      if (deaf) return;
      signal.addEventListener("abort", () => {
        print("cancelled", { name });
        reject(signal.reason);
      });
    }),
  throw({ message }) {
    throw new Error(message);
  },
  panic: () => Promise.reject(undefined),
  permanent({ message, value }) {
    throw new PermanentError(message, { result: value });
  },
  later({ ms }, name) {
    if (putOff.has(name)) return;
    putOff.add(name);
    throw new RetryLater(ms);
  },
  crash: () => process.exit(3),
  unkeepable() {
    const cycle = {};
    cycle.self = cycle;
    return cycle;
  },
};

function obey(start, signal) {
  print("start", start);
  const { name, attempt, payload } = start;
  if (attempt >= (payload?.until ?? Infinity)) return;
  return ORDERS[payload?.do]?.(payload, name, signal);
}

const nameOf = ({ timer }) => (timer.case === "job" ? timer.value.id : timer.value.claimId);

function handle(fire, { signal }) {
  const { attempt, idempotencyKey: key, topic, traceparent } = fire;
  const { payload: value, dryRun = false } = fire.timer.value;
  const payload = value ? toJson(ValueSchema, value) : null;
  return obey({ name: nameOf(fire), attempt, key, topic, payload, traceparent, dryRun, route: "" }, signal);
}

function routes(kind) {
  const routeOf = (routeName) => ({
    dryRuns: settings.dryRunRoutes?.includes(routeName) ?? false,
    handler: (
      { jobId: name, attempt, idempotencyKey: key, topic, payload = null, traceparent = "", dryRun },
      context,
    ) =>
      obey({ name, attempt, key, topic, payload, traceparent, dryRun, route: `${kind}:${routeName}` }, context.signal),
  });
  return Object.fromEntries((settings[kind] ?? []).map((name) => [name, routeOf(name)]));
}

const counted = new Set();
let startCount = 0;
let earliestMs;
function count(fire) {
  earliestMs ??= Date.now();
  counted.add(fire.idempotencyKey);
  if (++startCount !== settings.count) return;
  print("counted", { distinct: counted.size, earliestMs });
  counted.clear();
  startCount = 0;
  earliestMs = undefined;
}

const COMMANDS = {
  async arm({ source, id, atMs, ttlSeconds, payload, topic, traceparent }) {
    const claim = { id, expiresAt: atMs === undefined ? undefined : new Date(atMs), ttlSeconds, payload };
    const { armedCount } = await client.arm({ source, claims: [claim] }, { topic, traceparent });
    return { armedCount };
  },
  cancel: async ({ source, ids }) => ({ cancelledCount: (await client.cancel(source, ids)).cancelledCount }),
  async putJob({ id, cron, everyMs, payload, timeoutMs, topic }) {
    const schedule = cron ?? { every: { interval: everyMs } };
    const { job } = await client.putJob({ id, schedule, payload, timeout: timeoutMs, topic });
    return { revision: job.revision };
  },
};

const { topics, concurrency, maxInFlight, ackTimeoutMs, dryRuns, closeTimeoutMs, byId, byTopic, quiet } = settings;
const handler = byId || byTopic ? { byId: routes("byId"), byTopic: routes("byTopic") } : quiet ? count : handle;
process.once("SIGTERM", () => client.close({ timeout: closeTimeoutMs }));

createInterface({ input: process.stdin }).on("line", (line) => {
  const [[command, argument]] = Object.entries(JSON.parse(line));
  if (command === "release") return gateOf(argument).open();
  COMMANDS[command](argument).then(
    (result) => print("done", { result }),
    ({ message }) => print("failed", { message }),
  );
});

try {
  const onError = ({ message }) => print("error", { message });
  const options = { topics, concurrency, maxInFlight, ackTimeout: ackTimeoutMs, dryRuns, onError };
  const subscription = client.subscribe(handler, options);
  // A refusal rejects `closed` too.
  subscription.ready.then(
    () => print("ready"),
    () => {},
  );
  await subscription.closed;
  print("closed");
} catch ({ message }) {
  print("refused", { message });
  process.exitCode = 1;
}
// Nothing else may keep the process alive.
process.stdin.destroy();
