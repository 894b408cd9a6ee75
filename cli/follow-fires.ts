import { Code } from "@connectrpc/connect";
import type { TocsinClient } from "../client/index.js";
import { reconnecting } from "../core/reconnect.js";
import type { Fire } from "../gen/tocsin/v1/fire_pb.js";
import type { Call } from "./connection.js";

const CATCH_UP_FIRES = 1000;
/** Asking again would get the same answer. */
const REFUSALS = new Set([Code.InvalidArgument, Code.PermissionDenied]);

export interface FollowOptions {
  topics: string[];
  onLive(): void;
  onLost(): void;
  /** The token no longer works. Its file may be about to change, so the attempts go on. */
  onTokenRefused(reason: string): void;
}

/**
 * Every change to a fire, for ever. It fails if the first connection does. After a later one is lost it
 * reconnects, and reports those of the newest fires that changed in between.
 */
export async function* followFires(client: TocsinClient, call: Call, options: FollowOptions): AsyncGenerator<Fire> {
  const { topics } = options;
  const known = new KnownFires(2 * CATCH_UP_FIRES * Math.max(topics.length, 1));
  for (const fire of await listNewest(client, call, topics)) known.learn(fire);
  let wasEverLive = false;
  let wasRefused = false;

  /** One stream. The list is read once that is live, so that no change falls between the two. */
  async function* watch(signal: AbortSignal): AsyncGenerator<Fire[]> {
    let mustCatchUp = wasEverLive;
    for await (const { fires } of client.fires.watch({ topics }, { signal })) {
      if (mustCatchUp) {
        const listed = await listNewest(client, call, topics);
        yield listed.filter((fire) => known.learn(fire));
        mustCatchUp = false;
      }
      for (const fire of fires) known.learn(fire);
      yield fires;
    }
  }

  for await (const event of reconnecting(watch)) {
    if (event.kind === "message") yield* event.message;
    else if (event.kind === "live") {
      wasEverLive = true;
      wasRefused = false;
      options.onLive();
    } else {
      const { error, wasLive } = event;
      if (!wasEverLive || REFUSALS.has(error.code)) throw error;
      if (wasLive) options.onLost();
      if (error.code === Code.Unauthenticated && !wasRefused) {
        wasRefused = true;
        options.onTokenRefused(error.rawMessage);
      }
    }
  }
}

/** Oldest first within each topic. */
async function listNewest(client: TocsinClient, call: Call, topics: string[]): Promise<Fire[]> {
  const pages = await Promise.all(
    (topics.length > 0 ? topics : [""]).map((topic) =>
      client.fires.listFires({ topic, pageSize: CATCH_UP_FIRES }, call),
    ),
  );
  return pages.flatMap(({ fires }) => fires.reverse());
}

/** Where the most recently seen fires stood. */
class KnownFires {
  readonly #standings = new Map<string, string>();
  readonly #capacity: number;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  /** Returns whether this is news. */
  learn({ id, state, attempt }: Fire): boolean {
    const standing = `${state}/${attempt}`;
    const isNews = this.#standings.get(id) !== standing;
    this.#standings.delete(id);
    this.#standings.set(id, standing);
    if (this.#standings.size > this.#capacity) this.#standings.delete(this.#standings.keys().next().value ?? "");
    return isNews;
  }
}
