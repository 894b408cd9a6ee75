/** The names of gRPC's status codes, as Connect spells them. */
export type ErrorCode =
  | "invalid_argument"
  | "not_found"
  | "permission_denied"
  | "failed_precondition"
  | "aborted"
  | "resource_exhausted"
  | "deadline_exceeded"
  | "unavailable";

/** An expected failure. Its message is for users: it names the field, the value and the remedy. */
export class TocsinError extends Error {
  override readonly name = "TocsinError";
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** How the message of a `resource_exhausted` starts if the same request may pass later. */
export const BUSY = "the server is busy";

export function invalid(message: string): TocsinError {
  return new TocsinError("invalid_argument", message);
}

const QUOTED_CHARACTERS = 80;

/** Users' text, made safe and short for a message. */
export function quote(text: string): string {
  return JSON.stringify(text.length > QUOTED_CHARACTERS ? `${text.slice(0, QUOTED_CHARACTERS)}…` : text);
}
