import type { FireRecord } from "../../engine/records.js";
import { decodeFire, encodeFire } from "../codec.js";
import { DITTO, decodeDitto, dittoLine, standsAlike } from "../ditto.js";
import { Row } from "../row.js";
import type { FirePage, Slot } from "./fire-page.js";
import { reasonOf } from "./view.js";

// A page is stored as one line for each fire: a ditto line where that will do, and else the codec's.

export interface UnreadableLine {
  readonly line: string;
  readonly reason: string;
}

export function encodePage(page: FirePage): string {
  const lines: string[] = [];
  let previous: Slot | undefined;
  for (const slot of page) {
    const isDitto = previous && !previous.largeBytes && !slot.largeBytes && standsAlike(previous.fire, slot.fire);
    lines.push(previous && isDitto ? dittoLine(previous.fire, slot.fire) : fullLine(slot));
    previous = slot;
  }
  return lines.join("\n");
}

export function fullLine(slot: Slot): string {
  slot.line ??= slot.largeBytes
    ? `${encodeFire(slot.fire)}\t${JSON.stringify(slot.largeBytes)}`
    : encodeFire(slot.fire);
  return slot.line;
}

export function decodePage(pageId: string, text: string): { page: FirePage; unreadable: UnreadableLine[] } {
  const page: Slot[] = [];
  const unreadable: UnreadableLine[] = [];
  let previous: Slot | undefined;
  for (const line of text.split("\n")) {
    try {
      const slot = line.startsWith(DITTO) ? slotOf(decodeDitto(line, previous?.fire)) : decodeFull(line);
      const { id } = slot.fire;
      if (!id.startsWith(pageId) || id <= (page.at(-1)?.fire.id ?? "")) throw new Error("the fire is out of place");
      page.push(slot);
      previous = slot;
    } catch (error) {
      unreadable.push({ line, reason: reasonOf(error) });
      previous = undefined;
    }
  }
  return { page, unreadable };
}

function slotOf(fire: FireRecord): Slot {
  return { fire, largeBytes: undefined, line: undefined };
}

function decodeFull(line: string): Slot {
  const tab = line.indexOf("\t");
  if (tab < 0) return { fire: decodeFire(line), largeBytes: undefined, line };
  const sizes = new Row(JSON.parse(line.slice(tab + 1)), 4, 3);
  const largeBytes = [sizes.number(), sizes.number(), sizes.number(), sizes.absent() ? 0 : sizes.number()];
  return { fire: decodeFire(line.slice(0, tab)), largeBytes, line };
}
