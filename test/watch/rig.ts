import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { Engine } from "../../server/engine/engine.js";
import { ManualClock } from "../../server/engine/manual-clock.js";
import { pinScope } from "../../server/engine/marks.js";
import { Watcher, watchDirectory } from "../../server/watch/index.js";
import { iso, T } from "../support/server.js";
import { freshStore } from "../support/stores.js";

export const MODES = [
  { mode: "events", pollMs: undefined },
  { mode: "polling", pollMs: 20 },
];
export const RUNS = ".kontourai/flow/runs";
export const DAY = 86_400_000;

/** Gives up before the safety rescan could stand in for an event that never came. */
export const eventually = (read) => expect.poll(read, { timeout: 15_000, interval: 10 });

/** Claims are given as their ids with the milliseconds after `T` at which they expire. */
export function bundle(source, claims = { c: 1000 }) {
  return { source, claims: Object.entries(claims).map(([id, ms]) => ({ id, expiresAt: iso(T + ms) })) };
}

export function manifest(runId, claims = { c: 1000 }) {
  const events = Object.keys(claims).map((claimId) => ({ claimId, status: "verified", createdAt: iso(T - DAY) }));
  const evidence = [{ id: "e", kind: "trust.bundle", bundle: { ...bundle("ci", claims), events } }];
  return { run_id: runId, definition_id: "d", evidence };
}

export function put(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content));
}

export const manifestPath = (runs, name) => join(runs, name, "evidence/manifest.json");

/** Writes a manifest as Flow does after an evaluation. */
export function putRun(runs, runId, claims) {
  const temporary = join(runs, runId, "evidence/.manifest.json.tmp");
  put(temporary, manifest(runId, claims));
  renameSync(temporary, manifestPath(runs, runId));
}

/** An engine on a real store and a manual clock, for watches in one mode. */
export async function startRig(pollMs) {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"], shouldAdvanceTime: true });
  const scans = vi.spyOn(Watcher.prototype, "scan");
  const store = await (await freshStore()).open();
  const engine = await Engine.start({ store, clock: new ManualClock(T), retentionMs: DAY, onError: console.error });
  const warnings = [];
  const note = (fields, message) => warnings.push({ ...fields, message });
  const watches = [];
  onTestFinished(async () => {
    for (const watch of watches) await watch.close();
    await engine.close();
    vi.useRealTimers();
    vi.restoreAllMocks();
  });
  const deadlines = async () => (await engine.deadlines.list({}, { limit: 1000 })).records;

  return {
    engine,
    store,
    warnings,
    deadlines,
    async watch(directory, more = {}) {
      const logger = { info() {}, warn: note, error: note };
      const watch = await watchDirectory(engine, { directory, pollMs, logger, ...more });
      watches.push(watch);
      return watch;
    },
    pending: async () => (await deadlines()).map((d) => `${d.source} ${d.claimId} ${d.fireAtMs - T}`).sort(),
    sources: async () => (await deadlines()).map((deadline) => deadline.source).sort(),
    pinCount: async (source) => (await store.listMarks(pinScope(source), { limit: 100 })).records.length,

    /** Lets time pass until so many more rescans have begun and ended. */
    async rescan(count = 1) {
      const from = scans.mock.calls.length;
      const rescans = () => scans.mock.results.filter((_, index) => index >= from && scans.mock.calls[index][0]);
      await eventually(() => {
        if (rescans().length < count) vi.advanceTimersByTime(30_000);
        return rescans().length;
      }).toBeGreaterThanOrEqual(count);
      await Promise.all(rescans().map((result) => result.value));
    },

    /** Fires what is due at `T + ms`, and lets retention remove those fires. */
    async fireAndForget(ms) {
      const { fires: fired } = await engine.tick({ nowMs: T + ms });
      await engine.fires.ack(fired.map(({ id }) => ({ fireId: id })));
      await engine.tick({ nowMs: T + ms + 2 * DAY });
      expect((await store.listFires({}, { limit: 1 })).records).toEqual([]);
      return fired.length;
    },
  };
}
