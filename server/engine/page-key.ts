import { randomBytes } from "node:crypto";
import { PAGE_KEY } from "./marks.js";
import type { Transactor } from "./transactor.js";

/** The secret that seals page tokens. It is made on first use and stored, so that every replica opens them. */
export async function readPageKey(transactor: Transactor): Promise<Buffer> {
  const [stored] = (await transactor.store.listMarks(PAGE_KEY.scope, { limit: 1 })).records;
  const mark =
    stored ??
    (await transactor.commit(async (transaction, changes) => {
      // A mark that does not exist has no lock of its own, and two replicas must not both make it.
      await transaction.lockJobs([PAGE_KEY.scope]);
      const [made] = await transaction.lockMarks([PAGE_KEY]);
      if (made) return made;
      const after = { ...PAGE_KEY, value: randomBytes(32).toString("hex"), expiresAtMs: undefined };
      changes.marks.push({ after });
      return after;
    }));
  return Buffer.from(mark.value, "hex");
}
