// Both stores and the backup share one format number: the number of steps below that the data has been through.
// A release that appends a field to a record, or changes an index, adds a step here. Each store has a migration for
// each step, which the compiler checks. A backup needs none: it holds no index, and the codec reads every earlier
// record. The number rises even if no migration has work to do, since it is what makes an earlier release refuse the
// data, rather than set aside the records that it cannot read. A step that has been released never changes.

const STEPS = [
  "first-release",
  /**
   * Records have more fields, failed fires have an index apart from the one that retention follows, waiting fires are
   * indexed by topic alone, those that back off included, and a source's undelivered fires can be found.
   */
  "keep-failed-fires",
] as const;

export type FormatStep = (typeof STEPS)[number];

export const FORMAT_VERSION: number = STEPS.length;

/** The steps that data of this version has yet to take, in order, each with the version that it leads to. */
export function stepsAfter(version: number): { step: FormatStep; version: number }[] {
  return STEPS.map((step, index) => ({ step, version: index + 1 })).slice(version);
}

/** Whether this release or an earlier one writes that version. */
export function isKnownFormat(version: unknown): version is number {
  return STEPS.some((_, index) => version === index + 1);
}

/** Ends a sentence that names a store. */
export function newerFormat(version: number): string {
  return `has format version ${version}, and this Tocsin reads up to ${FORMAT_VERSION}. Upgrade Tocsin.`;
}
