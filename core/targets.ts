// A target is a handler that Tocsin brings along. The operator defines it in a file, and a caller of the API can only
// name it, by its topic. The server never learns its command, its URL or its keys.

import { TargetKind as TargetKindMessage } from "../gen/tocsin/v1/fire_service_pb.js";
import type { PactTarget } from "../gen/tocsin/v1/pact_pb.js";

export const TARGET_TOPIC_PREFIX = "target:";

/** With their values in the API. */
export const TARGET_KINDS = {
  http: TargetKindMessage.HTTP,
  command: TargetKindMessage.COMMAND,
  pact: TargetKindMessage.PACT,
};

export type TargetKind = keyof typeof TARGET_KINDS;

/** What a worker tells the server of a target that it runs. */
export interface DeclaredTarget {
  readonly name: string;
  readonly kind: TargetKind;
  /** For a Pact target: what the screens show of it, and which journal its executor keeps. */
  readonly pact?: PactTarget | undefined;
}

/** What holds for a target's fires and jobs where they set nothing of their own. */
export const TARGET_DEFAULTS = {
  http: { maxAttempts: 20, overlap: "allow" },
  // Few commands are safe to run twice, or beside themselves.
  command: { maxAttempts: 1, overlap: "skip" },
  // A payment is neither dropped nor raced by the next one. Its journal makes a further attempt safe.
  pact: { maxAttempts: 20, overlap: "wait" },
} as const satisfies Record<TargetKind, object>;

/** The kind by its value in the API. Undefined for one that this version does not know. */
export function targetKindOf(value: TargetKindMessage): TargetKind | undefined {
  return (Object.keys(TARGET_KINDS) as TargetKind[]).find((kind) => TARGET_KINDS[kind] === value);
}

/** What a kind supplies for a job's field, if it is known and supplies anything. */
export function targetDefault(kind: TargetKind | undefined, field: string): string | number | undefined {
  const defaults: Record<string, string | number> | undefined = kind && TARGET_DEFAULTS[kind];
  return defaults?.[field];
}

export function targetTopic(name: string): string {
  return TARGET_TOPIC_PREFIX + name;
}

/** Such a topic reaches only the subscribers that name it. */
export function isTargetTopic(topic: string): boolean {
  return topic.startsWith(TARGET_TOPIC_PREFIX);
}

export function kindsByTopic(targets: readonly DeclaredTarget[]): Map<string, TargetKind> {
  return new Map(targets.map(({ name, kind }) => [targetTopic(name), kind]));
}
