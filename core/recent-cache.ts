/** Keeps what was used lately, in two generations, each of which weighs about `capacity` at most. */
export class RecentCache<T> {
  readonly #capacity: number;
  readonly #weigh: (value: T, key: string) => number;
  #young = new Map<string, T>();
  #old = new Map<string, T>();
  #weight = 0;

  constructor(capacity: number, weigh: (value: T, key: string) => number = () => 1) {
    this.#capacity = capacity;
    this.#weigh = weigh;
  }

  get(key: string): T | undefined {
    const young = this.#young.get(key);
    if (young !== undefined) return young;
    const old = this.#old.get(key);
    if (old !== undefined) this.set(key, old);
    return old;
  }

  set(key: string, value: T): void {
    const replaced = this.#young.get(key);
    if (replaced !== undefined) {
      this.#weight -= this.#weigh(replaced, key);
    } else if (this.#weight >= this.#capacity) {
      this.#old = this.#young;
      this.#young = new Map();
      this.#weight = 0;
    }
    this.#old.delete(key);
    this.#young.set(key, value);
    this.#weight += this.#weigh(value, key);
  }

  delete(key: string): void {
    const young = this.#young.get(key);
    if (young !== undefined) this.#weight -= this.#weigh(young, key);
    this.#young.delete(key);
    this.#old.delete(key);
  }
}
