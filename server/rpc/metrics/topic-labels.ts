export const MAX_TOPIC_LABELS = 100;
const OTHER_TOPICS = "_other";

/** Users choose topics, so only the first that this process meets get series of their own. */
export class TopicLabels {
  readonly #topics = new Set<string>();
  #overflowed = false;

  of(topic: string): string {
    if (this.#topics.has(topic)) return topic;
    if (this.#topics.size < MAX_TOPIC_LABELS) {
      this.#topics.add(topic);
      return topic;
    }
    this.#overflowed = true;
    return OTHER_TOPICS;
  }

  /** Every label that has been given out. */
  get all(): string[] {
    return this.#overflowed ? [...this.#topics, OTHER_TOPICS] : [...this.#topics];
  }
}
