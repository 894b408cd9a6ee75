import { setImmediate } from "node:timers/promises";
import { expect, inject, onTestFinished, test } from "vitest";
import { TocsinError } from "../../core/errors.js";
import { Engine } from "../../server/engine/engine.js";
import { ManualClock } from "../../server/engine/manual-clock.js";
import { LARGE_ARM } from "../../server/engine/marks.js";
import { TopicLimit } from "../../server/engine/topic-limit.js";
import { Random } from "../simulation/random.js";
import { insert } from "../store/records.js";
import { T } from "../support/server.js";
import { freshStore } from "../support/stores.js";

const HOUR = 3_600_000;
const ALL = { limit: 10_000 };

/** A store for several engines. On PostgreSQL each has connections of its own. */
async function cluster() {
  const { open } = await freshStore();
  const clock = new ManualClock(T);
  const connect = async () => {
    const store = await open();
    onTestFinished(() => store.close());
    return store;
  };
  const store = await connect();
  /** `hooks.before` runs ahead of each of the engine's transactions, and `hooks.after` is given its changes. */
  const start = async (options = {}) => {
    const own = inject("postgresUrl") ? await connect() : store;
    const hooks = {};
    const overrides = {
      close: async () => (own === store ? undefined : own.close()),
      async transact(work) {
        if (hooks.before) await hooks.before();
        let changes = {};
        await own.transact(async (transaction) => {
          changes = await work(transaction);
          return changes;
        });
        await hooks.after?.(changes);
      },
    };
    const get = (_, name) => overrides[name] ?? (typeof own[name] === "function" ? own[name].bind(own) : own[name]);
    const settings = { clock, smallArmWeight: 4, countsActivity: false, onError: expect.unreachable, ...options };
    const engine = await Engine.start({ store: new Proxy({}, { get }), ...settings });
    onTestFinished(() => {
      hooks.before = hooks.after = undefined;
      return engine.close();
    });
    return Object.assign(engine, { hooks });
  };
  const pending = async () => (await store.listDeadlines({}, ALL)).records.map(lineOf).sort();
  const fired = async () =>
    (await store.listFires({}, ALL)).records
      .map(({ deadline, scheduledAtMs, topic, skipReason }) =>
        `${lineOf({ ...deadline, fireAtMs: scheduledAtMs, topic })} ${skipReason ?? ""}`.trim(),
      )
      .sort();
  const staged = async () => {
    const marks = [];
    for await (const part of store.snapshot()) marks.push(...part.marks);
    return marks.filter(({ scope }) => scope.startsWith("large-arm:"));
  };
  return { store, clock, start, pending, fired, staged };
}

function lineOf({ source, claimId, fireAtMs, topic, payloadJson = "", watchId = "" }) {
  return [`${source}/${claimId}@${fireAtMs - T}`, topic, payloadJson, watchId].filter(Boolean).join(" ");
}

/** A claim for each letter. */
function bundle(letters, afterMs, more = {}) {
  return { source: "s", claims: [...letters].map((id) => ({ id, expiresAtMs: T + afterMs })), ...more };
}

function lines(letters, afterMs, topic = "deadlines") {
  return [...letters].map((id) => `s/${id}@${afterMs} ${topic}`);
}

function phaseIn({ marks }) {
  const mark = marks.find(({ after }) => after?.scope === LARGE_ARM.scope);
  return mark && JSON.parse(mark.after.value).phase;
}

/** Runs `act` once, after the commit that takes the engine's large Arm into a phase, and holds the Arm meanwhile. */
function atPhase(engine, phase, act) {
  engine.hooks.after = async (changes) => {
    if (phaseIn(changes) !== phase) return;
    engine.hooks.after = undefined;
    await act();
  };
}

function die(engine) {
  engine.hooks.before = () => Promise.reject(new TocsinError("unavailable", "killed"));
}

