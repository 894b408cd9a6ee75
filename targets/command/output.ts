/** JSON takes six bytes for a character at most, so this much always fits a result. */
const TAIL_LENGTH = 8192;
const MAX_LINE_LENGTH = 8192;
const LINES_PER_WINDOW = 10_000;
const WINDOW_MS = 60_000;

/** A command's output, in bounded memory: keeps its end, and passes its lines on at a rate that a log can bear. */
export class Output {
  readonly #onLine: ((line: string) => void) | undefined;
  #tail = "";
  #unfinishedLine = "";
  #linesLeft = 0;
  #windowEndMs = 0;

  constructor(onLine?: (line: string) => void) {
    this.#onLine = onLine;
  }

  write(text: string): void {
    this.#tail = (this.#tail + text).slice(-TAIL_LENGTH);
    if (!this.#onLine) return;
    if (performance.now() >= this.#windowEndMs) {
      this.#windowEndMs = performance.now() + WINDOW_MS;
      this.#linesLeft = LINES_PER_WINDOW + 1;
    }
    let rest = this.#unfinishedLine + text;
    while (this.#linesLeft > 0) {
      const end = rest.indexOf("\n");
      const isWhole = end >= 0 && end <= MAX_LINE_LENGTH;
      if (!isWhole && rest.length <= MAX_LINE_LENGTH) break;
      this.#emit(isWhole ? rest.slice(0, end).replace(/\r$/, "") : rest.slice(0, MAX_LINE_LENGTH));
      rest = rest.slice(isWhole ? end + 1 : MAX_LINE_LENGTH);
    }
    this.#unfinishedLine = this.#linesLeft > 0 ? rest : "";
  }

  /** Passes on a last line that has no line end. */
  flush(): void {
    if (this.#unfinishedLine !== "") this.#emit(this.#unfinishedLine);
    this.#unfinishedLine = "";
  }

  tail(): string {
    return this.#tail.toWellFormed();
  }

  #emit(line: string): void {
    this.#linesLeft--;
    try {
      this.#onLine?.(this.#linesLeft > 0 ? line.toWellFormed() : "[too much output: up to a minute of it is left out]");
    } catch (error) {
      // Thrown from a stream's event, it would end the worker and all its commands.
      this.#linesLeft = 0;
      process.emitWarning(`onOutput threw: ${error}`, "TocsinWarning");
    }
  }
}
