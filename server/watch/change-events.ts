import { type FSWatcher, watch } from "node:fs";
import { isMissing } from "../file-errors.js";

/** Ends the following. */
export type Unfollow = () => void;

/** Hears of changes in folders. Events are only hints of where to look; a scan decides what has changed. */
export class ChangeEvents {
  readonly #watchers = new Set<FSWatcher>();
  readonly #onFailure: (error: unknown) => void;
  #isOn = true;

  /** When the system cannot give events, as when it is out of watches, all are given up and `onFailure` hears once. */
  constructor(onFailure: (error: unknown) => void) {
    this.#onFailure = onFailure;
  }

  get isOn(): boolean {
    return this.#isOn;
  }

  /** Returns nothing if the folder cannot be followed. `name` is null where the system does not tell it. */
  follow(folder: string, onChange: (name: string | null) => void): Unfollow | undefined {
    if (!this.#isOn) return undefined;
    try {
      const watcher = watch(folder, (_kind, name) => onChange(name));
      const unfollow = () => {
        this.#watchers.delete(watcher);
        watcher.close();
      };
      watcher.on("error", () => {
        unfollow();
        onChange(null);
      });
      this.#watchers.add(watcher);
      return unfollow;
    } catch (error) {
      if (isFaultOfPath(error)) return undefined;
      this.close();
      this.#onFailure(error);
      return undefined;
    }
  }

  close(): void {
    this.#isOn = false;
    for (const watcher of this.#watchers) watcher.close();
    this.#watchers.clear();
  }
}

function isFaultOfPath(error: unknown): boolean {
  const { code = "" } = error as NodeJS.ErrnoException;
  return isMissing(error) || ["EACCES", "EPERM", "ELOOP", "ENAMETOOLONG", "EIO", "ESTALE"].includes(code);
}
