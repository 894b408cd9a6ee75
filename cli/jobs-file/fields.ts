import { quote } from "../../core/errors.js";
import { JOB_FIELDS } from "../../core/job/fields.js";
import { closestKey } from "../../core/schedule/unknown-key.js";
import { KINDS } from "../schedule-flags.js";
import { Mistake, type Tree } from "./yaml-tree.js";

export const COMMAND_DETAILS = ["cwd", "env", "stdin", "shell"] as const;
/** What a target does, which a job may also say itself. */
export const TARGET_FIELDS = ["command", "http", ...COMMAND_DETAILS] as const;

const FIELDS = [
  "id",
  "description",
  "renamedFrom",
  ...KINDS,
  "time",
  "anchor",
  "dayRule",
  "dialect",
  "calendar",
  "roll",
  "timezone",
  "target",
  ...TARGET_FIELDS,
  ...JOB_FIELDS.map(({ name }) => name),
] as const;

export type Field = (typeof FIELDS)[number];
export type Fields = Partial<Record<Field, Tree>>;

/** `catch_up`, `catch-up` and `CatchUp` are all `catchUp`. */
export function plainKey(key: string): string {
  return key.replace(/[-_]/g, "").toLowerCase();
}

const PAUSE_REMEDY = 'a pause is not kept in the file, so use startPaused or "tocsin job pause"';
const REMEDIES = new Map([
  ["schedule", `put one of ${KINDS.join(", ")} directly in the job`],
  ["times", "use time, which takes a list"],
  ["pact", 'a Pact target needs a name, so write it under "targets:" and give the job a target'],
  ["closeddates", "write it inside calendar"],
  ["closeddaysofweek", "write it inside calendar"],
  ["calendars", "use calendar, which takes one name; one calendar may have several files"],
  ["paused", PAUSE_REMEDY],
  ["enabled", PAUSE_REMEDY],
]);

const SECRET_REMEDIES = new Map([
  ["secret", "a secret is not kept in the file, so use secretFile or secretEnv in http"],
]);

export function fieldsOf(job: Tree): Fields {
  if (job.kind !== "map") throw new Mistake(job.line, "is not a map of fields; give it some, such as every: 5m");
  return membersOf(job, FIELDS, REMEDIES);
}

/** A map's members under their proper names. `remedies` has advice on wrong keys, by plain key. */
export function membersOf<Name extends string>(
  map: Tree & { kind: "map" },
  names: readonly Name[],
  remedies: ReadonlyMap<string, string> = SECRET_REMEDIES,
): Partial<Record<Name, Tree>> {
  const fields: Partial<Record<Name, Tree>> = {};
  for (const [key, member] of map.members) {
    const field = names.find((name) => name === key) ?? names.find((name) => plainKey(name) === plainKey(key));
    if (field === undefined) {
      const meant = closestKey(key, names);
      const remedy = remedies.get(plainKey(key)) ?? (meant ? `did you mean ${meant}?` : `use ${names.join(", ")}`);
      throw new Mistake(member.line, `${quote(key)} is not a field; ${remedy}`);
    }
    const first = fields[field];
    if (first) throw new Mistake(member.line, `${field}: is spelled another way on line ${first.line}; keep one`);
    fields[field] = member;
  }
  return fields;
}
