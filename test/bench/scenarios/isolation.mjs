import { fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { peakRssBytes } from "../footprint.mjs";
import { CASES } from "../isolation/cases.mjs";
import { milliseconds, rounded, whole, workOf } from "../rows.mjs";
import { percentile } from "../statistics.mjs";

const MAX_P99_MS = 250;
const MAX_RSS_MIB = 512;
const MIB = 2 ** 20;
/** A stress that is over in less still meets a few fires. */
const LEAST_SPAN_MS = 500;

export const runsOnce = () => true;
export const systemOptions = () => ({ probes: true });
export const parts = ({ cases }) => cases.map((part) => ({ part }));

/** Gives a function that runs one of the quiet process's commands. That process ends with this one. */
async function startQuietProcess(system) {
  const script = new URL("../isolation/quiet-process.mjs", import.meta.url);
  const child = fork(script, [system.url(), String(system.pid())]);
  const ended = once(child, "exit").then(() => Promise.reject(new Error("the quiet topic's process ended")));
  const answer = async () => (await Promise.race([once(child, "message"), ended]))[0].answer;
  await answer();
  return (command, argument) => {
    child.send({ command, argument });
    return answer();
  };
}

export async function measure(system, options) {
  const { prepare, countOf } = CASES[options.part];
  const quiet = await startQuietProcess(system);
  await quiet("start");
  const noisy = await prepare(system, options, countOf(options), quiet);
  const fromMs = noisy.fromMs ?? Date.now();
  const { note, sound = true } = await noisy.stress();
  await sleep(Math.max(0, fromMs + LEAST_SPAN_MS - Date.now()));
  const toMs = Date.now();
  const { latenessMs, undelivered, rssBytes } = await quiet("report", { fromMs, toMs });
  const peakBytes = peakRssBytes(system.pid());
  if (noisy.check) {
    await quiet("cancel");
    await noisy.check();
  }
  await quiet("stop");
  return {
    p99Ms: percentile(latenessMs, 99),
    worstMs: percentile(latenessMs, 100),
    fires: latenessMs.length,
    undelivered,
    rssMib: rssBytes / MIB,
    peakMib: peakBytes / MIB,
    note,
    sound,
  };
}

export function rows(medians, options) {
  const { work, countOf } = CASES[options.part];
  return Object.entries(medians).map(([name, figures]) => {
    const { p99Ms, worstMs, fires, undelivered, rssMib, peakMib, note, sound } = figures;
    const ofFires = `of ${fires} fires${undelivered > 0 ? `, **${undelivered} undelivered**` : ""}`;
    return {
      work: workOf(`Beside ${work.replace("N", whole(countOf(options)))}`, name),
      figure:
        `p99 ${milliseconds(p99Ms)}, worst ${milliseconds(worstMs)} ${ofFires}; ` +
        `${rounded(rssMib)} MiB anonymous, VmHWM ${rounded(peakMib)} MiB`,
      beside: note,
      target: `p99 < ${MAX_P99_MS} ms, < ${MAX_RSS_MIB} MiB`,
      met: p99Ms < MAX_P99_MS && rssMib < MAX_RSS_MIB && undelivered === 0 && sound,
    };
  });
}
