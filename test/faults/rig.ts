import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { onTestFinished } from "vitest";
import { createClient } from "../../client/index.js";

export const MIB = 1024 * 1024;
/** The caps that docs/guarantees.md states. */
export const HEAP_CAP_MIB = 512;
export const RSS_CAP_MIB = 1024;
export const capped = (heapMib = HEAP_CAP_MIB) => ({ NODE_OPTIONS: `--max-old-space-size=${heapMib}` });

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

export function connect(address) {
  const client = createClient({ address });
  onTestFinished(() => client.close({ timeout: 0 }));
  return client;
}

/** Polls what sends no event. Only the test's timeout ends the wait. */
export async function until(holds) {
  let ended = false;
  onTestFinished(() => {
    ended = true;
  });
  while (!ended && !(await holds())) await sleep(10);
}

export async function listAll(list, field, filter = {}) {
  const records = [];
  let pageToken = "";
  do {
    const page = await list({ ...filter, pageSize: 1000, pageToken });
    records.push(...page[field]);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return records;
}

export const peakRssMib = (pid) =>
  Number(readFileSync(`/proc/${pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/)[1]) / 1024;
export const descriptorsOf = (pid) => readdirSync(`/proc/${pid}/fd`).map((fd) => `/proc/${pid}/fd/${fd}`);
