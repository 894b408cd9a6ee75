import { TocsinError } from "../../../core/errors.js";
import { checkTopics } from "../../../core/limits.js";
import type { FireRecord } from "../records.js";
import { approximateBytes } from "../sizes.js";
import type { Change, Sharing } from "../store.js";
import type { Transactor } from "../transactor.js";
import { type FireStream, Notifier } from "./fire-stream.js";

const MAX_BACKLOG_BYTES = 16 * 1024 * 1024;

/** Shows changes to fires to any number of readers, none of whom can slow delivery. */
export class FireWatchers {
  readonly #watchers = new Set<Watcher>();

  readonly #sharing: Sharing | undefined;
  /** While anyone looks on: how to stop following the other replicas. */
  #following: Promise<() => void> | undefined;

  constructor(transactor: Transactor) {
    this.#sharing = transactor.store.sharing;
    transactor.onCommit(({ fires }) => {
      if (this.#watchers.size > 0) this.#show(fires.filter(isNews).map(({ after }) => after as FireRecord));
    });
  }

  watch(topics: readonly string[], only: (fire: FireRecord) => boolean = () => true): FireStream {
    checkTopics(topics);
    const named = new Set(topics);
    const wants = (fire: FireRecord) => (named.size === 0 || named.has(fire.topic)) && only(fire);
    const watcher: Watcher = new Watcher(wants, () => this.#remove(watcher));
    this.#watchers.add(watcher);
    this.#following ??= this.#sharing?.followFires(
      (fires) => this.#show(fires),
      (cause) => this.#failAll(cause),
    );
    // `live` reports the failure, and its caller closes the stream.
    this.#following?.catch(() => undefined);
    return watcher;
  }

  /** Resolves once the streams that `watch` has returned show the other replicas' changes too. */
  async live(): Promise<void> {
    await this.#following;
  }

  close(): void {
    for (const watcher of this.#watchers) watcher.close();
  }

  #remove(watcher: Watcher): void {
    if (!this.#watchers.delete(watcher) || this.#watchers.size > 0) return;
    this.#following?.then((stop) => stop()).catch(() => undefined);
    this.#following = undefined;
  }

  #failAll(cause: unknown): void {
    const message = "this Watch has missed changes of other replicas; watch again, then list what was missed";
    for (const watcher of this.#watchers) watcher.fail(new TocsinError("unavailable", message, { cause }));
  }

  #show(fires: readonly FireRecord[]): void {
    for (const watcher of this.#watchers) watcher.show(fires);
  }
}

/** An extended timeout or a pruned fire is no news. */
export function isNews({ before, after }: Change<FireRecord>): boolean {
  return (
    after !== undefined &&
    (before?.state !== after.state || before.error !== after.error || before.resultJson !== after.resultJson)
  );
}

class Watcher implements FireStream {
  readonly #wants: (fire: FireRecord) => boolean;
  readonly #onClose: () => void;
  readonly #notifier = new Notifier();
  #backlog: FireRecord[] = [];
  #backlogBytes = 0;
  #closed = false;
  #failure: TocsinError | undefined;

  constructor(wants: (fire: FireRecord) => boolean, onClose: () => void) {
    this.#wants = wants;
    this.#onClose = onClose;
  }

  show(fires: readonly FireRecord[]): void {
    if (this.#backlogBytes > MAX_BACKLOG_BYTES) {
      const message = "this Watch fell more than 16 MiB behind; watch again, then list what was missed";
      this.fail(new TocsinError("resource_exhausted", message));
      return;
    }
    for (const fire of fires) {
      if (!this.#wants(fire)) continue;
      this.#backlog.push(fire);
      this.#backlogBytes += approximateBytes(fire);
    }
    if (this.#backlog.length > 0) this.#notifier.notify();
  }

  async next(quietMs?: number): Promise<FireRecord[] | undefined> {
    if (!this.#closed && this.#backlog.length === 0) await this.#notifier.wait(quietMs);
    if (this.#failure) throw this.#failure;
    const fires = this.#backlog;
    [this.#backlog, this.#backlogBytes] = [[], 0];
    return this.#closed ? undefined : fires;
  }

  fail(failure: TocsinError): void {
    this.#failure = failure;
    this.close();
  }

  close(): void {
    this.#closed = true;
    this.#backlog = [];
    this.#notifier.notify();
    this.#onClose();
  }
}
