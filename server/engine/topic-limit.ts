import { quote, TocsinError } from "../../core/errors.js";

/**
 * The topics that a caller is confined to. Wherever one is optional, its absence means every topic. The engine treats
 * a record of another topic as missing, unless the caller wants its name for a record of its own.
 */
export class TopicLimit {
  readonly patterns: readonly string[];
  readonly exact: ReadonlySet<string>;
  readonly prefixes: readonly string[];

  /** Each pattern is a topic, or the start of topics followed by `*`. */
  constructor(patterns: readonly string[]) {
    this.patterns = patterns;
    this.exact = new Set(patterns.filter((pattern) => !pattern.endsWith("*")));
    this.prefixes = patterns.filter((pattern) => pattern.endsWith("*")).map((pattern) => pattern.slice(0, -1));
  }

  allows(topic: string): boolean {
    return this.exact.has(topic) || this.#allowsAllUnder(topic);
  }

  /** Whether it allows every topic that the other does. */
  covers(other: TopicLimit | undefined): boolean {
    return (
      other !== undefined &&
      [...other.exact].every((topic) => this.allows(topic)) &&
      other.prefixes.every((prefix) => this.#allowsAllUnder(prefix))
    );
  }

  /** For a topic that the caller has named, so that the refusal tells it nothing new. */
  check(field: string, topic: string): void {
    if (this.allows(topic)) return;
    const patterns = [...this.exact, ...this.prefixes.map((prefix) => `${prefix}*`)].join(", ");
    const message = `${field}: ${quote(topic)} is not among this token's topics; use one of ${quote(patterns)}`;
    throw new TocsinError("permission_denied", message);
  }

  #allowsAllUnder(start: string): boolean {
    return this.prefixes.some((prefix) => start.startsWith(prefix));
  }
}

export function reaches(limit: TopicLimit | undefined, topic: string): boolean {
  return limit === undefined || limit.allows(topic);
}

/** Those of the deadlines, fires or counts that the caller may know of. */
export function within<T extends { readonly topic: string }>(limit: TopicLimit | undefined, records: T[]): T[] {
  return limit ? records.filter(({ topic }) => limit.allows(topic)) : records;
}

/** All that a caller learns of another topic's record. */
export function nameTaken(field: string, name: string): TocsinError {
  const message = `${field}: ${name} is taken outside this token's topics; choose another`;
  return new TocsinError("permission_denied", message);
}
