import { Code, ConnectError } from "@connectrpc/connect";
import { type ErrorCode, TocsinError } from "../../core/errors.js";
import { ScheduleError } from "../../core/schedule/index.js";

const CODES: Record<ErrorCode, Code> = {
  invalid_argument: Code.InvalidArgument,
  not_found: Code.NotFound,
  failed_precondition: Code.FailedPrecondition,
  aborted: Code.Aborted,
  resource_exhausted: Code.ResourceExhausted,
  deadline_exceeded: Code.DeadlineExceeded,
  unavailable: Code.Unavailable,
};

/** The one place where errors become gRPC codes. What nobody expected goes to `onFault`, not to the caller. */
export function toConnectError(error: unknown, onFault: (error: unknown) => void): ConnectError {
  if (error instanceof ConnectError) return error;
  if (error instanceof TocsinError) return new ConnectError(error.message, CODES[error.code]);
  if (error instanceof ScheduleError) return new ConnectError(error.message, Code.InvalidArgument);
  onFault(error);
  return new ConnectError("internal error; the server's log has the cause", Code.Internal);
}
