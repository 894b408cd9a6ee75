import type { ReactNode } from "react";
import { isTargetTopic, type TargetKind } from "../../../core/targets.js";
import type { Target } from "../data/reads.js";
import { Field } from "../parts/index.js";

/** By topic. Undefined until they have been read, and for the public, who may not read them. */
export type Targets = ReadonlyMap<string, Target> | undefined;

const KIND_LABELS: Record<TargetKind, string> = {
  http: "calls a URL",
  command: "runs a command",
  pact: "sends a transaction",
};

interface Props {
  targets: Targets;
  topic: string;
}

/** Offers the targets that have a worker. Choosing one sets the topic. */
export function TargetPicker({ targets, topic, onPick }: Props & { onPick: (topic: string) => void }): ReactNode {
  const offered = [...(targets ?? [])].filter(([, { hasWorker }]) => hasWorker);
  if (offered.length === 0) return null;
  const isTarget = isTargetTopic(topic);
  return (
    <Field label="Target" hint="A command, URL or transaction that a worker runs for the job.">
      <select value={isTarget ? topic : ""} onChange={(event) => onPick(event.target.value)}>
        <option value="">None: a subscriber handles it</option>
        {isTarget && !targets?.get(topic)?.hasWorker && <option value={topic}>{topic} (no worker)</option>}
        {offered.map(([value, { name, kind }]) => (
          <option key={value} value={value}>
            {kind ? `${name} (${KIND_LABELS[kind]})` : name}
          </option>
        ))}
      </select>
    </Field>
  );
}

export function NoWorkerNotice({ targets, topic }: Props): ReactNode {
  const target = targets?.get(topic);
  if (!targets || !isTargetTopic(topic) || target?.hasWorker) return null;
  return (
    <p className="tocsin-notice tocsin-tone-warn" role="status">
      {target ? `No worker runs ${topic} at the moment.` : `No worker has ever run ${topic}; check the name.`} The job's
      fires wait until one does.
    </p>
  );
}
