/** Choices that follow from a seed: a counter through MurmurHash3's finalizer. */
export class Random {
  #state;

  constructor(seed) {
    this.#state = mix(seed);
  }

  /** From `least` to `most`, both included. */
  int(least, most) {
    this.#state = (this.#state + 0x9e3779b9) | 0;
    return least + Math.floor((mix(this.#state) / 2 ** 32) * (most - least + 1));
  }

  chance(percent) {
    return this.int(0, 99) < percent;
  }

  pick(choices) {
    return choices[this.int(0, choices.length - 1)];
  }

  list(least, most, make) {
    return Array.from({ length: this.int(least, most) }, make);
  }
}

function mix(value) {
  const first = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const second = Math.imul(first ^ (first >>> 13), 0xc2b2ae35);
  return (second ^ (second >>> 16)) >>> 0;
}

/** A delay that orders concurrent work the same way on every machine, as no timer would. */
export async function microtasks(count) {
  for (let turn = 0; turn < count; turn++) await undefined;
}
