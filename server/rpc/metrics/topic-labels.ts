export const MAX_TOPIC_LABELS = 100;
export const OTHER_TOPICS = "_other";
const DEFAULT_TOPICS = ["deadlines", "jobs"];

/** Users choose topics, so only the default ones and the first others that this process meets get series of their own. */
export class TopicLabels {
  readonly #topics = new Set(DEFAULT_TOPICS);
  #overflowed = false;

  of(topic: string): string {
    if (this.#topics.has(topic)) return topic;
    if (this.#topics.size < DEFAULT_TOPICS.length + MAX_TOPIC_LABELS) {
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
