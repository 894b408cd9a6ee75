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

/**
 * A row for each system that has peers: how many times better than the best of them it is, against `times`, which is one
 * number or one for each system. Only its own peers and `shownWith` stand beside it. `noteOf(name)` qualifies their figures.
 */
export function compare(medians, { work, figure, show, lowerIsBetter = false, times, noteOf = () => {} }) {
  const ran = Object.keys(medians);
  const figureOf = (name) => medians[name][figure];
  const describe = (name, ratio) => {
    const notes = [noteOf(name), ratio && `${rounded(ratio)}×`].filter(Boolean).join("; ");
    return `${SYSTEMS[name].label} ${show(figureOf(name))}${notes && ` (${notes})`}`;
  };
  const subjects = ran.filter((name) => SYSTEMS[name].peers);
  if (subjects.length === 0) return [{ work, beside: ran.map((name) => describe(name)).join(", ") }];

  return subjects.map((name) => {
    const own = figureOf(name);
    const ratioTo = (other) => (lowerIsBetter ? figureOf(other) / own : own / figureOf(other));
    const [peers, others] = [SYSTEMS[name].peers, SYSTEMS[name].shownWith ?? []].map((names) =>
      names.filter((other) => ran.includes(other)),
    );
    const beside = [
      ...peers.map((peer) => describe(peer, peers.length > 1 && ratioTo(peer))),
      ...others.map((other) => describe(other)),
    ].join(", ");
    const row = {
      work: workOf(work, name),
      figure: noteOf(name) ? `${show(own)} (${noteOf(name)})` : show(own),
      beside,
    };
    if (peers.length === 0) return row;
    const ratio = Math.min(...peers.map(ratioTo));
    const goal = typeof times === "object" ? times[name] : times;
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
