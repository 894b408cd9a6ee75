// The rent is paid once: a monthly transfer is simulated, fires, and outlives a 504 and the death of its executor.
// The chain is a stand-in in this process, so no real coin moves.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { timestampNow } from "@bufbuild/protobuf/wkt";
import { createClient } from "../../dist/targets/client.js";
import { fail, folder, lineWith, start, startSidecar, stop, TOCSIN } from "../processes.mjs";
import { startStandIn } from "./stand-in.mjs";

const HOUR_MS = 3_600_000;
const file = join(folder, "jobs.yaml");

const jobsFile = (nodeUrl, payer, due) => `
targets:
  payroll:
    pact:
      node: ${nodeUrl}
      network: testnet06
      chain: "1"
      code: (coin.transfer "${payer}" (read-string "to") (read-decimal "amount"))
      params:
        to: {type: string, oneOf: [landlord]}
        amount: {type: decimal, min: "0.1", max: "100"}
      sender: "${payer}"
      signers:
        - keyFile: payroll.key
          capabilities:
            - {name: coin.GAS}
            - {name: coin.TRANSFER, args: ["${payer}", {param: to}, {param: amount}]}
      maxFee: "0.01"
      maxPerDay: 1
      confirmations: 2
      pollInterval: 200ms
jobs:
  rent:
    monthly: ${due.getUTCDate()}
    time: "${due.toISOString().slice(11, 16)}"
    target: payroll
    payload: {to: landlord, amount: "25.5"}
`;

/** Runs the command to its end, and gives what it printed. */
async function tocsin(...args) {
  const child = start([TOCSIN, ...args], ["ignore", "pipe", "pipe"]);
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
  const [exitCode] = await once(child, "close");
  if (exitCode !== 0) fail(`tocsin ${args.join(" ")} failed:\n${output}`);
  return output.trimEnd();
}

async function startExecutor() {
  const child = start(
    [TOCSIN, "work", file, "--journal", join(folder, "journal"), ...access],
    ["ignore", "ignore", "pipe"],
  );
  await lineWith('"subscribed"', child.stderr);
  child.stderr.resume();
  console.log(`process ${child.pid} is the executor`);
  return child;
}

console.log("1. Make a key, and fund its account on a stand-in for a Chainweb node.");
const payer = `k:${/[0-9a-f]{64}/.exec(await tocsin("pact", "keygen", join(folder, "payroll.key")))[0]}`;
const node = await startStandIn({ mineEveryMs: 200 });
node.fund(payer, "100");
node.fund("landlord", "0");
console.log(`${payer} has ${node.balance(payer)}`);

console.log(
  "\n2. Start a sidecar whose clock is an hour before the rent is due, and an executor, which alone reads the key.",
);
const due = new Date();
writeFileSync(file, jobsFile(node.url, payer, due));
const token = crypto.randomUUID();
const tokenFile = join(folder, "token");
writeFileSync(tokenFile, token, { mode: 0o600 });
const startsAt = new Date(due - HOUR_MS).toISOString();
const sidecar = await startSidecar("--jobs", file, "--token-file", tokenFile, "--manual-clock", startsAt);
const access = ["--address", sidecar.url, "--token-file", tokenFile];
const first = await startExecutor();

console.log("\n3. Simulate the job, which signs nothing.");
console.log(await tocsin("job", "simulate", "rent", ...access));
console.log(`The node has been sent ${node.sent.length} commands.`);

console.log("\n4. Move the clock on. The node takes the transfer but answers 504, and the executor gets SIGKILL.");
node.fail("send", "504-after");
const killed = node.answered("send").then(() => stop(first, "SIGKILL"));
const client = createClient({ address: sidecar.url, token });
const tick = () => client.scheduler.tick({ now: timestampNow() });
await tick();
await killed;

console.log("\n5. Start another executor. It finds the command in the journal, and asks the node what became of it.");
const second = await startExecutor();
while (!(await client.fires.listFires({ jobId: "rent" })).fires[0].finishedAt) {
  await sleep(100);
  await tick();
}
console.log(await tocsin("job", "history", "rent", ...access));

const requestKeys = new Set(node.sent.map(({ requestKey }) => requestKey));
console.log(`\nThe node saw ${requestKeys.size} transaction: ${[...requestKeys].join(", ")}`);
console.log(`The landlord has ${node.balance("landlord")}, and the payer ${node.balance(payer)}.`);

await client.close();
await stop(second, "SIGTERM");
await stop(sidecar, "SIGTERM");
await node.close();
