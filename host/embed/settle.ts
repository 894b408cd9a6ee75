import type { Engine } from "../../server/engine/engine.js";
import { FIRES_PER_TRANSACTION } from "../../server/engine/revise-fires.js";
import type { Trigger } from "./trigger.js";

/** Ticks and handles fires until a pass changes nothing. Returns when something is due next. */
export async function settle(
  engine: Engine,
  trigger: Trigger | undefined,
  isClosing: () => boolean,
): Promise<number | undefined> {
  async function tickAll(): Promise<number | undefined> {
    for (;;) {
      const { more, nextAtMs } = await engine.tick({ maxBatch: FIRES_PER_TRANSACTION });
      if (!more || isClosing()) return nextAtMs;
    }
  }

  let changed = false;
  const stopListening = engine.transactor.onCommit((changes) => {
    changed ||= Object.values(changes).some((list) => list.length > 0);
  });
  try {
    for (;;) {
      changed = false;
      const nextAtMs = await (trigger?.gather(tickAll) ?? tickAll());
      await (trigger?.idle() ?? engine.dispatcher.settled());
      if (isClosing()) return undefined;
      if (!changed) return nextAtMs;
    }
  } finally {
    stopListening();
  }
}
