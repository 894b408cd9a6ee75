import { afterEach, beforeEach, describe } from "vitest";
import type { Store } from "../../../server/engine/store.js";
import { testListings } from "./listings.js";
import { testRecords } from "./records.js";
import { testSnapshots } from "./snapshots.js";
import { testTakes } from "./takes.js";
import { testTransactions } from "./transactions.js";

/** What every store must do. `open` gives a new, empty store; the suite closes it. */
export function describeStoreContract(name: string, open: () => Promise<Store>) {
  describe(`${name} keeps the store contract`, () => {
    beforeEach(async (context) => {
      context.store = await open();
    });
    afterEach(({ store }) => store.close());

    testRecords();
    testTransactions(open);
    testTakes();
    testListings();
    testSnapshots(open);
  });
}
