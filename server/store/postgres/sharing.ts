import type { Session } from "../../../postgres/session.js";
import type { Clock } from "../../engine/clock.js";
import { isNews } from "../../engine/delivery/fire-watchers.js";
import type { FireRecord } from "../../engine/records.js";
import type { Change, Hint, Sharing } from "../../engine/store.js";
import type { Database } from "./database.js";
import { Follower, sendNews } from "./fire-news.js";
import { Hints } from "./hints.js";

export class PostgresSharing implements Sharing {
  readonly clock: Clock;
  readonly #database: Database;
  readonly #hints: Hints;
  readonly #followers = new Set<Follower>();

  constructor(database: Database) {
    this.clock = database.clock;
    this.#database = database;
    this.#hints = new Hints(database);
  }

  announce(hint: Hint): void {
    this.#hints.announce(hint);
  }

  onHint(listener: (hint: Hint) => void): void {
    this.#hints.onHint(listener);
  }

  async followFires(onFires: (fires: FireRecord[]) => void, onGap: (error: unknown) => void): Promise<() => void> {
    const follower = new Follower(this.#database, onFires, (error) => {
      stop();
      onGap(error);
    });
    const stop = () => {
      this.#followers.delete(follower);
      follower.stop();
    };
    this.#followers.add(follower);
    await follower.start().catch((error: unknown) => {
      stop();
      throw error;
    });
    return stop;
  }

  /** Sends a transaction's statements for followers, here and on other replicas. Without any, there are none. */
  exchangeNews(session: Session, changes: readonly Change<FireRecord>[], isFollowed: boolean): Promise<unknown> {
    const news = isFollowed || this.#followers.size > 0 ? changes.filter(isNews) : [];
    if (news.length === 0) return Promise.resolve();
    const fires = news.map(({ after }) => after as FireRecord);
    return Promise.all([
      ...Array.from(this.#followers, (follower) => follower.catchUp(session)),
      isFollowed && sendNews(session, this.#database.replica, fires),
    ]);
  }

  stop(): void {
    this.#hints.stop();
    for (const follower of this.#followers) follower.stop();
  }
}
