// A write whose answer is lost may have been carried out. The browser then sends it again by itself, or the user
// does. Both repeats must carry the first request's id, so that the server answers with what it made the first time.

/**
 * Sends a request under the id of its intent, such as `["run", jobId]`. The id is kept until an answer comes, also
 * through a reload, and the next request after that is a new intent. `isRepeat` says that the id had been sent before.
 */
export async function sendOnce<Answer>(
  intent: readonly (string | number)[],
  send: (requestId: string) => Promise<Answer>,
): Promise<{ answer: Answer; isRepeat: boolean }> {
  const key = `tocsin.intent.${JSON.stringify(intent)}`;
  const earlierId = sessionStorage.getItem(key);
  // crypto.randomUUID exists only over TLS and on localhost.
  const requestId = earlierId ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  sessionStorage.setItem(key, requestId);
  const answer = await send(requestId);
  sessionStorage.removeItem(key);
  return { answer, isRepeat: earlierId !== null };
}
