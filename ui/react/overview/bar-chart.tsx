import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import { type ReactNode, useState } from "react";

export interface Series<Bucket> {
  name: string;
  tone: "accent" | "info" | "good" | "warn" | "bad" | "neutral";
  value: (bucket: Bucket) => number;
  /** What the legend says of the whole span. */
  summary: string;
}

interface Props<Bucket> {
  label: string;
  buckets: Bucket[];
  series: Series<Bucket>[];
  /** Draws each series in front of the one before, not on top of it. */
  overlaid?: boolean;
  format: (value: number) => string;
  /** Shown if every value is zero. */
  empty: string;
}

const DAY_MS = 86_400_000;
const AXIS_LABELS = 4;
const hourFormat = new Intl.DateTimeFormat(undefined, { timeStyle: "short", hourCycle: "h23" });
const dayFormat = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const fullFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);
const startMs = (bucket?: { startAt?: Timestamp }): number => (bucket?.startAt ? timestampMs(bucket.startAt) : 0);

/** The least round number that holds `peak` and has a whole half. */
function axisTop(peak: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(peak, 1)));
  return ([2, 4, 6, 8].find((step) => step * power >= peak) ?? 10) * power;
}

/** Bars over time. The legend gives the values under the pointer, and a hidden table gives them all. */
export function BarChart<Bucket extends { startAt?: Timestamp }>(props: Props<Bucket>): ReactNode {
  const { label, buckets, series, overlaid, format, empty } = props;
  const [pointedIndex, setPointedIndex] = useState(-1);
  const pointed = buckets[pointedIndex];
  const valuesOf = (bucket: Bucket) => series.map(({ value }) => value(bucket));
  const peak = Math.max(0, ...buckets.map(valuesOf).map((values) => (overlaid ? Math.max(...values) : sum(values))));
  const top = axisTop(peak);
  // A bar in front is narrower, so that it cannot hide an equal one behind it.
  const insetOf = (layer: number) => (overlaid && layer > 0 ? 0.3 : 0.12);
  const axisFormat = startMs(buckets.at(-1)) - startMs(buckets[0]) > 2 * DAY_MS ? dayFormat : hourFormat;
  const labelStep = Math.max(1, Math.floor(buckets.length / AXIS_LABELS));

  return (
    <figure className="tocsin-chart" aria-label={label}>
      <figcaption>
        {series.map(({ name, tone, value, summary }) => (
          <span key={name} className={`tocsin-legend tocsin-tone-${tone}`}>
            {name} <strong>{pointed ? format(value(pointed)) : summary}</strong>
          </span>
        ))}
        <span className="tocsin-chart-time">{pointed && fullFormat.format(startMs(pointed))}</span>
      </figcaption>
      <svg aria-hidden="true" onPointerLeave={() => setPointedIndex(-1)}>
        {[1, 0.5, 0].map((share) => (
          <g key={share}>
            <line x2="100%" y1={`${100 - share * 100}%`} y2={`${100 - share * 100}%`} />
            <text x={-8} y={`${100 - share * 100}%`} dy={4} textAnchor="end">
              {share === 0 ? 0 : peak > 0 && format(top * share)}
            </text>
          </g>
        ))}
        {buckets.map((bucket, index) => {
          const width = 100 / buckets.length;
          // The smallest count stays visible beside the largest.
          const heights = valuesOf(bucket).map((value) => value && Math.max(1.5, (value / top) * 100));
          return (
            <g key={startMs(bucket)} onPointerEnter={() => setPointedIndex(index)}>
              <rect className="tocsin-slot" x={`${index * width}%`} width={`${width}%`} height="100%" />
              {series.map(({ name, tone }, layer) => (
                <rect
                  key={name}
                  className={`tocsin-bar tocsin-tone-${tone}`}
                  x={`${(index + insetOf(layer)) * width}%`}
                  y={`${100 - sum(heights.slice(overlaid ? layer : 0, layer + 1))}%`}
                  width={`${width * (1 - 2 * insetOf(layer))}%`}
                  height={`${heights[layer]}%`}
                  rx={1.5}
                />
              ))}
              {index % labelStep === 0 && index < labelStep * AXIS_LABELS && (
                <text x={`${index * width}%`} y="100%" dy={18}>
                  {axisFormat.format(startMs(bucket))}
                </text>
              )}
            </g>
          );
        })}
        {peak === 0 && (
          <text className="tocsin-chart-empty" x="50%" y="35%" textAnchor="middle">
            {empty}
          </text>
        )}
      </svg>
      <div className="tocsin-visually-hidden">
        <table aria-label={label}>
          <thead>
            <tr>
              <th scope="col">From</th>
              {series.map(({ name }) => (
                <th key={name} scope="col">
                  {name}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {buckets
              .filter((bucket) => sum(valuesOf(bucket)) > 0)
              .map((bucket) => (
                <tr key={startMs(bucket)}>
                  <th scope="row">{fullFormat.format(startMs(bucket))}</th>
                  {series.map(({ name, value }) => (
                    <td key={name}>{format(value(bucket))}</td>
                  ))}
                </tr>
              ))}
          </tbody>
        </table>
      </div>
    </figure>
  );
}
