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
