import { createClient } from "@connectrpc/connect";
import { useQuery } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { isTargetTopic, type TargetKind, targetKindOf, targetTopic } from "../../../core/targets.js";
import { FireService } from "../../../gen/tocsin/v1/fire_service_pb.js";
import { transport } from "../server/connection.js";
import { useRole } from "../server/session.js";
import { Field } from "../ui/index.js";

const PAGE_SIZE = 1000;

interface KnownTarget {
  name: string;
  /** Absent if it is newer than this page. */
  kind: TargetKind | undefined;
  hasWorker: boolean;
}

/** By topic. Undefined until they have been read, and for the public, who may not read them. */
export type Targets = ReadonlyMap<string, KnownTarget> | undefined;

const KIND_LABELS: Record<TargetKind, string> = {
  http: "calls a URL",
  command: "runs a command",
  pact: "sends a transaction",
};

/** Every target that a worker has ever declared. */
export function useTargets(isWanted = true): Targets {
  const mayRead = useRole() !== "public";
  return useQuery({
    queryKey: ["targets"],
    enabled: isWanted && mayRead,
    // No fire changes them, so the poll is enough.
    meta: { costly: true },
    async queryFn({ signal }) {
      const found = new Map<string, KnownTarget>();
      let pageToken = "";
      do {
        const request = { pageSize: PAGE_SIZE, pageToken };
        const page = await createClient(FireService, transport).listTargets(request, { signal });
        for (const { name, kind, hasWorker } of page.targets) {
          found.set(targetTopic(name), { name, kind: targetKindOf(kind), hasWorker });
        }
        pageToken = page.nextPageToken;
      } while (pageToken !== "");
      return found;
    },
  }).data;
}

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
    <Field label="Target" hint="A command or URL that a worker runs for the job.">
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
    <p className="notice tone-warn" role="status">
      {target ? `No worker runs ${topic} at the moment.` : `No worker has ever run ${topic}; check the name.`} The job's
      fires wait until one does.
    </p>
  );
}
