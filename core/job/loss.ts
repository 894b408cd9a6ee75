/** What goes with a job that is deleted. */
export interface JobLoss {
  readonly jobId: string;
  /** They are skipped. */
  readonly waitingFires: number;
  /** They are cancelled. */
  readonly runningBatches: number;
  /** A job that is put again starts unpaused. */
  readonly paused: boolean;
}

export const LOSS_REMEDY = "if the job only has a new id, give that one renamedFrom";

/** Such as "2 waiting fires and a pause". Empty if nothing is lost. */
export function lossText({ waitingFires, runningBatches, paused }: JobLoss): string {
  const parts = [
    waitingFires > 0 && `${waitingFires} waiting ${waitingFires === 1 ? "fire" : "fires"}`,
    runningBatches > 0 && `${runningBatches} running ${runningBatches === 1 ? "batch" : "batches"}`,
    paused && "a pause",
  ].filter((part) => part !== false);
  return parts.length > 1 ? `${parts.slice(0, -1).join(", ")} and ${parts.at(-1)}` : parts.join("");
}
