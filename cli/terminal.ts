// Control characters, line separators and direction overrides: each can redraw or reorder a terminal's text.
const UNPRINTABLE = /[\p{Cc}\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;
const COLUMN_GAP = "  ";
/** One long cell must not push every other row off the screen. */
const MAX_PADDED_WIDTH = 60;

/** Escapes as JSON does, so a line of JSON keeps its meaning. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** Writes one line of the command's result. */
export function print(line: string): void {
  process.stdout.write(`${printable(line)}\n`);
}

/** Writes one line that is about the result, and so stays out of a pipe. */
export function remark(line: string): void {
  process.stderr.write(`${printable(line)}\n`);
}

export function printTable(rows: readonly (readonly string[])[]): void {
  const cells = rows.map((row) => row.map(printable));
  const widths: number[] = [];
  for (const row of cells) {
    row.forEach((cell, column) => {
      widths[column] = Math.max(widths[column] ?? 0, Math.min(cell.length, MAX_PADDED_WIDTH));
    });
  }
  const lines = cells.map((row) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join(COLUMN_GAP));
  process.stdout.write(lines.map((line) => `${line.trimEnd()}\n`).join(""));
}

/** "1 fire", "2 fires". */
export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