function randomCall(random, nowMs) {
  const ids = ["a", "b", "c", "d", "e", "f", "é"];
  const source = () => random.pick(["s", "s", "t", "u"]);
  const limit = random.pick([undefined, undefined, new TopicLimit(["x"]), new TopicLimit(["x", "deadlines"])]);
  if (random.chance(15)) {
    const claimIds = random.list(0, 6, () => random.pick(ids));
    return ["cancel", { source: source(), claimIds, withdraw: random.chance(50), limit }];
  }
  const claim = () => ({
    id: random.chance(3) ? "" : random.pick(ids),
    payloadJson: random.pick([undefined, undefined, '"\\u0000"']),
    ...random.pick([
      ...[0, 10, 20, 30].map((ms) => ({ expiresAtMs: nowMs - (nowMs % 10) + ms })),
      { ttlSeconds: 1 },
      { ttlSeconds: Number.NaN },
      {},
    ]),
  });
  const bundles = random.list(1, 5, () => ({
    source: source(),
    claims: random.list(0, 5, claim),
    replace: random.chance(35),
    withdraw: random.chance(35),
    fromManifest: random.chance(20),
    topic: random.pick([undefined, undefined, undefined, "x"]),
  }));
  const topic = random.pick([undefined, undefined, "x", limit ? "x" : "y"]);
  return ["arm", { bundles, topic, limit, watchId: random.pick([undefined, undefined, "w"]) }];
}

test.each([1, 2, 3])(
  "slices answer and store what one transaction does, whoever takes them (seed %i)",
  async (seed) => {
    const random = new Random(seed);
    const [whole, sliced] = [await cluster(), await cluster()];
    const reference = await whole.start({ smallArmWeight: 2000 });
    const [engine, other] = [await sliced.start({ smallArmWeight: 2 * seed }), await sliced.start()];
    for (let round = 0; round < 30; round++) {
      const nowMs = T + 5 * round;
      for (const { clock } of [whole, sliced]) clock.set(nowMs);
      const [name, request] = randomCall(random, nowMs);
      const outcomeOn = ({ deadlines }) => deadlines[name](request).catch(({ code }) => code);
      // From the switch on, a tick or another replica cuts in between the steps.
      engine.hooks.after = async (changes) => {
        if (!["sweep", "apply", "withdraw"].includes(phaseIn(changes))) return;
        if (ticks && random.chance(50)) await other.tickAndAssign(random.int(1, 4));
        if (random.chance(10)) await other.deadlines.list({}, ALL);
      };
      const ticks = random.chance(60);
      expect(await outcomeOn(engine)).toEqual(await outcomeOn(reference));
      for (const { clock } of [whole, sliced]) clock.set(nowMs + 1);
      if (ticks) for (const ticking of [engine, reference]) await ticking.tickAndAssign(100);
      expect([await sliced.pending(), await sliced.fired()]).toEqual([await whole.pending(), await whole.fired()]);
    }
    expect(await sliced.staged()).toEqual([]);
  },
);

test("a crash after any transaction leaves all of an Arm or none, and nothing staged for long", async () => {
  const [before, after] = [lines("abcdef", HOUR * 9), lines("efghi", HOUR * 10)];
  const { clock, start, staged } = await cluster();
  const survivor = await start();
  const seen = [];
  for (let lives = 0, isAnswered = false; !isAnswered; lives++) {
    await survivor.deadlines.arm({ bundles: [bundle("abcdef", HOUR * 9, { replace: true })] });
    const engine = await start();
    let count = 0;
    engine.hooks.after = () => count++ === lives && die(engine);
    const armed = engine.deadlines.arm({ bundles: [bundle("efghi", HOUR * 10, { replace: true })] });
    isAnswered = await armed.then(Boolean, () => false);
    const found = (await survivor.deadlines.list({}, ALL)).records.map(lineOf);
    expect([before, after]).toContainEqual(found);
    seen.push(found.length === after.length ? "all" : "none");
    // Left open, these engines would take half the connections of a PostgreSQL that other tests use too.
    await engine.close();
  }
  expect(seen.join(" ")).toMatch(/^(none ){3,}(all ){3,}all$/);
  clock.set(T + 3 * HOUR);
  await survivor.tick({});
  expect(await staged()).toEqual([]);
});

test("a start finishes an Arm that was switched long ago, although its parts have expired", async () => {
  const { start, pending, staged } = await cluster();
  const engine = await start();
  atPhase(engine, "apply", () => die(engine));
  await expect(engine.deadlines.arm({ bundles: [bundle("abcdefghijkl", 99 * HOUR)] })).rejects.toThrow("killed");
  await start({ clock: { nowMs: () => T + 50 * HOUR } });
  await expect.poll(pending, { timeout: 30_000 }).toEqual(lines("abcdefghijkl", 99 * HOUR));
  const parts = async () => (await staged()).filter(({ scope }) => scope.endsWith(":part"));
  await expect.poll(parts, { timeout: 30_000 }).toEqual([]);
});

