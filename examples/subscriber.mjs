// Usage: node examples/subscriber.mjs [ADDRESS]
// Prints each fire until interrupted. A fire is acknowledged when the handler returns.
import { createClient } from "tocsin/client";

const client = createClient({ address: process.argv[2] });
client.subscribe((fire) => {
  const { source, claimId } = fire.timer.value;
  console.log(`fire ${fire.id}: the claim ${claimId} of ${source} has expired`);
});
process.once("SIGINT", () => client.close());
