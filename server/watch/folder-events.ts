import { basename, dirname, join, sep } from "node:path";
import type { ChangeEvents, Unfollow } from "./change-events.js";
import { EVIDENCE, MANIFEST } from "./entry-file.js";

/** Follows one folder, the way to it and its runs, and gathers the names that are worth a look. */
export class FolderEvents {
  readonly #events: ChangeEvents;
  readonly #folder: string;
  readonly #top: string;
  readonly #wake: () => void;
  readonly #runs = new Map<string, Unfollow>();
  #way: (Unfollow | undefined)[] = [];
  #names = new Set<string>();
  #isUpheaval = false;

  /** `top` is the highest folder on the way whose replacement is heard of. */
  constructor(events: ChangeEvents, folder: string, top: string, wake: () => void) {
    this.#events = events;
    this.#folder = folder;
    this.#top = top;
    this.#wake = wake;
  }

  get isOn(): boolean {
    return this.#events.isOn;
  }

  /** What has stirred since the last call. After an upheaval anything may have changed. */
  take(): { names: Set<string>; isUpheaval: boolean } {
    const taken = { names: this.#names, isUpheaval: this.#isUpheaval };
    this.#names = new Set();
    this.#isUpheaval = false;
    return taken;
  }

  /** A watch stays with the folder that it was set on, so it is set anew whenever that may have been replaced. */
  followFolder(): void {
    const earlier = this.#way;
    this.#way = [];
    const steps = [this.#folder];
    for (let path = this.#folder; path !== dirname(path); path = dirname(path)) steps.unshift(dirname(path));
    // From the top down, so that a folder that appears meanwhile is heard of by its parent.
    const followStep = (index: number) => {
      const next = steps[index + 1];
      const unfollow = this.#events.follow(steps[index] as string, (name) => {
        // Kubernetes updates a volume by swapping the link `..data`, which every name leads through.
        if (name === null || name === "..data") this.#stir(undefined);
        else if (next === undefined) this.#stir(name);
        else if (name === basename(next) || name === basename(dirname(next))) this.#stir(undefined);
      });
      this.#way.push(unfollow);
      return unfollow;
    };
    let index = steps.indexOf(dirname(this.#top));
    while (!followStep(index) && index > 0) index--;
    while (++index < steps.length) followStep(index);
    for (const unfollow of earlier) unfollow?.();
  }

  /** One watch for each run: on its evidence folder or, until that exists, on the run's own. */
  followRun(name: string): void {
    this.unfollowRun(name);
    const follow = (folder: string, awaited: string) =>
      this.#events.follow(folder, (changed) => {
        // A folder's own removal is told under its own name.
        if (!changed || changed === awaited || changed === basename(folder)) this.#stir(name);
      });
    const run = join(this.#folder, name);
    let unfollow = follow(join(run, EVIDENCE), MANIFEST);
    if (!unfollow) {
      // The separator makes it fail for a file, which needs no watch.
      const outer = follow(run + sep, EVIDENCE);
      // The evidence folder may have come between the two.
      unfollow = follow(join(run, EVIDENCE), MANIFEST);
      if (unfollow) outer?.();
      else unfollow = outer;
    }
    if (unfollow) this.#runs.set(name, unfollow);
  }

  followsRun(name: string): boolean {
    return this.#runs.has(name);
  }

  unfollowRun(name: string): void {
    this.#runs.get(name)?.();
    this.#runs.delete(name);
  }

  #stir(name: string | undefined): void {
    if (name === undefined) this.#isUpheaval = true;
    else this.#names.add(name);
    this.#wake();
  }
}
