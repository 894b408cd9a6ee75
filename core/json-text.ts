// Checks that are made on JSON as text, each in one pass and without parsing it.
//
// Depth and size are measured first, so that a hostile document is refused before it costs memory or stack.
//
// Numbers are checked because payloads and results travel as protobuf values, whose numbers are doubles. Beyond 2^53 a
// double has no room for every whole number, so JSON.parse turns the id 1234567890123456789 into another id without a
// word. Only the text still has the digits. `inexactNumbers` walks it, keeping the keys and indexes that lead to where
// it is. Numbers written with a fraction or an exponent are approximate by their own account, and pass.

const QUOTE = 0x22;
const COMMA = 0x2c;
const BACKSLASH = 0x5c;
const OPEN_BRACKET = 0x5b;
const CLOSE_BRACKET = 0x5d;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;

/** Whether more than `depth` arrays and objects are ever open at once. One pass, without parsing. */
export function nestsDeeperThan(jsonText: string, depth: number): boolean {
  let open = 0;
  for (let index = 0; index < jsonText.length; index++) {
    const code = jsonText.charCodeAt(index);
    if (code === QUOTE) {
      index = endOfString(jsonText, index);
    } else if (code === OPEN_BRACKET || code === OPEN_BRACE) {
      if (++open > depth) return true;
    } else if (code === CLOSE_BRACKET || code === CLOSE_BRACE) {
      open--;
    }
  }
  return false;
}

/** Whether its arrays and objects have more than `count` members in all. One pass, without parsing. */
export function holdsMoreValuesThan(jsonText: string, count: number): boolean {
  if (jsonText.length <= count) return false;
  let values = 0;
  for (let index = 0; index < jsonText.length && values <= count; index++) {
    const code = jsonText.charCodeAt(index);
    if (code === QUOTE) {
      index = endOfString(jsonText, index);
    } else if (code === COMMA) {
      values++;
    } else if (code === OPEN_BRACKET || code === OPEN_BRACE) {
      const next = jsonText.charCodeAt(index + 1);
      if (next !== CLOSE_BRACKET && next !== CLOSE_BRACE) values++;
    }
  }
  return values > count;
}

/** The index of the quote that closes the string which opens at `start`. */
export function endOfString(text: string, start: number): number {
  for (let end = text.indexOf('"', start + 1); end !== -1; end = text.indexOf('"', end + 1)) {
    let backslashes = 0;
    while (text.charCodeAt(end - 1 - backslashes) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return end;
  }
  return text.length;
}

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
