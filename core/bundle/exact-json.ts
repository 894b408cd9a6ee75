// Payloads and results travel as protobuf values, whose numbers are doubles. Beyond 2^53 a double has no room for
// every whole number, so JSON.parse turns the id 1234567890123456789 into another id without a word. Only the text
// still has the digits. This module walks JSON text once, keeping the keys and indexes that lead to where it is, and
// finds such numbers. Those written with a fraction or an exponent are approximate by their own account, and pass.

import { endOfString } from "./json-depth.js";

const MAX_EXACT = 2n ** 53n;
const MAX_EXACT_DIGITS = String(MAX_EXACT).length;
const MAX_SHOWN = 80;
/** Text with neither a long run of digits nor a long exponent need not be walked. */
const SUSPECT = /\d{16}|\d[eE]\+?\d{3}/;
const NUMBER = /-?\d[\d.eE+-]*/y;
const WHOLE = /^[-+]?(\d+)(?:\.0+)?$/;

/** The keys and indexes that lead to a value. */
export type JsonPath = readonly (string | number)[];

export interface InexactNumber {
  readonly path: JsonPath;
  /** As it was written. */
  readonly text: string;
  /** Where it starts in the JSON text. */
  readonly offset: number;
}

/** `JSON.parse`, with its SyntaxError, but a number that would lose digits is refused by its path under `field`. */
export function parseExactJson(text: string, field: string): unknown {
  const json: unknown = JSON.parse(text);
  const [number] = inexactNumbers(text);
  if (number) throw new Error(inexactMessage(pathText(field, number.path), number.text));
  return json;
}

/** Whether a whole number lies where a double holds every one. */
export function fitsDouble(whole: bigint): boolean {
  return whole <= MAX_EXACT && whole >= -MAX_EXACT;
}

export function inexactMessage(field: string, written: string): string {
  return `${field}: ${cut(written)} is beyond 2^53 and would lose digits; put it in quotes`;
}

/** As in `payload.orders[0].id`. */
export function pathText(field: string, path: JsonPath): string {
  return path.reduce<string>((text, step) => {
    if (typeof step === "number") return `${text}[${step}]`;
    if (!/^[A-Za-z_$][\w$]*$/.test(step)) return `${text}[${JSON.stringify(cut(step))}]`;
    return text === "" ? cut(step) : `${text}.${cut(step)}`;
  }, field);
}

/** The numbers in valid JSON text that would lose digits, in order. */
export function* inexactNumbers(json: string): Generator<InexactNumber> {
  if (!SUSPECT.test(json)) return;
  const path: (string | number)[] = [];
  let expectsKey = false;
  for (let offset = 0; offset < json.length; offset++) {
    const character = json.charAt(offset);
    const last = path.length - 1;
    if (character === '"') {
      const end = endOfString(json, offset);
      if (expectsKey) path[last] = JSON.parse(json.slice(offset, end + 1));
      expectsKey = false;
      offset = end;
    } else if (character === "{" || character === "[") {
      expectsKey = character === "{";
      path.push(expectsKey ? "" : 0);
    } else if (character === "}" || character === "]") {
      expectsKey = false;
      path.pop();
    } else if (character === ",") {
      const step = path[last];
      if (typeof step === "number") path[last] = step + 1;
      else expectsKey = true;
    } else if (character === "-" || (character >= "0" && character <= "9")) {
      NUMBER.lastIndex = offset;
      const text = NUMBER.exec(json)?.[0] ?? character;
      if (isInexact(text)) yield { path: [...path], text, offset };
      offset += text.length - 1;
    }
  }
}

/** Whether a number, as it is written, would lose digits. */
export function isInexact(written: string): boolean {
  const digits = WHOLE.exec(written)?.[1];
  if (digits === undefined) return !Number.isFinite(Number(written));
  return digits.length === MAX_EXACT_DIGITS ? !fitsDouble(BigInt(digits)) : digits.length > MAX_EXACT_DIGITS;
}

function cut(text: string): string {
  return text.length > MAX_SHOWN ? `${text.slice(0, MAX_SHOWN).toWellFormed()}…` : text;
}
