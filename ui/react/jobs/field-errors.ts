import { blankForm, type FieldName } from "./job-form.js";

export type FieldErrors = Partial<Record<FieldName, string>>;

const FIELD_NAMES = Object.keys(blankForm("UTC")) as FieldName[];
/** Parts of a schedule that have no field of their name. */
const ALIASES = new Map<string, FieldName>([
  ["rrule", "rule"],
  ["calendar", "roll"],
]);

/**
 * Puts a message such as `job.schedule.daily.times[1].hour: 25 is not allowed` beside its field. A ScheduleError's
 * message has the same form, with a shorter path. Gives nothing for a message that names no field of the form.
 */
export function errorsOf(message: string): FieldErrors | undefined {
  const [, path = "", problem = ""] = /^([\w.[\]]+): (.*)$/s.exec(message) ?? [];
  const parts = path.split(/[.[]/);
  const field =
    FIELD_NAMES.find((name) => parts.includes(name)) ?? parts.map((part) => ALIASES.get(part)).find(Boolean);
  return field && { [field]: sentence(problem) };
}

/** The problem without its path, which was the subject of "is missing" and "has 5,000 bytes". */
export function sentence(problem: string): string {
  return /^(is|has|closes|cannot) /.test(problem)
    ? `This ${problem}`
    : problem.charAt(0).toUpperCase() + problem.slice(1);
}

/** What `read` makes of a field's text, or the sentence to show beside the field. */
export function checked<Value>(read: () => Value): { value?: Value; error?: string } {
  try {
    return { value: read() };
  } catch (error) {
    return { error: sentence((error as Error).message.replace(/^\w+: /, "")) };
  }
}
