// A write whose answer is lost may have been carried out. The browser then sends it again by itself, or the user
// does. Both repeats must carry the first request's id, so that the server answers with what it made the first time.

import { isDeclined } from "./errors.js";

/**
 * Sends a request under the id of its intent, such as `["run", jobId]`. The id is kept until an answer comes, also
 * through a reload, and the next request after that is a new intent. `isRepeat` says that the id had been sent before.
 */
export type SendOnce = <Answer>(
  intent: readonly (string | number)[],
  send: (requestId: string) => Promise<Answer>,
) => Promise<{ answer: Answer; isRepeat: boolean }>;

export function createIntents(storageKey: () => string): SendOnce {
  const unanswered = new Map<string, string>();
  return async (intent, send) => {
    const key = `tocsin.intent.${JSON.stringify([storageKey(), ...intent])}`;
    const earlierId = unanswered.get(key) ?? inStorage((storage) => storage.getItem(key));
    // crypto.randomUUID exists only over TLS and on localhost.
    const requestId = earlierId ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
    unanswered.set(key, requestId);
    inStorage((storage) => storage.setItem(key, requestId));
    const forget = () => {
      unanswered.delete(key);
      inStorage((storage) => storage.removeItem(key));
    };
    try {
      const answer = await send(requestId);
      forget();
      return { answer, isRepeat: !!earlierId };
    } catch (error) {
      if (!earlierId && isDeclined(error)) forget();
      throw error;
    }
  };
}

/** A page that is framed by another site may be refused storage. Its ids then last until it is reloaded. */
function inStorage<Result>(action: (storage: Storage) => Result): Result | undefined {
  try {
    return action(sessionStorage);
  } catch {
    return undefined;
  }
}
