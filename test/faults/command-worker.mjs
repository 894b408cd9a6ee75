import { commandTarget, runUnderInit } from "../../dist/targets/index.js";

await runUnderInit();
process.on("SIGTERM", () => process.exit(7));
setInterval(() => {}, 60_000);
const fire = { id: "f1", topic: "t", idempotencyKey: "k", scheduledAt: { seconds: 0n, nanos: 0 }, timer: {} };
const handler = commandTarget({ command: process.argv[2], onOutput: (line) => console.log(line) });
await handler(fire, { signal: new AbortController().signal });
