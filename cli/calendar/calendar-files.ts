import { readFileSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { invalid, quote } from "../../core/errors.js";
import { formatDay } from "../../core/schedule/calendar.js";
import { causeOf } from "../failure.js";
import { Mistake } from "../jobs-file/yaml-tree.js";
import { readDateList } from "./date-list.js";
import type { Holidays } from "./holiday.js";
import { readIcs } from "./ics.js";

const MAX_FILE_MIB = 8;
const MAX_NOTES = 5;
/** Bounds the work on a file, however many of its events cover the same days. */
const MAX_DAYS = 200_000;

/**
 * The closed dates in iCalendar files and lists, without the holidays whose name has one of `except` in it. An error or
 * a warning about a file starts with its path.
 */
export function readCalendarFiles(
  paths: readonly string[],
  except: readonly string[],
  folder: string,
): { dates: string[]; warnings: string[] } {
  if (except.some((part) => part.trim() === ""))
    throw invalid("except: has an empty name, which every holiday would match");
  const closed = new Set<number>();
  const warnings: string[] = [];
  const unused = new Set(except);
  for (const path of paths) {
    try {
      const { holidays, notes, doubt } = readHolidays(path, folder);
      if (holidays.length === 0) throw invalid(`${path}: has no dates; list them like 2030-12-25, one on each line`);
      let count = 0;
      for (const { line, name, days } of holidays) {
        const matches = except.filter((part) => plainName(name).includes(plainName(part)));
        for (const part of matches) unused.delete(part);
        for (const day of matches.length > 0 ? [] : days()) {
          if (++count > MAX_DAYS) throw new Mistake(line, "closes too many days; keep only the holidays in this file");
          // No schedule fires before 1970.
          if (day >= 0) closed.add(day);
        }
      }
      const all = doubt && except.length === 0 ? [doubt, ...notes] : notes;
      warnings.push(...all.slice(0, MAX_NOTES).map(({ line, text }) => `${path}:${line}: ${text}`));
      if (all.length > MAX_NOTES) warnings.push(`${path}: ${all.length - MAX_NOTES} more lines close no day`);
    } catch (error) {
      throw error instanceof Mistake ? invalid(`${path}:${error.line}: ${error.message}`) : error;
    }
  }
  for (const part of unused) warnings.push(`no holiday has ${quote(part)} in its name, so that leaves nothing out`);
  return { dates: [...closed].map(formatDay), warnings };
}

/** Calendar programs write an apostrophe that keyboards do not. */
function plainName(name: string): string {
  return name.normalize("NFKC").replaceAll("’", "'").toLowerCase();
}

function readHolidays(path: string, folder: string): Holidays {
  const refusal = (problem: string) => invalid(`${path}: ${problem}`);
  if (/^(https?|webcal):\/\//i.test(path)) throw refusal("is an address; download the calendar, and name the file");
  const attempt = <T>(operation: (file: string) => T): T => {
    try {
      return operation(resolve(folder, path));
    } catch (error) {
      throw refusal(`cannot be read (${causeOf(error)}); name a readable file`);
    }
  };
  const stats = attempt((file) => statSync(file));
  if (!stats.isFile()) throw refusal("is not a file; name an .ics file or a list of dates");
  if (stats.size > MAX_FILE_MIB * 1024 * 1024)
    throw refusal(`is larger than the limit of ${MAX_FILE_MIB} MiB; split it`);
  // Dates are ASCII, so a name in another encoding does no harm.
  const text = new TextDecoder().decode(attempt((file) => readFileSync(file)));
  if (text.includes("\0")) throw refusal("is not UTF-8 text; save it as .ics or CSV, in UTF-8");
  if (/^\s*[<{]/.test(text)) throw refusal("is a web page, XML or JSON; save the calendar itself, as .ics or CSV");
  return /^[ \t]*BEGIN:V(CALENDAR|EVENT)/im.test(text) || /\.ics$/i.test(path) ? readIcs(text) : readDateList(text);
}