test("a stop does not wait for large Arms: the next start finishes the one that has switched, and no other", async () => {
  const { open } = await freshStore();
  const start = async () =>
    Engine.start({ store: await open(), clock: new ManualClock(T), smallArmWeight: 4, onError: expect.unreachable });
  const engine = await start();
  let closed: Promise<void> | undefined;
  engine.transactor.onCommit(({ deadlines }) => {
    if (deadlines.length > 0) closed ??= engine.close();
  });
  const letters = "abcdefghijklmnopqrstuvwxyz";
  const calls = [bundle(letters, 1), bundle(letters, 2), bundle("a", 3)].map((one) =>
    engine.deadlines.arm({ bundles: [one] }).catch(({ code }) => code),
  );
  expect(await Promise.all(calls)).toEqual(["unavailable", "unavailable", "unavailable"]);
  await closed;
  const next = await start();
  onTestFinished(() => next.close());
  expect((await next.deadlines.list({}, ALL)).records.map(lineOf)).toEqual(lines(letters, 1));
});

test("a snapshot that is taken midway holds the whole Arm", async () => {
  const [original, copy] = [await cluster(), await cluster()];
  const engine = await original.start();
  await engine.deadlines.arm({ bundles: [bundle("abcdef", HOUR)] });
  atPhase(engine, "apply", async () => {
    for await (const { deadlines, marks } of original.store.snapshot()) await insert(copy.store, { deadlines, marks });
  });
  await engine.deadlines.arm({ bundles: [bundle("efghi", 1, { replace: true })] });
  expect(await copy.pending()).toEqual(lines("ef", HOUR));
  const { records } = await (await copy.start()).deadlines.list({}, ALL);
  expect(records.map(lineOf)).toEqual(lines("efghi", 1));
});

test("after the switch a tick fires what the Arm keeps, and nothing that it moves or removes", async () => {
  const { start, pending, fired } = await cluster();
  const [engine, other] = [await start(), await start()];
  await engine.deadlines.arm({ bundles: [bundle("abcdef", 0), bundle("z", 0, { source: "t" })] });
  let firedMidway = [];
  atPhase(engine, "sweep", async () => {
    while ((await other.tickAndAssign(100)).more);
    firedMidway = await fired();
  });
  const bundles = [bundle("ab", 0, { replace: true }), bundle("c", 0, { topic: "x" }), bundle("dg", HOUR)];
  bundles[0].claims.push(...bundle("cd", 0).claims);
  const answer = await engine.deadlines.arm({ bundles });
  expect(firedMidway).toEqual([...lines("ab", 0), ...lines("c", 0, "x"), "t/z@0 deadlines"]);
  expect([await fired(), await pending()]).toEqual([firedMidway, lines("dg", HOUR)]);
  expect(answer).toMatchObject({ unchangedCount: 4, removedCounts: [2, 0, 0], movedCounts: [0, 1, 0] });
});

test("a limited token is refused before the switch, also if a tick takes the topic that a claim would keep", async () => {
  const { start, pending, staged } = await cluster();
  const [engine, other] = [await start(), await start()];
  const limit = new TopicLimit(["x"]);
  await engine.deadlines.arm({ bundles: [bundle("a", 0), bundle("bcde", 1)], topic: "x" });
  await engine.deadlines.arm({ bundles: [bundle("f", 1)], topic: "y" });
  const arm = (letters) => engine.deadlines.arm({ bundles: [bundle(letters, HOUR)], limit });
  await expect(arm("abcdef")).rejects.toThrow("is taken outside this token's topics");
  let checks = 0;
  engine.hooks.after = (changes) => phaseIn(changes) === "check" && ++checks === 2 && other.tickAndAssign(10);
  await expect(arm("abcde")).rejects.toThrow("is not among this token's topics");
  expect([await pending(), await staged()]).toEqual([[...lines("bcde", 1, "x"), ...lines("f", 1, "y")], []]);
});

