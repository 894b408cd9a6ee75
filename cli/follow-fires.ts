import { setTimeout as sleep } from "node:timers/promises";
import { Code, ConnectError } from "@connectrpc/connect";
import type { TocsinClient } from "../client/index.js";
import type { Fire } from "../gen/tocsin/v1/fire_pb.js";
import type { Call } from "./connection.js";

/** The server speaks at least every 15 seconds. */
const SILENCE_MS = 45_000;
const FIRST_RETRY_MS = 100;
const MAX_RETRY_MS = 5000;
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
  for (let retryMs = FIRST_RETRY_MS; ; retryMs = Math.min(retryMs * 2, MAX_RETRY_MS)) {
    let isLive = false;
    try {
      for await (const fires of watch(client, topics)) {
        if (!isLive) {
          const listed = wasEverLive ? await listNewest(client, call, topics) : [];
          isLive = wasEverLive = true;
          wasRefused = false;
          retryMs = FIRST_RETRY_MS;
          options.onLive();
          yield* listed.filter((fire) => known.learn(fire));
        }
        for (const fire of fires) {
          known.learn(fire);
          yield fire;
        }
      }
      throw new ConnectError("the server ended the stream", Code.Unavailable);
    } catch (error) {
      if (!wasEverLive || !(error instanceof ConnectError) || REFUSALS.has(error.code)) throw error;
      if (isLive) options.onLost();
      if (error.code === Code.Unauthenticated && !wasRefused) {
        wasRefused = true;
        options.onTokenRefused(error.rawMessage);
      }
    }
    await sleep(retryMs);
  }
}

async function* watch(client: TocsinClient, topics: string[]): AsyncGenerator<Fire[]> {
  const stream = new AbortController();
  const silence = setTimeout(() => stream.abort(new ConnectError("it went silent", Code.Unavailable)), SILENCE_MS);
  try {
    for await (const { fires } of client.fires.watch({ topics }, { signal: stream.signal })) {
      silence.refresh();
      yield fires;
    }
  } finally {
    clearTimeout(silence);
    stream.abort();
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
