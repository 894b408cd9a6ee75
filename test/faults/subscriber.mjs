// Usage: node subscriber.mjs ADDRESS
// Takes as many fires as a subscriber may, and finishes none.
import { createClient } from "../../dist/client/index.js";

const client = createClient({ address: process.argv[2] });
const watcher = client.fires.watch({})[Symbol.asyncIterator]();
await watcher.next();
await client.subscribe(() => new Promise(() => {}), { maxInFlight: 10_000, ackTimeout: "1s" }).ready;
console.log("live");
while (!(await watcher.next()).done);