test("calls for a source keep their order around one that turns out large, and other sources do not wait", async () => {
  const { store, start, pending } = await cluster();
  const engine = await start({ smallArmWeight: 8 });
  await engine.deadlines.arm({ bundles: [bundle("abcdefghijkl", HOUR)] });
  const arm = (...bundles) => engine.deadlines.arm({ bundles });
  const switched = deferred();
  const goOn = deferred();
  atPhase(engine, "sweep", () => {
    switched.resolve();
    return goOn.promise;
  });
  const calls = [arm(bundle("a", 1, { replace: true }))];
  const cancel = () => engine.deadlines.cancel({ source: "s", claimIds: ["n"] });
  const sendLater = () => calls.push(arm(bundle("m", 2)), arm(bundle("mnopqrstu", 3)), cancel());
  // Transactions that are sent together run in any order on PostgreSQL.
  if (!store.sharing) sendLater();
  await switched.promise;
  await arm(bundle("a", 1, { source: "t" }));
  expect((await engine.deadlines.list({ source: "t" }, ALL)).records).toHaveLength(1);
  if (store.sharing) sendLater();
  goOn.resolve();
  await Promise.all(calls);
  expect(await pending()).toEqual([...lines("a", 1), ...lines("mopqrstu", 3), "t/a@1 deadlines"]);
});

test("however many arms wait, a tick has only two small ones ahead of it, and no write outgrows one", async () => {
  const { start } = await cluster();
  const engine = await start();
  let [inside, mostInside, mostChanged] = [0, 0, 0];
  engine.hooks.before = () => {
    mostInside = Math.max(mostInside, ++inside);
  };
  engine.hooks.after = ({ deadlines }) => {
    inside--;
    mostChanged = Math.max(mostChanged, deadlines.length);
  };
  const sources = [..."0123456789"];
  await Promise.all(sources.map((source) => engine.deadlines.arm({ bundles: [bundle("abcd", 1, { source })] })));
  expect(mostInside).toBe(2);
  await engine.deadlines.arm({ bundles: [bundle("abcdefghijklmnopqrstuvwxyz", 1)] });
  const limit = new TopicLimit(["deadlines"]);
  expect(await engine.deadlines.cancel({ source: "s", limit })).toMatchObject({ cancelledCount: 26 });
  expect(mostChanged).toBe(4);
});

test("replicas that replace one source, tick and list all at once see whole Arms and fire nothing twice", async () => {
  const { start, pending, fired } = await cluster();
  const engines = [await start(), await start()];
  const letters = ["abcdefghij", "fghijklmno"];
  const kept = [..."0123456789"].map((id, at) => ({ id, expiresAtMs: T - at }));
  const replace = (index, round) => {
    const { claims } = bundle(letters[index], HOUR + 2 * round + index);
    return engines[index].deadlines.arm({ bundles: [{ source: "s", claims: [...claims, ...kept], replace: true }] });
  };
  let isArming = true;
  const meanwhile = engines.map(async (engine) => {
    while (isArming) {
      await setImmediate();
      await engine.tickAndAssign(1);
      const { records } = await engine.deadlines.list({ source: "s" }, ALL);
      const times = records.map(({ fireAtMs }) => fireAtMs).filter((atMs) => atMs > T);
      expect(times).toEqual(times.length === 0 ? [] : Array(10).fill(times[0]));
    }
  });
  const ticks = (async () => {
    while (isArming) await engines[1].tickAndAssign(1).then(() => setImmediate());
  })();
  const answers = [];
  for (let round = 0; round < 4; round++) answers.push(...(await Promise.all([replace(0, round), replace(1, round)])));
  isArming = false;
  await Promise.all([...meanwhile, ticks]);
  await engines[0].tick({});
  expect(answers.map(({ armed }) => armed.length).sort()).toEqual([...Array(7).fill(10), 20]);
  expect([(await pending()).length, (await fired()).length]).toEqual([10, 10]);
});

test("an Arm whose parts are lost is reported, and lets go of its sources", async () => {
  const { start, staged, pending } = await cluster();
  const [engine, other] = [await start(), await start()];
  atPhase(engine, "apply", () => die(engine));
  await expect(engine.deadlines.arm({ bundles: [bundle("abcdef", 1)] })).rejects.toThrow("killed");
  const parts = await staged();
  await other.transactor.commit(async (transaction, changes) => {
    for (const before of await transaction.lockMarks(parts.slice(0, 1))) changes.marks.push({ before });
  });
  await expect(other.deadlines.list({}, ALL)).rejects.toThrow("its record is damaged");
  await other.deadlines.arm({ bundles: [bundle("a", 2)] });
  expect(await pending()).toEqual(lines("a", 2));
});

function deferred() {
  const result = {};
  result.promise = new Promise((resolve) => {
    result.resolve = resolve;
  });
  return result;
}
