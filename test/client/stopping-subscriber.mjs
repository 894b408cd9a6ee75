// Usage: node stopping-subscriber.mjs ADDRESS TRANSPORT ENDING
// At SIGTERM it blocks until its standard input ends, so that the test decides what waits unread on its socket.
import { readFileSync, writeSync } from "node:fs";
import { createClient } from "../../dist/client/index.js";

const [address, transport, ending] = process.argv.slice(2);
const client = createClient({ address, transport });
const leave = new AbortController();
const ignore = () => {};

if (ending === "drains") await client.subscribe(ignore).ready;
else await client.fires.watch({}, { signal: leave.signal })[Symbol.asyncIterator]().next();

process.once("SIGTERM", async () => {
  writeSync(1, "blocked\n");
  readFileSync(0);
  if (ending !== "drains") await client.scheduler.getStatus({}).catch(ignore);
  if (ending === "aborts a stream") leave.abort();
  await client.close();
});
writeSync(1, "live\n");
