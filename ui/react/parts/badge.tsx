import type { ReactNode } from "react";
import { FireState } from "../../../gen/tocsin/v1/fire_pb.js";

export type Tone = "neutral" | "info" | "good" | "warn" | "bad";

export function Badge({ tone = "neutral", children }: { tone?: Tone; children: ReactNode }): ReactNode {
  return <span className={`tocsin-badge tocsin-tone-${tone}`}>{children}</span>;
}

const STATES: Record<FireState, [label: string, tone: Tone]> = {
  [FireState.UNSPECIFIED]: ["Unknown", "neutral"],
  [FireState.WAITING]: ["Waiting", "warn"],
  [FireState.DELIVERED]: ["Delivered", "info"],
  [FireState.DONE]: ["Done", "good"],
  [FireState.FAILED]: ["Failed", "bad"],
  [FireState.SKIPPED]: ["Skipped", "neutral"],
};

export function StateBadge({ state }: { state: FireState }): ReactNode {
  const [label, tone] = STATES[state];
  return <Badge tone={tone}>{label}</Badge>;
}
