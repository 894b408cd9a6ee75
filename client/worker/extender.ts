import type { FirePool } from "./fire-pool.js";
import type { Link } from "./link.js";
import type { Reporter } from "./reporter.js";

const MAX_EXTENSIONS = 10_000;
/** Leaves room for one round to fail. */
const ROUNDS_PER_TIMEOUT = 3;

/** Extends every fire in the pool, with one timer for them all, until the signal aborts. */
export function keepExtending(
  link: Link,
  reporter: Reporter,
  pool: FirePool,
  ackTimeoutMs: number,
  signal: AbortSignal,
): void {
  let busy = false;

  async function extendAll(): Promise<void> {
    const deliveries = pool.deliveries();
    while (deliveries.length > 0) {
      const batch = deliveries.splice(0, MAX_EXTENSIONS);
      const fires = batch.map(({ id, attempt }) => ({ fireId: id, attempt }));
      const lost = new Set((await link.fires.extend({ fires }, { signal })).lostFireIds);
      for (const delivery of batch) if (lost.has(delivery.id)) pool.lose(delivery);
    }
  }

  const timer = setInterval(async () => {
    if (busy) return;
    busy = true;
    await extendAll().catch((error) => signal.aborted || reporter.report(error));
    busy = false;
  }, ackTimeoutMs / ROUNDS_PER_TIMEOUT);
  signal.addEventListener("abort", () => clearInterval(timer));
}
