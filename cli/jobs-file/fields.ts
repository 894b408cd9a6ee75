import { quote } from "../../core/errors.js";
import { JOB_FIELDS } from "../../core/job/fields.js";
import { closestKey } from "../../core/schedule/unknown-key.js";
import { KINDS } from "../schedule-flags.js";
import { Mistake, type Tree } from "./yaml-tree.js";

const FIELDS = [
  "id",
  "description",
  ...KINDS,
  "time",
  "anchor",
  "dayRule",
  "dialect",
  "timezone",
  ...JOB_FIELDS.map(({ name }) => name),
] as const;

export type Field = (typeof FIELDS)[number];
export type Fields = Partial<Record<Field, Tree>>;

/** `catch_up`, `catch-up` and `CatchUp` are all `catchUp`. */
export function plainKey(key: string): string {
  return key.replace(/[-_]/g, "").toLowerCase();
}

const FIELDS_BY_PLAIN_KEY = new Map(FIELDS.map((field) => [plainKey(field), field]));
const PAUSE_REMEDY = 'a pause is not kept in the file, so use "tocsin job pause"';
const REMEDIES = new Map([
  ["schedule", `put one of ${KINDS.join(", ")} directly in the job`],
  ["times", "use time, which takes a list"],
  ["paused", PAUSE_REMEDY],
  ["enabled", PAUSE_REMEDY],
]);

export function fieldsOf(job: Tree): Fields {
  if (job.kind !== "map") throw new Mistake(job.line, "is not a map of fields; give it some, such as every: 5m");
  const fields: Fields = {};
  for (const [key, member] of job.members) {
    const field = FIELDS_BY_PLAIN_KEY.get(plainKey(key));
    if (field === undefined) {
      const meant = closestKey(key, FIELDS);
      const remedy = REMEDIES.get(plainKey(key)) ?? (meant ? `did you mean ${meant}?` : `use ${FIELDS.join(", ")}`);
      throw new Mistake(member.line, `${quote(key)} is not a field; ${remedy}`);
    }
    const first = fields[field];
    if (first) throw new Mistake(member.line, `${field}: is spelled another way on line ${first.line}; keep one`);
    fields[field] = member;
  }
  return fields;
}
