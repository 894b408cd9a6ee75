// What users, subscribers and the machine do. Names are few and times lie on a grid, so that they collide often.

const SOURCES = ["s", "s2"];
const CLAIMS = ["a", "b", "c"];
export const JOBS = ["j", "j2", "k"];
const TOPICS = ["red", "blue"];
const STREAMS = ["x", "y", "z"];
const PAYLOADS = [undefined, undefined, "1", JSON.stringify("long".repeat(70))];
const GRID_MS = 5000;

/** By name: a weight, the part of the model that answers it if it is a call, and its parameters. */
const ACTIONS = {
  arm: [
    12,
    "deadlines",
    (random, world) => ({ topic: random.pick([...TOPICS, undefined]), bundles: bundles(random, world) }),
  ],
  cancel: [
    2,
    "deadlines",
    (random, world) => ({
      source: random.pick(SOURCES),
      claimIds: some(random, CLAIMS),
      withdraw: withdraws(random, world, 50),
    }),
  ],
  put: [7, "jobs", put],
  pause: [1, "jobs", anyJob],
  resume: [2, "jobs", anyJob],
  delete: [1, "jobs", anyJob],
  run: [2, "jobs", (random) => ({ ...anyJob(random), requestId: random.pick([undefined, "r1", "r2"]) })],
  ack: [18, "fires", (random, world) => ({ acks: random.list(1, 4, () => ack(random, world)) })],
  extend: [
    2,
    "fires",
    (random, world) => ({ ...delivery(random, world), ackTimeoutMs: random.pick([undefined, 9000]) }),
  ],
  recover: [3, "fires", recover],
  tick: [14, undefined, anyBatch],
  tickAndAssign: [14, undefined, anyBatch],
  stepClock: [18, undefined, (random) => ({ byMs: clockStepMs(random) })],
  subscribe: [5, undefined, subscribe],
  leave: [1, undefined, anyStream],
  drain: [1, undefined, anyStream],
  stall: [3, undefined, (random) => ({ ...anyStream(random), isStalled: random.chance(50) })],
};
/** Drawn apart from the others, in the seeds that have backfills. */
const BACKFILL_ACTIONS = {
  backfill: [5, "backfills", backfill],
  cancelBackfill: [1, "backfills", (random, { model }) => ({ id: random.pick([...model.backfills.byId.keys()]) })],
};
const WEIGHTED_NAMES = Object.entries(ACTIONS).flatMap(([name, [weight]]) => Array(weight).fill(name));

export function randomSettings(random) {
  return {
    minFireIntervalMs: random.pick([0, 0, 20_000]),
    retentionMs: random.pick([5000, 20_000, 60_000]),
    failedRetentionMs: random.pick([undefined, undefined, 90_000]),
  };
}

/** One action or several at once, perhaps with a fault of the disk; or a restart. */
export function randomStep(random, world) {
  const fault = (kind) => ({ kind, afterWrites: random.pick([0, 0, 1, 2]), lands: random.chance(50) });
  if (random.chance(1)) {
    return { restart: random.pick(["stop", "kill"]), fault: random.chance(30) ? fault("crash") : undefined };
  }
  const hasReplicas = world.replicaCount > 1;
  if (hasReplicas && random.chance(2)) {
    return { restart: random.pick(["stop", "kill"]), replica: random.int(0, world.replicaCount - 1) };
  }
  const actions = random.list(1, random.chance(30) ? 6 : 1, () => randomAction(random, world));
  if (world.hasBulkRecovery && random.chance(12)) addOutage(actions, world);
  if (world.hasBulkRecovery && random.chance(10)) addBulkRecovery(actions, random, world);
  // A large Arm takes many writes before its switch, so it needs ticks and faults that come late.
  const hasLargeArm = world.hasLargeArms && actions.some(({ part }) => part === "deadlines");
  if (hasLargeArm && random.chance(50)) {
    const replica = random.int(0, world.replicaCount - 1);
    actions.push({ name: "tickAndAssign", maxBatch: random.int(1, 4), delay: random.int(300, 3000), replica });
  }
  const lateFault = hasLargeArm &&
    random.chance(30) && { ...fault(random.pick(["failure", "crash"])), afterWrites: random.int(3, 10) };
  // The history can tell only one deletion from the engine's own transactions.
  const deletion = actions.find(({ name }) => name === "delete");
  return {
    actions: actions.filter((action) => action.name !== "delete" || action === deletion),
    latency: random.pick([0, 10, 100, 400]),
    fault:
      lateFault ||
      (random.chance(actions.length > 1 ? 15 : 4) ? fault(random.pick(["failure", "failure", "crash"])) : undefined),
    ...(hasReplicas && { hintDelay: random.pick([undefined, 0, 50, 500]), polls: random.chance(40) }),
  };
}

