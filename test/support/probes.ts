/** The samples of Prometheus's text format, by series: `name{label="value"}`. */
export function samplesOf(text) {
  const lines = text.split("\n").filter((line) => line !== "" && !line.startsWith("#"));
  return Object.fromEntries(
    lines.map((line) => [line.slice(0, line.lastIndexOf(" ")), Number(line.split(" ").at(-1))]),
  );
}

/** Gives `[status, body]`. */
export async function probe(url, options) {
  const response = await fetch(url, options);
  return [response.status, (await response.text()).trim()];
}
