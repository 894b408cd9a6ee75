import { timestampMs } from "@bufbuild/protobuf/wkt";
import { PermanentError } from "../../client/worker/handler.js";
import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import type { FlowResult } from "./result.js";

/** A deadline's fire, whose handler waits for an answer. Only the first answer counts. */
export interface Expiry {
  readonly fireId: string;
  readonly runId: string;
  /** False if `runId` is only the bundle's source, as for a scanner's evidence file, which may belong to no run. */
  readonly namesRun: boolean;
  readonly claimId: string;
  readonly fromManifest: boolean;
  readonly fireAtMs: number;
  readonly signal: AbortSignal;
  resolve(result: FlowResult): void;
  reject(error: unknown): void;
}

/** Throws if the fire is not a deadline's. */
export function expiryOf(fire: Fire, waiter: Pick<Expiry, "signal" | "resolve" | "reject">): Expiry {
  if (fire.timer.case !== "deadline" || fire.timer.value.fireAt === undefined) {
    throw new PermanentError(
      `the Flow runner takes only deadlines; put this job on a topic other than ${JSON.stringify(fire.topic)}`,
    );
  }
  const { source, runId, claimId, fromManifest, fireAt } = fire.timer.value;
  // A watch with a topic puts that before the source.
  const namesRun = fromManifest || (source !== runId && source !== `${fire.topic}/${runId}`);
  return { fireId: fire.id, runId, namesRun, claimId, fromManifest, fireAtMs: timestampMs(fireAt), ...waiter };
}
