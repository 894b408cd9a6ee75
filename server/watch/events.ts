import { type FSWatcher, watch } from "node:fs";
import { basename, dirname, join, relative, sep } from "node:path";
import { causeOf } from "../file-errors.js";

/** These concern one path. Any other error means that the system cannot give events. */
const PATH_ERRORS = ["ENOENT", "ENOTDIR", "EACCES", "EPERM", "ELOOP", "ENAMETOOLONG", "EIO", "ESTALE"];
/** Kubernetes updates a volume by swapping this link, through which every other name leads. */
const KUBERNETES_LINK = "..data";

/** `name` is that of the child that changed. Without one, anything may have. */
type Listener = (name?: string) => void;

/**
 * Reports changes to paths, also to ones that do not exist yet. The system watches only the direct children of a folder
 * that exists, and stays with that folder if another takes its place. So a missing path is awaited from its nearest
 * ancestor, and the caller watches a path again whenever it has changed, which replaces its earlier watchers.
 */
export class ChangeEvents {
  /** By the path that they were opened for. */
  readonly #watchers = new Map<string, FSWatcher[]>();
  readonly #onFailure: (cause: string) => void;
  isOn = true;

  /** If the system cannot give events, as when it is out of watches, all are closed and `onFailure` is called once. */
  constructor(onFailure: (cause: string) => void) {
    this.#onFailure = onFailure;
  }

  /** Reports changes to the folder's children, and to each folder on the way to it from `top`. */
  watchFolder(folder: string, top: string, onChange: Listener): void {
    this.#replace(folder, (watchers) => {
      // From the top down, so that a folder that appears meanwhile is reported by its parent.
      this.#awaitChange(watchers, top, undefined, onChange);
      let parent = top;
      for (const name of relative(top, folder).split(sep).filter(Boolean)) {
        this.#awaitChange(watchers, join(parent, name), parent, onChange);
        parent = join(parent, name);
      }
      this.#open(watchers, folder, onChange);
    });
  }

  /** Takes one watch, on the file's folder or its nearest ancestor up to `top`. Returns false if there is none. */
  watchFile(file: string, top: string, onChange: () => void): boolean {
    return this.#replace(file, (watchers) => this.#awaitChange(watchers, file, top, onChange));
  }

  unwatch(path: string): void {
    for (const watcher of this.#watchers.get(path) ?? []) watcher.close();
    this.#watchers.delete(path);
  }

  close(): void {
    this.isOn = false;
    for (const path of this.#watchers.keys()) this.unwatch(path);
  }

  /** The earlier watchers are closed last, so that no change falls between the two. */
  #replace(path: string, open: (watchers: FSWatcher[]) => void): boolean {
    if (!this.isOn) return false;
    const watchers: FSWatcher[] = [];
    try {
      open(watchers);
    } catch (error) {
      for (const watcher of watchers.splice(0)) watcher.close();
      this.close();
      const isOutOfWatches = (error as NodeJS.ErrnoException).code === "ENOSPC";
      this.#onFailure(isOutOfWatches ? "out of inotify watches: raise fs.inotify.max_user_watches" : causeOf(error));
    }
    this.unwatch(path);
    if (watchers.length > 0) this.#watchers.set(path, watchers);
    return watchers.length > 0;
  }

  #awaitChange(watchers: FSWatcher[], path: string, top: string | undefined, onChange: () => void): void {
    const parent = dirname(path);
    const listener: Listener = (name) => {
      // Some systems report a folder's own removal under its own name.
      if (name === undefined || name === basename(path) || name === basename(parent)) onChange();
    };
    if (this.#open(watchers, parent, listener) || parent === top || parent === path) return;
    this.#awaitChange(watchers, parent, top, onChange);
    // The parent may have appeared in between.
    this.#open(watchers, parent, listener);
  }

  #open(watchers: FSWatcher[], folder: string, listener: Listener): boolean {
    try {
      // The final separator makes this fail for a file, which has no children to watch.
      const watcher = watch(join(folder, sep), (_, name) =>
        listener(name && name !== KUBERNETES_LINK ? name : undefined),
      );
      watchers.push(watcher.on("error", () => listener()));
      return true;
    } catch (error) {
      if (PATH_ERRORS.includes((error as NodeJS.ErrnoException).code ?? "")) return false;
      throw error;
    }
  }
}
