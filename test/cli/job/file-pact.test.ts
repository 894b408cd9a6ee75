import { dirname, join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { expect, onTestFinished, test, vi } from "vitest";
import { readJobsFile } from "../../../cli/jobs-file/jobs-file.js";
import { loadJobSet } from "../../../cli/jobs-file/source.js";
import { silentLogger } from "../../../core/logger.js";
import { FireSchema } from "../../../gen/tocsin/v1/fire_pb.js";
import { tempFile } from "../command.js";

const FILE = `targets:
  payroll:
    pact:
      node: https://node.example
      network: testnet06
      chain: 1
      code: (coin.transfer "k:1a2b" (read-string "to") (read-decimal "amount"))
      params:
        to: {type: string, oneOf: ["k:3c4d", 007]}
        amount:
          type: decimal
          max: 100.10
      sender: "k:1a2b"
      signers:
        - keyFile: payroll.key
          capabilities:
            - {name: coin.GAS}
            - {name: coin.TRANSFER, args: ["k:1a2b", {param: to}, {param: amount}]}
      gas_price: 0.00000001
      maxFee: 0.01
      maxPerDay: 10
jobs:
  rent:
    monthly: 1
    time: "09:00"
    target: payroll
    payload:
      to: "k:3c4d"
      amount: "25.5"
`;

function edited(from, to) {
  expect(FILE).toContain(from);
  return tempFile("jobs.yaml", FILE.replace(from, to));
}

async function optionsIn(path, secrets: "read" | "unread" = "unread") {
  const [target] = (await readJobsFile(path)).pactTargets;
  return target.withOptions(secrets, (options) => options);
}

test("amounts and names are read from their text, and a key file is found beside the jobs file", async () => {
  const data = "data: {a: {decimal: 1234567890.123456789012}, b: [{int: 9007199254740993}, true, no]}";
  const path = edited("maxFee:", `${data}\n      maxFee:`);
  expect(await optionsIn(path)).toMatchObject({
    chain: "1",
    gasPrice: "0.00000001",
    maxFee: "0.01",
    maxPerDay: 10,
    params: { to: { oneOf: ["k:3c4d", "007"] }, amount: { max: "100.10" } },
    data: { a: { decimal: "1234567890.123456789012" }, b: [{ int: "9007199254740993" }, true, "no"] },
    signers: [{ keyFile: join(dirname(path), "payroll.key") }],
  });
});

test.each([
  ["chain: 1", "chain: 1.0", /:6: target "payroll": chain: is not a chain's id/],
  ["max: 100.10", "max: 1,000", /:12: .*params\.amount\.max: "1,000" is not a number/],
  ["max: 100.10", "max:", /:12: .*params\.amount\.max: is empty/],
  ["max: 100.10", "mx: 100", /:12: .*"mx" is not a field; did you mean max\?/],
  ["max: 100.10", "max: null", /:18: .*args\[2\]\.param: amount has no limits/],
  ["{param: amount}", "25.5", /:18: .*args\[2\]: is a bare number/],
  ["{name: coin.GAS}", "{name: GAS}", /:17: .*signers\[0\]\.capabilities\[0\]\.name: /],
  ["keyFile: payroll.key", "secret: 00ff", /:15: .*a key is not kept in this file/],
  ["keyFile: payroll.key", "publicKey: 00ff", /:15: .*give keyFile here/],
  ["maxPerDay: 10", "maxPerDay: 1e3", /:21: .*maxPerDay: .*a whole number/],
  ["maxPerDay: 10", "ttl: 600", /:21: .*ttl: .*unit/],
  ["      maxFee: 0.01\n", "", /:3: .*maxFee: is missing/],
  ["    pact:", "    timeout: 5s\n    pact:", /:3: .*timeout: does not go with pact/],
  ["target: payroll", "pact: {}", /:26: job "rent": .*a Pact target needs a name/],
  ['amount: "25.5"', 'amount: "100.11"', /:29: job "rent": payload\.amount: "100.11" is above the most, 100.1$/],
  ['amount: "25.5"', "", /:27: job "rent": payload\.amount: is missing/],
  [
    'target: payroll\n    payload:\n      to: "k:3c4d"',
    "topic: target:payroll\n    payload:\n      to: x",
    /:28: .*not allowed/,
  ],
])("%j written as %j is refused on its line", async (from, to, message) => {
  await expect(readJobsFile(edited(from, to))).rejects.toThrow(message);
});

test("a node's secret URL is read only by the executor, and is hidden from the file's commands", async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  const text = FILE.replace("https://node.example", "{env: PAYROLL_NODE}");
  const path = tempFile("jobs.yaml", `${text}  show: {every: 1h, command: 'echo "[$PAYROLL_NODE]"'}\n`);
  await expect(optionsIn(path, "read")).rejects.toThrow(/:4: target "payroll": node: its variable is unset/);

  vi.stubEnv("PAYROLL_NODE", "https://node.example/secret");
  expect((await optionsIn(path, "read")).node).toBe("https://node.example/secret");
  const { targets, pactTargets } = await loadJobSet({ path }, silentLogger);
  expect([targets.map(({ name }) => name), pactTargets]).toEqual([["show"], ["payroll"]]);
  const fire = create(FireSchema, { id: "1", scheduledAt: {} });
  expect(await targets[0].handler(fire, { signal: new AbortController().signal })).toMatchObject({ output: "[]\n" });
});
