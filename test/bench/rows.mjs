import { SYSTEMS } from "./systems/index.mjs";

// A row is {work, figure, beside, ratio, target, met}. `medians` holds each system's figures, by its name.

const threeDigits = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

export const rounded = (value) => threeDigits.format(value);
export const whole = (value) => value.toLocaleString("en-US");
export const perSecond = (value) => `${rounded(value)}/s`;
export const milliseconds = (value) => (value < 1000 ? `${rounded(value)} ms` : `${rounded(value / 1000)} s`);
export const megabytes = (value) => `${rounded(value / 1e6)} MB`;

/** Names the system, unless it is the one that the table is about. */
export function workOf(work, name) {
  return name === "tocsin" ? work : `${work} (${SYSTEMS[name].label})`;
}

/** A row for each system that has peers: how many times better than the best of them it is, against `times`. */
export function compare(medians, { work, figure, show, lowerIsBetter = false, times }) {
  const ran = Object.keys(medians);
  const figureOf = (name) => medians[name][figure];
  const subjects = ran.filter((name) => SYSTEMS[name].peers);
  const beside = ran
    .filter((name) => !subjects.includes(name))
    .map((name) => `${SYSTEMS[name].label} ${show(figureOf(name))}`)
    .join(", ");
  if (subjects.length === 0) return [{ work, beside }];

  return subjects.map((name) => {
    const own = figureOf(name);
    const peers = SYSTEMS[name].peers.filter((peer) => ran.includes(peer)).map(figureOf);
    const row = { work: workOf(work, name), figure: show(own), beside };
    if (peers.length === 0) return row;
    const ratio = lowerIsBetter ? Math.min(...peers) / own : own / Math.max(...peers);
    const goal = times && (SYSTEMS[name].times ?? times);
    return goal ? { ...row, ratio, target: `≥ ${whole(goal)}×`, met: ratio >= goal } : { ...row, ratio };
  });
}

export function markdownTable(header, lines) {
  return [header, header.map(() => "---"), ...lines].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

export function resultTable(rows) {
  const verdict = (met) => (met === undefined ? "" : met ? "met" : "**missed**");
  const cells = ({ work, figure = "", beside = "", ratio, target = "", met }) => [
    work,
    figure,
    beside,
    ratio === undefined ? "" : `${rounded(ratio)}×`,
    target,
    verdict(met),
  ];
  return markdownTable(["Work", "Tocsin", "Beside it", "Ratio", "Target", "Verdict"], rows.map(cells));
}
