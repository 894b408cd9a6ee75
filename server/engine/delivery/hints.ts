import { isOfferable } from "../records.js";
import { needOf } from "../rules/delivery.js";
import type { Sharing } from "../store.js";
import type { Transactor } from "../transactor.js";
import type { Dispatcher } from "./dispatcher.js";
import type { Drains } from "./drains.js";
import { topicsOf } from "./turns.js";

/**
 * Tells the other replicas of the commits that matter to their dispatchers, and has this one act on their word.
 * A hint only brings forward what the next poll would do, so losing one is harmless.
 */
export function exchangeHints(
  sharing: Sharing,
  transactor: Transactor,
  dispatcher: Dispatcher,
  drains: Drains,
  onError: (error: unknown) => void,
): void {
  transactor.onCommit((changes) => {
    const { fires } = changes;
    // Younger fires may have waited behind one that needs more than room.
    const unblocks = fires.some(({ before }) => before && isOfferable(before) && needOf(before) !== "room");
    const loosens = dispatcher.loosenedBy(changes).size > 0;
    if (unblocks || loosens || topicsOf(fires, "after").size > 0) sharing.announce("backlog");
    const freesAnother = fires.some(
      ({ before, after }) =>
        before?.holder && before.holder !== after?.holder && !dispatcher.hasSubscriber(before.holder),
    );
    if (freesAnother) sharing.announce("room");
  });
  sharing.onHint((hint) => {
    if (hint === "backlog") dispatcher.checkQueues();
    else if (hint === "room") dispatcher.poll().catch(onError);
    else drains.answer().catch(onError);
  });
}
