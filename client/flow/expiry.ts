import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { Fire } from "../../gen/tocsin/v1/fire_pb.js";
import { PermanentError } from "../handler.js";
import type { FlowResult } from "./result.js";
import { isRunId } from "./run-manifest.js";

/** A deadline's fire, whose handler waits for an answer. Only the first answer counts. */
export interface Expiry {
  readonly fireId: string;
  readonly runId: string;
  readonly claimId: string;
  readonly fromManifest: boolean;
  readonly fireAtMs: number;
  readonly signal: AbortSignal;
  resolve(result: FlowResult): void;
  reject(error: unknown): void;
}

/** Throws if the fire can never lead to an evaluation. */
export function expiryOf(fire: Fire, waiter: Pick<Expiry, "signal" | "resolve" | "reject">): Expiry {
  if (fire.timer.case !== "deadline" || fire.timer.value.fireAt === undefined) {
    throw new PermanentError(
      `the Flow runner takes only deadlines; put this job on a topic other than ${JSON.stringify(fire.topic)}`,
    );
  }
  const { runId, claimId, fromManifest, fireAt } = fire.timer.value;
  if (!isRunId(runId)) {
    throw new PermanentError(
      `${JSON.stringify(runId)} is not a Flow run id; give the bundle a runId with no slash, backslash or NUL, other than "." and ".."`,
    );
  }
  return { fireId: fire.id, runId, claimId, fromManifest, fireAtMs: timestampMs(fireAt), ...waiter };
}
