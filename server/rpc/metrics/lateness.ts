import type { Metric, Registry } from "prom-client";

const BOUNDS_MS = [1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 60_000, 600_000, 3_600_000];

/** A histogram on a plain array: prom-client's own hashes its labels for every value, and this runs for every fire. */
export class Lateness {
  readonly name = "tocsin_fire_lateness_seconds";
  readonly help = "How long after it was due a deadline or a scheduled job fired.";
  readonly type = "histogram";
  readonly #counts = new Float64Array(BOUNDS_MS.length + 1);
  #sumMs = 0;

  constructor(registry: Registry) {
    // A registry asks a metric for no more than its name and `get`.
    registry.registerMetric(this as unknown as Metric);
  }

  observe(latenessMs: number): void {
    let bucket = 0;
    while (bucket < BOUNDS_MS.length && latenessMs > (BOUNDS_MS[bucket] as number)) bucket++;
    (this.#counts[bucket] as number)++;
    this.#sumMs += latenessMs;
  }

  get(): object {
    const { name, help, type } = this;
    let count = 0;
    const buckets = Array.from(this.#counts, (inBucket, at) => {
      count += inBucket;
      const boundMs = BOUNDS_MS[at];
      return { metricName: `${name}_bucket`, labels: { le: boundMs ? boundMs / 1000 : "+Inf" }, value: count };
    });
    const totals = [
      { metricName: `${name}_sum`, labels: {}, value: this.#sumMs / 1000 },
      { metricName: `${name}_count`, labels: {}, value: count },
    ];
    return { name, help, type, values: [...buckets, ...totals] };
  }
}
