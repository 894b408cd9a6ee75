/** Why a fire needed no evaluation. */
export type Needless =
  | "already-evaluated"
  | "already-stale"
  | "superseded"
  | "claim-gone"
  | "deadline-moved"
  | "run-completed"
  | "run-canceled"
  | "run-failed"
  | "no-run";

/** What the runner did, kept as the fire's result. `fireCount` is how many fires shared the evaluation. */
export type FlowResult =
  { runId: string; evaluated: true; fireCount: number } | { runId: string; evaluated: false; reason: Needless };