function randomAction(random, world) {
  if (world.hasTopicControls && random.chance(7)) return controlTopic(random, world);
  const name = backfillActionName(random, world) ?? random.pick(WEIGHTED_NAMES);
  const [, part, parameters] = ACTIONS[name] ?? BACKFILL_ACTIONS[name];
  const action = { name, part, delay: random.chance(60) ? 0 : random.int(1, 200), ...parameters(random, world) };
  if (world.replicaCount === 1) return action;
  // A stream stays with its replica, while any replica takes a call.
  const replica = action.stream ? STREAMS.indexOf(action.stream) : random.int(0, 5);
  return { ...action, replica: replica % world.replicaCount };
}

function backfillActionName(random, { hasBackfills, model }) {
  if (!hasBackfills) return undefined;
  if (random.chance(BACKFILL_ACTIONS.backfill[0])) return "backfill";
  return model.backfills.byId.size > 0 && random.chance(BACKFILL_ACTIONS.cancelBackfill[0])
    ? "cancelBackfill"
    : undefined;
}

function backfill(random, world) {
  const endAtMs = nearMs(random, world, -8, 1);
  const id = random.pick([...world.model.jobs.byId.keys()]) ?? anyJob(random).id;
  return { id, startAtMs: endAtMs - random.pick([20_000, 60_000, 300_000, 900_000]), endAtMs };
}

function controlTopic(random, { replicaCount }) {
  const name = random.pick(["pauseTopic", "resumeTopic", "resumeTopic", "limitTopic", "limitTopic"]);
  const rate = { count: random.pick([0, 1, 2]), perMs: random.pick([GRID_MS, 60_000]) };
  const limits = name === "limitTopic" && (random.chance(60) ? { maxInFlight: random.int(0, 2) } : { rate });
  const [delay, replica] = [random.chance(60) ? 0 : random.int(1, 200), random.int(0, replicaCount - 1)];
  return { name, part: "topics", topic: random.pick(TOPICS), ...limits, delay, replica };
}

function anyBatch(random) {
  return { maxBatch: random.pick([1, 2, 3, 100, 100]) };
}

function clockStepMs(random) {
  if (random.chance(15)) return -random.pick([1, 1000, GRID_MS, 30_000, 90_000, 200_000]);
  return random.chance(6)
    ? random.pick([65_000, 130_000, 300_000])
    : random.pick([1, 999, 1000, 4999, GRID_MS, 10_000, 20_000]);
}

function nearMs(random, { clock }, leastSteps = -3, mostSteps = 6) {
  return (Math.floor(clock.nowMs() / GRID_MS) + random.int(leastSteps, mostSteps)) * GRID_MS;
}

function some(random, choices) {
  return choices.filter(() => random.chance(40));
}

function bundles(random, world) {
  return random.list(1, 2, () => ({
    source: random.pick(SOURCES),
    replace: random.chance(15),
    withdraw: withdraws(random, world, 25),
    claims: random.list(0, 3, () => ({
      id: random.chance(3) ? "" : random.pick(CLAIMS),
      payloadJson: random.pick(PAYLOADS),
      ...expiry(random, world),
    })),
  }));
}

/** A large Arm withdraws after its switch, where the model does all at once. test/engine/large-arms.test.ts has that. */
function withdraws(random, world, percent) {
  return random.chance(percent) && !world.hasLargeArms;
}

function expiry(random, world) {
  if (random.chance(60)) return { expiresAtMs: nearMs(random, world) };
  const ttlFromMs = random.chance(50) ? nearMs(random, world) : undefined;
  return { ttlSeconds: random.pick([undefined, -1, 0, 5, 30]), ttlFromMs };
}

function anyJob(random) {
  return { id: random.pick(JOBS) };
}

/** A new definition, or the stored one with up to two fields drawn again. */
function put(random, world) {
  const { id } = anyJob(random);
  const fresh = definition(random, world);
  const stored = random.chance(75) ? world.model.jobs.byId.get(id)?.definition : undefined;
  const changed = random.list(0, 2, () => random.pick(Object.entries(fresh)));
  const merged = { ...(stored ?? fresh), ...Object.fromEntries(changed) };
  if (merged.endAtMs < merged.startAtMs) merged.endAtMs = undefined;
  return { id, definition: merged, expectedRevision: random.chance(10) ? random.int(0, 2) : undefined };
}

