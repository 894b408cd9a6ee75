import { Code } from "@connectrpc/connect";

/** How long a noisy call may wait for its turn. */
export const ANSWER_LIMIT_MS = 120_000;

/** What became of some calls. They are `sound` if each was either done or refused as excess work, and some were done. */
export async function countOutcomes(calls) {
  const results = await Promise.allSettled(calls);
  const accepted = results.map(({ status }) => status === "fulfilled");
  const errors = results.flatMap(({ reason }) => reason ?? []);
  const failures = errors.filter(({ code }) => code !== Code.ResourceExhausted);
  for (const message of new Set(failures.map(({ message }) => message))) console.error(message);
  const counts = [`${calls.length - errors.length} accepted`, `${errors.length - failures.length} RESOURCE_EXHAUSTED`];
  if (failures.length > 0) counts.push(`**${failures.length} failed otherwise**`);
  return { accepted, note: counts.join(", "), sound: failures.length === 0 && accepted.includes(true) };
}
