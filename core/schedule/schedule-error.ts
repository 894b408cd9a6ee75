/** A schedule, instant or duration that cannot be used. The message names the field, the value and the remedy. */
export class ScheduleError extends Error {
  override readonly name = "ScheduleError";
  /** A path inside the schedule, such as `daily.times[1].hour`, or the name of an argument. The message starts with it. */
  readonly field: string;

  constructor(field: string, problem: string) {
    super(`${field}: ${problem}`);
    this.field = field;
  }
}

const SHOWN_CHARACTERS = 80;

/** Any value, made short and safe for a message. */
export function show(value: unknown): string {
  if (typeof value === "string") {
    return JSON.stringify(value.length > SHOWN_CHARACTERS ? `${value.slice(0, SHOWN_CHARACTERS)}…` : value);
  }
  if (value instanceof Date) return value.toJSON() ?? "an invalid Date";
  if (Array.isArray(value)) return "a list";
  if (typeof value === "function") return "a function";
  return typeof value === "object" && value !== null ? "an object" : String(value);
}