function definition(random, world) {
  const intervalMs = random.pick([10_000, 25_000, 45_000]);
  return {
    schedule: random.pick([
      { atMs: nearMs(random, world) },
      { intervalMs },
      { intervalMs, anchorMs: nearMs(random, world) },
      { minuteStep: random.pick([1, 1, 2, 7]) },
    ]),
    topic: random.pick(TOPICS),
    payloadJson: random.pick([undefined, "1", "2"]),
    catchUp: random.pick(["once", "all", "skip"]),
    overlap: random.pick(["allow", "wait", "skip", "replace"]),
    jitterMs: random.pick([0, 0, 3000, 60_000]),
    startAtMs: random.chance(20) ? nearMs(random, world) : undefined,
    endAtMs: random.chance(30) ? nearMs(random, world, 0, 20) : undefined,
    maxRuns: random.pick([undefined, undefined, 1, 4]),
    maxAttempts: random.pick([1, 2, 3, 20]),
    deleteAfterRun: random.chance(25),
    firstRetryDelayMs: random.pick([undefined, undefined, 4000]),
    longestRetryDelayMs: random.pick([undefined, undefined, 5000]),
    lateAfterMs: random.pick([undefined, undefined, undefined, 15_000]),
    startPaused: random.chance(10),
  };
}

/** Mostly a delivery that is still held; else an old one, or any fire by its id alone. */
function delivery(random, { deliveries, model }) {
  const recent = deliveries.slice(-20);
  const held = recent.filter(({ fireId }) => model.fires.byId.get(fireId)?.state === "delivered");
  const chosen = random.chance(80) ? random.pick(held.length > 0 && random.chance(75) ? held : recent) : undefined;
  return chosen ?? { fireId: random.pick([...model.fires.byId.keys(), "unknown"]) };
}

function ack(random, world) {
  const outcome = random.pick([
    {},
    {},
    { resultJson: "true" },
    { error: "failed" },
    { error: "busy", backoffMs: 3000 },
    { error: "failed", resultJson: "3" },
    { error: "hopeless", permanent: true },
    { retryAfterMs: random.pick([0, GRID_MS]) },
  ]);
  const ends = outcome.error ? outcome.permanent : outcome.retryAfterMs === undefined;
  const conclusive = world.hasConclusiveAcks && ends && random.chance(40);
  const ended =
    conclusive && random.pick(world.model.fires.where(({ state }) => state === "skipped" || state === "failed"));
  const subject = ended && random.chance(60) ? { fireId: ended.id } : delivery(random, world);
  return { ...subject, ...outcome, ...(conclusive && { conclusive }) };
}

function recover(random, world) {
  const failed = random.pick(world.model.fires.where(({ state }) => state === "failed"));
  return { fireId: failed?.id ?? delivery(random, world).fireId, resultJson: random.pick([undefined, undefined, "0"]) };
}

export const MAX_ATOMIC_ACKS = 128;

/** Fails every unfinished fire, so that a recovery has several to choose from. */
function addOutage(actions, { model }) {
  const fires = model.fires.where(({ finishedAtMs }) => finishedAtMs === undefined);
  const acks = fires.map(({ id }) => ({ fireId: id, error: "down", permanent: true }));
  // The engine writes a longer Ack in parts, and the model takes each call for one transaction.
  while (acks.length > 0) actions.push({ name: "ack", part: "fires", acks: acks.splice(0, MAX_ATOMIC_ACKS) });
}

/** Beside the step's other actions, or in their place, where the model can foretell all that it does. */
function addBulkRecovery(actions, random, world) {
  const isAlone = random.chance(50);
  if (isAlone) actions.length = 0;
  const filters = [
    {},
    {},
    { topic: random.pick(TOPICS) },
    { jobId: random.pick(JOBS) },
    { source: random.pick(SOURCES) },
  ];
  actions.push({
    name: "recoverMany",
    part: "recovery",
    isAlone,
    delay: random.int(0, 200),
    all: true,
    query: random.pick(filters),
    failedByMs: random.chance(25) ? nearMs(random, world, -4, 0) : undefined,
    ...random.pick([{}, { spreadMs: 20_000 }, { spreadMs: 200_000 }, { discard: true }, { dryRun: true }]),
    ...(world.replicaCount > 1 && { replica: random.int(0, world.replicaCount - 1) }),
  });
}

function anyStream(random) {
  return { stream: random.pick(STREAMS) };
}

function subscribe(random) {
  const [maxInFlight, ackTimeoutMs] = [random.pick([1, 2, 5]), random.pick([1000, 10_000, 60_000])];
  return {
    ...anyStream(random),
    options: { topics: some(random, TOPICS), maxInFlight, concurrency: random.pick([undefined, 2]), ackTimeoutMs },
  };
}
