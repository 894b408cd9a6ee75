// The zone rules in use, which are the same for the whole process. They come from the moment-timezone package, or
// from a file of the same form that an operator supplies, and never from the runtime, whose copy is as old as it is.

import bundled from "moment-timezone/data/packed/latest.json" with { type: "json" };
import { repeatsForEver, unpackZone } from "./packed-zone.js";
import { ScheduleError, show } from "./schedule-error.js";

/** The content of moment-timezone's `data/packed/latest.json`. */
export interface ZoneData {
  /** The IANA release, such as `2026f`. */
  readonly version: string;
  /** One packed zone each, which starts with its name and a `|`. */
  readonly zones: readonly string[];
  /** Each is `ZONE|ALIAS`. */
  readonly links: readonly string[];
}

export interface NamedZone {
  /** As IANA spells it. */
  readonly name: string;
  readonly packed: string;
}

/** IANA has dropped these names, but runtimes still know them and stored jobs may have them. */
const RETIRED_LINKS = ["America/Los_Angeles|US/Pacific-New", "America/Regina|Canada/East-Saskatchewan"];
const NAME = /^[A-Za-z][\w/+-]{0,63}$/;
const REMEDY = "use data/packed/latest.json from the moment-timezone package";

let inUse: ZoneData = bundled;
/** By name in lower case. Built on first use. */
let index: Map<string, NamedZone> | undefined;

/** The IANA release whose zone rules are in use, such as `2026f`. */
export function zoneDataVersion(): string {
  return inUse.version;
}

/** The release that this build of Tocsin comes with. */
export function bundledZoneDataVersion(): string {
  return bundled.version;
}

/** A different object after each `setZoneData`, so that whoever unpacked a zone can tell that it is stale. */
export function currentZoneData(): ZoneData {
  return inUse;
}

/**
 * Replaces the zone rules for the whole process, also in schedules that are parsed already. Takes moment-timezone's
 * `data/packed/latest.json`, parsed or as text. Bad data throws a `ScheduleError` and changes nothing.
 */
export function setZoneData(data: ZoneData | string): void {
  const supplied = readZoneData(data);
  // A name that the data lacks keeps its bundled rules, so that no stored job becomes unreadable.
  const names = indexOf(supplied);
  const kept = [...indexOf(bundled)].filter(([key]) => !names.has(key)).map(([, zone]) => zone);
  const keptZones = kept.map(({ name, packed }) => name + packed.slice(packed.indexOf("|")));
  inUse = { ...supplied, zones: [...supplied.zones, ...keptZones] };
  index = undefined;
}

/** Takes a name in any letter case. */
export function findZone(name: string): NamedZone | undefined {
  index ??= indexOf(inUse);
  return index.get(name.toLowerCase());
}

/** Every zone and alias, sorted. */
export function zoneNames(): string[] {
  index ??= indexOf(inUse);
  return [...index.values()].map(({ name }) => name).sort();
}

/** The name as the IANA database spells it. An alias stays an alias. */
export function readZoneName(value: unknown): string {
  const text = typeof value === "string" ? value.trim() : value;
  if (text === undefined || text === "" || text === "UTC") return "UTC";
  const zone = typeof text === "string" ? findZone(text) : undefined;
  if (zone) return zone.name;
  throw new ScheduleError(
    "timezone",
    `${show(value)} is not an IANA time zone; use a name such as Europe/Berlin, America/New_York or UTC`,
  );
}

function indexOf({ zones, links }: ZoneData): Map<string, NamedZone> {
  const byName = new Map<string, NamedZone>();
  for (const packed of zones) byName.set(nameOf(packed).toLowerCase(), { name: nameOf(packed), packed });
  for (const link of [...RETIRED_LINKS, ...links]) {
    const [target = "", name = ""] = link.split("|");
    const zone = byName.get(target.toLowerCase());
    if (zone) byName.set(name.toLowerCase(), { name, packed: zone.packed });
  }
  return byName;
}

function nameOf(packed: string): string {
  return packed.split("|", 1)[0] as string;
}

/** Unpacks every zone once, so that a damaged one is found at the start and not when a job needs it. */
function readZoneData(data: unknown): ZoneData {
  const refusal = (problem: string) => new ScheduleError("zoneData", `${problem}; ${REMEDY}`);
  let value = data;
  try {
    if (typeof data === "string") value = JSON.parse(data.trim());
  } catch {
    throw refusal("is not valid JSON in UTF-8");
  }
  const { version, zones, links } = (value ?? {}) as Record<string, unknown>;
  if (!isTextList(zones) || !isTextList(links)) throw refusal('has no "zones" and "links" that are lists of text');
  if (typeof version !== "string" || !/^\d{4}[a-z][\w.+-]{0,59}$/.test(version)) {
    throw refusal(`has ${show(version)} as its "version", which is not an IANA release such as 2026f`);
  }

  const names = new Set<string>();
  const addName = (name: string) => {
    if (names.has(name.toLowerCase())) throw refusal(`defines ${name} twice`);
    // The spelling is part of a stored schedule, and so of its job's digest.
    const spelling = findZone(name)?.name ?? name;
    if (spelling !== name) throw refusal(`spells ${spelling} as ${name}`);
    names.add(name.toLowerCase());
  };
  let isWhole = false;
  for (const packed of zones) {
    const changes = NAME.test(nameOf(packed)) ? unpackZone(packed) : undefined;
    if (!changes) throw refusal(`has a damaged zone, ${show(nameOf(packed))}`);
    addName(nameOf(packed));
    isWhole ||= repeatsForEver(changes);
  }
  const targets = new Set(zones.map(nameOf));
  for (const link of links) {
    const [target = "", name = ""] = link.split("|");
    if (!targets.has(target) || !NAME.test(name)) throw refusal(`has a link to no zone, ${show(link)}`);
    addName(name);
  }
  // In data that is cut down to some years, daylight saving would seem to end with the last of them.
  if (!isWhole) throw refusal("has no rules that reach the year 2499");
  return { version, zones: [...zones], links: [...links] };
}

function isTextList(value: unknown): value is string[] {
  return Array.isArray(value) && value.every((item) => typeof item === "string");
}
