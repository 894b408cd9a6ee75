import { type Duration, durationMs } from "@bufbuild/protobuf/wkt";
import type { ReactNode } from "react";
import type { Activity, Timeline } from "../../../gen/tocsin/v1/console_service_pb.js";
import { formatCount, formatSpan } from "../format.js";
import { AbsoluteTime } from "../parts/index.js";
import { BarChart, type Series } from "./bar-chart.js";

const msOf = (duration: Duration | undefined): number => (duration ? durationMs(duration) : 0);

function counted<Bucket>(buckets: Bucket[], series: Omit<Series<Bucket>, "summary">[]): Series<Bucket>[] {
  return series.map((one) => ({
    ...one,
    summary: formatCount(buckets.reduce((total, bucket) => total + one.value(bucket), 0)),
  }));
}

export function TimelineChart({ timeline: { buckets, incompleteFrom } }: { timeline: Timeline }): ReactNode {
  const series = counted(buckets, [
    { name: "Deadlines", tone: "accent", value: (bucket) => bucket.deadlines },
    { name: "Jobs", tone: "warn", value: (bucket) => bucket.jobs },
  ]);
  return (
    <>
      <BarChart
        label="What comes due"
        buckets={buckets}
        series={series}
        format={formatCount}
        empty="Nothing is due in this span"
      />
      {incompleteFrom && (
        <p className="tocsin-muted tocsin-small">
          There are too many to count: the bars are too low from <AbsoluteTime at={incompleteFrom} />.
        </p>
      )}
    </>
  );
}

export function FiresChart({ activity: { buckets } }: { activity: Activity }): ReactNode {
  const series = counted(buckets, [
    { name: "Done", tone: "good", value: (bucket) => bucket.done },
    { name: "Failed", tone: "bad", value: (bucket) => bucket.failed },
    { name: "Skipped", tone: "neutral", value: (bucket) => bucket.skipped },
  ]);
  return (
    <BarChart
      label="Finished fires"
      buckets={buckets}
      series={series}
      format={formatCount}
      empty="No fire finished in this span"
    />
  );
}

export function LatenessChart({ activity: { buckets } }: { activity: Activity }): ReactNode {
  const timed = buckets.reduce((total, bucket) => total + bucket.timed, 0);
  const totalMs = buckets.reduce((total, bucket) => total + bucket.timed * msOf(bucket.meanLateness), 0);
  const worstMs = Math.max(0, ...buckets.map((bucket) => msOf(bucket.maxLateness)));
  const summary = (spanMs: number) => (timed > 0 ? formatSpan(spanMs) : "–");
  return (
    <BarChart
      label="Time from due to fired"
      buckets={buckets}
      overlaid
      series={[
        { name: "Worst", tone: "warn", value: (bucket) => msOf(bucket.maxLateness), summary: summary(worstMs) },
        {
          name: "Mean",
          tone: "accent",
          value: (bucket) => msOf(bucket.meanLateness),
          summary: summary(totalMs / timed),
        },
      ]}
      format={formatSpan}
      empty={timed > 0 ? "Every fire was on time" : "Nothing came due in this span"}
    />
  );
}
