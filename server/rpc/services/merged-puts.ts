import type { MessageInitShape } from "@bufbuild/protobuf";
import { ConnectError, type HandlerContext } from "@connectrpc/connect";
import { checkLength } from "../../../core/limits.js";
import type {
  JobPut,
  JobPutResultSchema,
  PutJobResponse,
  PutJobsRequest,
} from "../../../gen/tocsin/v1/job_service_pb.js";
import { mapInSlices } from "../../engine/time-slices.js";
import type { UnaryHandler } from "../auth/authorize.js";

const MAX_PUTS = 1000;
/** So many start with no pause between them, which would give each part a transaction of its own. */
const PUTS_PER_STEP = 32;

type Result = MessageInitShape<typeof JobPutResultSchema>;

/**
 * The handler of PutJobs. `putJob` is PutJob's own, with its authorisation, so each put is judged and answered as a
 * call would be. They start in order without waiting for each other, and the engine writes them together.
 */
export function mergedPuts(putJob: UnaryHandler) {
  return async ({ puts }: PutJobsRequest, { values }: HandlerContext): Promise<{ results: Result[] }> => {
    checkLength("puts", puts, MAX_PUTS);
    async function run({ request, traceparent }: JobPut): Promise<Result> {
      const requestHeader = { get: (name: string) => (name === "traceparent" && traceparent) || null };
      try {
        const response = await putJob((request ?? {}) as never, { values, requestHeader });
        // A whole message spares the encoder a copy of it.
        return {
          $typeName: "tocsin.v1.JobPutResult",
          outcome: { case: "response", value: response as PutJobResponse },
        };
      } catch (reason) {
        const { code, rawMessage } = ConnectError.from(reason);
        return { outcome: { case: "error", value: { code, message: rawMessage } } };
      }
    }
    const steps = Array.from({ length: Math.ceil(puts.length / PUTS_PER_STEP) }, (_, step) => step * PUTS_PER_STEP);
    const started = await mapInSlices(steps, (start) => puts.slice(start, start + PUTS_PER_STEP).map(run));
    return { results: await Promise.all(started.flat()) };
  };
}
