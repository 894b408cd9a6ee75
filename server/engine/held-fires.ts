import type { Ledger } from "./ledger.js";
import { FIRES_PER_TRANSACTION } from "./revise-fires.js";
import type { Subscriber } from "./subscriber.js";

/** For each subscriber, the ids of the fires that it holds by the store's account. */
export async function fireIdsHeldBy(subscribers: readonly Subscriber[], { store }: Ledger): Promise<Set<string>[]> {
  const held = new Map(subscribers.map(({ id }) => [id, new Set<string>()]));
  const note = ({ id, holder = "" }: { id: string; holder: string | undefined }) => held.get(holder)?.add(id);
  if (store.sharing) {
    for (const fire of await store.sharing.heldBy([...held.keys()])) note(fire);
  } else {
    const ids = subscribers.flatMap((subscriber) => [...subscriber.held.keys()]);
    while (ids.length > 0) for (const fire of await store.readFires(ids.splice(-FIRES_PER_TRANSACTION))) note(fire);
  }
  return [...held.values()];
}
