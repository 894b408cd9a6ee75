import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Level } from "level";
import { onTestFinished } from "vitest";
import { LevelStore } from "../../../server/store/level/level-store.js";

export async function temporaryDirectory() {
  const directory = await mkdtemp(join(tmpdir(), "tocsin-store-"));
  onTestFinished(() => rm(directory, { recursive: true }));
  return directory;
}

export function signal() {
  let raise: () => void;
  const raised = new Promise((resolve) => {
    raise = resolve;
  });
  return { raise, raised };
}

/** A store on a real LevelDB whose writes are recorded, and can be held up or failed by setting `beforeWrite`. */
export async function watchedStore() {
  const directory = await temporaryDirectory();
  const db = new Level(directory);
  const watched = { db, directory, writes: [], logs: [], scans: 0, beforeWrite: async () => {}, onLog: () => {} };

  const newBatch = db.batch.bind(db);
  db.batch = () => {
    const batch = newBatch();
    const keys = [];
    const [put, del, write] = [batch.put, batch.del, batch.write].map((method) => method.bind(batch));
    batch.put = (key, value) => keys.push(key) && put(key, value);
    batch.del = (key) => keys.push(key) && del(key);
    batch.write = async (options) => {
      await watched.beforeWrite();
      watched.writes.push({ keys, options });
      await write(options);
    };
    return batch;
  };
  const newIterator = db.keys.bind(db);
  db.keys = (options) => {
    watched.scans++;
    return newIterator(options);
  };

  const log = (level) => (fields, message) => {
    watched.logs.push({ level, message, ...fields });
    watched.onLog(level);
  };
  const store = await LevelStore.open(db, directory, { info: log("info"), warn: log("warn"), error: log("error") });
  onTestFinished(() => store.close());
  watched.writes.length = 0;

  return Object.assign(watched, {
    store,
    /** Holds up writes until the returned function is called. */
    hold() {
      const { raise, raised } = signal();
      watched.beforeWrite = () => raised;
      return raise;
    },
    logged: (wanted) =>
      new Promise((resolve) => {
        watched.onLog = (level) => level === wanted && resolve();
      }),
  });
}
