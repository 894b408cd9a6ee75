/**
 * The fields of a stored JSON array, read in order. Each read throws unless the field has the type asked for.
 * A record grows by new fields at its end, which are absent in the rows that an earlier release wrote.
 */
export class Row {
  readonly #fields: readonly unknown[];
  #next = 0;

  /** `length` is the number of fields today, and `firstLength` their number in format 1. */
  constructor(value: unknown, length: number, firstLength = length) {
    if (!Array.isArray(value) || value.length > length || value.length < firstLength) {
      throw new Error(`expected an array of ${length} fields`);
    }
    this.#fields = value;
  }

  /** Passes over the next field if it is null or past the end. Use as `row.absent() ? undefined : row.text()`. */
  absent(): boolean {
    if ((this.#fields[this.#next] ?? null) !== null) return false;
    this.#next++;
    return true;
  }

  any(): unknown {
    return this.#fields[this.#next++];
  }

  text(): string {
    const value = this.any();
    return typeof value === "string" ? value : this.#refuse("a string");
  }

  texts(): string[] {
    const value = this.any();
    return Array.isArray(value) && value.every((item) => typeof item === "string") ? value : this.#refuse("strings");
  }

  jsonText(): string {
    const value = this.text();
    JSON.parse(value);
    return value;
  }

  number(): number {
    const value = this.any();
    return typeof value === "number" ? value : this.#refuse("a number");
  }

  /** A time that an index is ordered by. */
  instant(): number {
    const value = this.number();
    return isInstant(value) ? value : this.#refuse("whole milliseconds since 1970");
  }

  flag(): boolean {
    const value = this.any();
    return value === 0 || value === 1 ? value === 1 : this.#refuse("0 or 1");
  }

  oneOf<const T extends string>(choices: readonly T[]): T {
    const value = this.any() as T;
    return choices.includes(value) ? value : this.#refuse(`one of ${choices.join(", ")}`);
  }

  row(length: number, firstLength = length): Row {
    return new Row(this.any(), length, firstLength);
  }

  #refuse(expected: string): never {
    throw new Error(`field ${this.#next} is not ${expected}`);
  }
}

export function isInstant(ms: number): boolean {
  return Number.isSafeInteger(ms) && ms >= 0;
}
