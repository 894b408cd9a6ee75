// Reads closed days from a text or CSV list. Dates are found by their form, so it does not matter what separates the
// columns or which one holds them. A wrong closed day silently drops a run, so a row is refused whenever it could be
// read in two ways, and so is one with something like a date that cannot be read.

import { quote } from "../../core/errors.js";
import { Mistake } from "../jobs-file/yaml-tree.js";
import type { Holiday, Holidays, Note } from "./holiday.js";
import { DATE, DateProblem, MONTH, type Order, orderOf, readDays, THROUGH } from "./written-date.js";

const MAX_LINE_CHARACTERS = 100_000;
const WEEKDAY = String.raw`(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,?\s{1,3}`;
const DATES = new RegExp(DATE, "gi");
const SPANS = new RegExp(`(${DATE})(?:${THROUGH}(?:${WEEKDAY})?(${DATE}))?`, "gi");
const COMMENT = /^["\s]*(?:#|\/\/)|\s(?:#|\/\/)\s/;
const HEADER = /(?:^|[,;|\t])[\s"]*(?:\w+[ _])?(?:dates?|datum|fecha|data)(?:[ _]\w+)?[\s"]*(?:[,;|\t]|$)/i;
/** Such as `25/12/30`, `Dec 25` or `25 Dez 2030`. */
const LIKE_A_DATE = new RegExp(
  String.raw`\d[-/.]\d\d?[-/.]\d|(?<![\w.])\d\d?[-/.]\d\d?\b|\b\d\d?(?:st|nd|rd|th)?[-.\s]{0,2}${MONTH}\b|\b${MONTH}[-.\s]{1,2}\d\d?(?!\d)|\b\d\d?\.?[-\s]\p{L}{3,10}\.?[-\s]\d{4}|(?:^|[,;\t"])\d{5}(?:[,;\t"]|$)`,
  "iu",
);
/** The start of `24-26 Dec 2030` or `24 Dec & 25 Dec 2030`, and the end of `2030-12-24/26`. */
const SHORT_START = new RegExp(
  String.raw`(?:(?<![\w:])\d\d?(?:st|nd|rd|th|\.|[./]\d\d?\.?)?(?:\s${MONTH})?|${MONTH}\s\d\d?)(?:${THROUGH}|\s?(?:[&/+]|and)\s?)(?:${WEEKDAY})?$`,
  "i",
);
const SHORT_END = new RegExp(String.raw`^(?:${THROUGH}|\s?[&/+]\s?)\d\d?(?:[-/.]\d\d?)?\s*(?:[,;|"]|$)|^[-/]\d`, "i");
const TIME_OF_DAY = /^(?:T|\s)(?!0?0:00|12:00(?::00)?\s?AM)\d\d?:\d\d/i;
/** What stands before a date that opens its row or its cell. */
const CELL_START = new RegExp(String.raw`(?:^|[,;|\t])[-*•\s"'[]*(?:${WEEKDAY})?$`, "i");

interface Row {
  readonly line: number;
  readonly text: string;
  /** Its dates and ranges, each with the text just before and after it. */
  readonly spans: readonly { readonly text: string; readonly before: string; readonly after: string }[];
  readonly name: string;
}

export function readDateList(text: string): Holidays {
  const all = text.split(/\r\n?|\n/).flatMap((written, index) => rowOf(written, index + 1) ?? []);
  const header = all.findIndex((row) => row.spans.length === 0 && HEADER.test(row.text));
  // What stands above the header is a title, even if it has a date, such as that of the export.
  const rows = all.slice(header + 1);
  const dated = rows.filter(({ spans }) => spans.length > 0);
  const notes: Note[] = all
    .slice(0, Math.max(header, 0))
    .filter(({ spans }) => spans.length > 0)
    .map(({ line, text }) => ({ line, text: `${quote(text)} is above the header, so it closes no day` }));

  for (const { line, text } of rows.filter(({ spans }) => spans.length === 0)) {
    if (LIKE_A_DATE.test(text)) {
      throw new Mistake(line, `${quote(text)} has no whole date; write it like 2030-12-25, or put # before the line`);
    }
    const isHeading =
      line < (dated[0]?.line ?? Number.POSITIVE_INFINITY) || HEADER.test(text) || /^\W*\d{4}\W*$/.test(text);
    if (!isHeading) notes.push({ line, text: `${quote(text)} has no date, so it closes no day` });
  }

  const order = orderOf(dated.flatMap(({ text }) => text.match(DATES) ?? []));
  const opensCell = (row: Row) => CELL_START.test(row.spans[0]?.before ?? "");
  const isTable = dated.filter(opensCell).length * 2 > dated.length;
  // Two bare dates on each row may be a start and an end. More than two are a list.
  const isBareList =
    rows.length === dated.length &&
    header < 0 &&
    dated.every(({ name }) => !/[\p{L}\d]/u.test(name)) &&
    (dated.length === 1 || dated.some(({ spans }) => spans.length > 2));
  const holidays = dated.map((row): Holiday => {
    const { line, name, spans } = row;
    const refusal = (problem: string) => new Mistake(line, `${quote(row.text)} ${problem}`);
    const days = () => {
      if (isTable && !opensCell(row)) {
        throw refusal("has its date inside other text, unlike most rows; put the date first, or # before the line");
      }
      if (spans.some(({ before, after }) => SHORT_START.test(before) || SHORT_END.test(after))) {
        throw refusal("seems to name several days; write each in full, as in 2030-12-24 to 2030-12-26");
      }
      if (spans.some(({ after }) => TIME_OF_DAY.test(after))) {
        throw refusal(
          "has a time of day, but only whole days can be closed; keep the date alone, or put # before the line",
        );
      }
      const each = spans.map((span) => readSpan(span.text, line, order));
      if (isBareList || new Set(each.map(String)).size === 1) return each.flat();
      throw refusal(
        "has several dates, and which are closed is not clear; keep one, or write 2030-12-24 to 2030-12-26",
      );
    };
    return { line, name, days };
  });
  return { holidays, notes };
}

function rowOf(written: string, line: number): Row | undefined {
  if (written.length > MAX_LINE_CHARACTERS) throw new Mistake(line, "is too long; put each date on a line of its own");
  const text = (written.split(COMMENT)[0] ?? "").trim();
  if (!/[\p{L}\d]/u.test(text)) return undefined;
  const spans = [...text.matchAll(SPANS)].map(({ 0: whole, 1: from = "", 2: to, index }) => ({
    text: to ? `${from} to ${to}` : from,
    before: text.slice(Math.max(index - 40, 0), index),
    after: text.slice(index + whole.length, index + whole.length + 40),
  }));
  return { line, text, spans, name: text.replace(SPANS, "") };
}

function readSpan(text: string, line: number, order: Order | undefined): number[] {
  try {
    return readDays(text, order);
  } catch (error) {
    throw error instanceof DateProblem ? new Mistake(line, error.message) : error;
  }
}
