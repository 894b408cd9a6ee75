// Usage: node examples/subscriber.mjs [ADDRESS]
// Prints each fire until interrupted. A fire is acknowledged when the handler returns.
import { createClient } from "tocsin/client";

const client = createClient({ address: process.argv[2] });
// A fire can come twice. A real worker stores the key in the same write as its work, as in a unique column.
const handledKeys = new Set();
client.subscribe((fire) => {
  if (handledKeys.has(fire.idempotencyKey)) return;
  const { source, claimId } = fire.timer.value;
  console.log(`fire ${fire.id}: the claim ${claimId} of ${source} has expired`);
  handledKeys.add(fire.idempotencyKey);
});
process.once("SIGINT", () => client.close());
