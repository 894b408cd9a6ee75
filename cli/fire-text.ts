import { toJsonString } from "@bufbuild/protobuf";
import { ValueSchema } from "@bufbuild/protobuf/wkt";
import { type Deadline, type Fire, FireState, SkipReason } from "../gen/tocsin/v1/fire_pb.js";
import { formatTimestamp } from "./messages.js";
import { printTable } from "./terminal.js";

const NOTE_CHARACTERS = 80;

/** A value added by a newer server has no name here, and shows as its number. */
function nameOf(names: Record<number, string>, value: number): string {
  return names[value]?.toLowerCase().replaceAll("_", " ") ?? String(value);
}

export function stateOf(fire: Fire): string {
  return nameOf(FireState, fire.state);
}

function skipReasonOf(fire: Fire): string {
  return fire.skipReason === SkipReason.UNSPECIFIED ? "" : nameOf(SkipReason, fire.skipReason);
}

/** What came due. */
export function subjectOf({ timer }: Fire): string {
  return timer.case === "deadline" ? `${timer.value.source} ${timer.value.claimId}` : "";
}

/** Why it was skipped or last failed, short enough for a row. */
export function noteOf(fire: Fire): string {
  const note = skipReasonOf(fire) || fire.error;
  return note.length > NOTE_CHARACTERS ? `${note.slice(0, NOTE_CHARACTERS)}…` : note;
}

export function printDeadlines(deadlines: readonly Deadline[]): void {
  printTable([
    ["DUE", "TOPIC", "SOURCE", "CLAIM"],
    ...deadlines.map(({ fireAt, topic, source, claimId }) => [formatTimestamp(fireAt), topic, source, claimId]),
  ]);
}

export function printFires(fires: readonly Fire[]): void {
  printTable([
    ["ID", "DUE", "STATE", "ATTEMPT", "TOPIC", "FOR", "NOTE"],
    ...fires.map((fire) => [
      fire.id,
      formatTimestamp(fire.scheduledAt),
      stateOf(fire),
      String(fire.attempt),
      fire.topic,
      subjectOf(fire),
      noteOf(fire),
    ]),
  ]);
}

/** Every field that is set, one to a line. */
export function printFire(fire: Fire): void {
  const deadline = fire.timer.case === "deadline" ? fire.timer.value : undefined;
  const fields = [
    ["id", fire.id],
    ["state", stateOf(fire)],
    ["attempt", String(fire.attempt)],
    ["topic", fire.topic],
    ["source", deadline?.source ?? ""],
    ["run", deadline?.runId ?? ""],
    ["claim", deadline?.claimId ?? ""],
    ["due", formatTimestamp(fire.scheduledAt)],
    ["fired", formatTimestamp(fire.firedAt)],
    ["retry", formatTimestamp(fire.retryAt)],
    ["finished", formatTimestamp(fire.finishedAt)],
    ["skipped", skipReasonOf(fire)],
    ["error", fire.error],
    ["result", fire.result ? toJsonString(ValueSchema, fire.result) : ""],
  ];
  printTable(fields.filter(([, value]) => value !== ""));
}
