import { IANAZone } from "luxon";
import { ScheduleError, show } from "./schedule-error.js";

// Intl cannot say what an IANA name is or how it is spelled. It also takes "IST", "SystemV/AST4" and, in
// newer versions, "+02:00"; and some versions answer Asia/Kolkata with Asia/Calcutta.
const AREAS = new Set(
  "Africa America Antarctica Arctic Asia Atlantic Australia Brazil Canada Chile Etc Europe Indian Mexico Pacific US".split(
    " ",
  ),
);
const NAMES_WITHOUT_AREA = new Set(
  `CET CST6CDT Cuba EET EST EST5EDT Egypt Eire GB GB-Eire GMT GMT+0 GMT-0 GMT0 Greenwich HST Hongkong Iceland Iran
  Israel Jamaica Japan Kwajalein Libya MET MST MST7MDT NZ NZ-CHAT Navajo PRC PST8PDT Poland Portugal ROC ROK Singapore
  Turkey UCT UTC Universal W-SU WET Zulu`.split(/\s+/),
);
/** The words of zone names that are not a capital followed by small letters. */
const IRREGULAR_WORDS = new Map(
  `ACT BajaNorte BajaSur CDT CET CHAT CST ComodRivadavia DeNoronha DumontDUrville EDT EET EST EasterIsland GB GMT HST
  IN LHI MDT MET MST McMurdo NSW NZ PDT PRC PST ROC ROK SU UCT US UTC WET au es of`
    .split(/\s+/)
    .map((word) => [word.toLowerCase(), word]),
);
const MAX_CHARACTERS = 64;

/** Asking Intl is slow, and there are only some 600 names. */
const spellings = new Map([["utc", "UTC"]]);

/** The name as the IANA database spells it. An alias stays an alias. */
export function readZoneName(value: unknown): string {
  const text = typeof value === "string" ? value.trim() : value;
  if (text === undefined || text === "") return "UTC";
  const name = typeof text === "string" && text.length <= MAX_CHARACTERS ? spell(text.toLowerCase()) : undefined;
  if (name !== undefined) return name;
  throw new ScheduleError(
    "timezone",
    `${show(value)} is not an IANA time zone; use a name such as Europe/Berlin, America/New_York or UTC`,
  );
}

function spell(lowerCase: string): string | undefined {
  const known = spellings.get(lowerCase);
  if (known !== undefined) return known;
  const name = lowerCase.replace(
    /[a-z]+/g,
    (word) => IRREGULAR_WORDS.get(word) ?? word.charAt(0).toUpperCase() + word.slice(1),
  );
  const area = /^(\w+)\/[\w/+-]+$/.exec(name)?.[1];
  const wellFormed = area === undefined ? NAMES_WITHOUT_AREA.has(name) : AREAS.has(area);
  if (!wellFormed || !IANAZone.isValidZone(name)) return undefined;
  spellings.set(lowerCase, name);
  return name;
}
