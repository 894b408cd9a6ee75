import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inspect } from "node:util";
import { createSignWithKeypair, Pact } from "@kadena/client";
import { hash, restoreKeyPairFromSecretKey } from "@kadena/cryptography-utils";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { multiplyDecimal } from "../../core/pact/decimal.js";
import {
  buildCommand,
  type CommandInput,
  expiresAtMs,
  signCommand,
  transactionOfStep,
} from "../../targets/pact/command.js";
import { loadKeys, readKeyFile } from "../../targets/pact/keys.js";
import type { PlannedStep } from "../../targets/pact/options.js";
import { settingsOf } from "../../targets/pact/settings.js";
import { GAS, OTHER_PUBLIC_KEY, OTHER_SEED, PUBLIC_KEY, payroll, SEED, TRANSFER } from "./target-options.js";

const folder = mkdtempSync(join(tmpdir(), "tocsin-command-"));
afterAll(() => rmSync(folder, { recursive: true }));

function keyFileOf(seed: string): string {
  const path = join(folder, seed);
  writeFileSync(path, seed, { mode: 0o600 });
  return path;
}

const PAYER = { name: "free.st.GAS_PAYER", args: ["", { gas: "limit" }, { gas: "price" }] };
const INPUT: CommandInput = {
  network: "mainnet01",
  chain: "1",
  sender: "st",
  code: "(f)",
  data: { memo: "$&" },
  params: { to: "bob", amount: { decimal: "25.5" } },
  signers: [{ publicKey: PUBLIC_KEY, capabilities: [PAYER, TRANSFER] }],
  gasLimit: 900,
  gasPrice: "0.000000010001",
  creationTime: 1_900_000_000,
  ttlSeconds: 600,
  nonce: "n",
};

test("a command's text is exact", () => {
  const { cmd } = buildCommand(INPUT);
  expect(cmd).toBe(
    '{"networkId":"mainnet01","payload":{"exec":{"code":"(f)","data":{"memo":"$&","to":"bob","amount":{"decimal":"25.5"}}}},' +
      `"signers":[{"pubKey":"${PUBLIC_KEY}","scheme":"ED25519","clist":[` +
      '{"name":"free.st.GAS_PAYER","args":["",{"int":900},{"decimal":"0.000000010001"}]},' +
      '{"name":"coin.TRANSFER","args":["k:1a2b","bob",{"decimal":"25.5"}]}]}],"nonce":"n",' +
      '"meta":{"chainId":"1","sender":"st","creationTime":1900000000,"ttl":600,"gasLimit":900,"gasPrice":0.000000010001}}',
  );
  expect(expiresAtMs(cmd)).toBe(1_900_000_600_000);
});

test.each<Partial<CommandInput>>([
  { signers: [{ publicKey: PUBLIC_KEY, capabilities: [] }] },
  { params: {} },
  { gasPrice: '1,"sender":"x"' },
  { gasLimit: 900.5 },
])("nothing is built from %j", (changes) => expect(() => buildCommand({ ...INPUT, ...changes })).toThrow(RangeError));

test("commands, hashes and signatures agree with those of Kadena's library", async () => {
  const text = fc.string({ unit: "binary", maxLength: 30 });
  const seed = fc.uint8Array({ minLength: 32, maxLength: 32 }).map((bytes) => Buffer.from(bytes).toString("hex"));
  const cases = fc.record({
    seeds: fc.uniqueArray(seed, { minLength: 1, maxLength: 3 }),
    to: text,
    nonce: text.map((rest) => `n${rest}`),
    amount: fc.bigInt({ min: 1n, max: 10n ** 24n }).map((units) => ({ decimal: `${units}.5` })),
    gasPrice: fc.integer({ min: 10_000, max: 10 ** 9 }).map((units) => multiplyDecimal("1e-12", units)),
    gasLimit: fc.integer({ min: 1, max: 150_000 }),
    creationTime: fc.integer({ min: 1, max: 2 ** 32 }),
  });
  const property = fc.asyncProperty(cases, async ({ seeds, to, amount, nonce, gasPrice, gasLimit, creationTime }) => {
    const signers = seeds.map((each) => ({ keyFile: keyFileOf(each), capabilities: [GAS, TRANSFER] }));
    const keys = await loadKeys(settingsOf("payroll", payroll({ signers })));
    const varied = { params: { to, amount }, signers: keys.live, nonce, gasPrice, gasLimit, creationTime };
    const ours = await signCommand(buildCommand({ ...INPUT, ...varied }).cmd, keys.resolver);

    const pairs = seeds.map(restoreKeyPairFromSecretKey);
    const builder = Pact.builder.execution("(f)").addData("memo", "$&").addData("to", to).addData("amount", amount);
    for (const { publicKey } of pairs) {
      builder.addSigner(publicKey, (grant) => [grant("coin.GAS"), grant("coin.TRANSFER", "k:1a2b", to, amount)]);
    }
    const theirs = builder
      .setMeta({ chainId: "1", senderAccount: "st", gasLimit, gasPrice: Number(gasPrice), creationTime, ttl: 600 })
      .setNetworkId("mainnet01")
      .setNonce(nonce)
      .createTransaction();
    expect(JSON.parse(ours.cmd)).toEqual(JSON.parse(theirs.cmd));
    expect(ours.hash).toBe(hash(ours.cmd));
    const signed = await createSignWithKeypair(pairs)({ ...theirs, cmd: ours.cmd, hash: hash(ours.cmd) });
    expect(ours.sigs).toEqual(signed.sigs.map((each) => ({ sig: each?.sig })));
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test("a resolver's wrong signature is not used, and what it throws is not shown", async () => {
  const other = readKeyFile(keyFileOf(OTHER_SEED));
  for (const [sign, problem] of [
    [(_: string, bytes: Uint8Array) => other.sign(OTHER_PUBLIC_KEY, bytes), "wrong signature"],
    [() => new Uint8Array(3), "wrong signature"],
    [() => Promise.reject(new Error(SEED)), "did not sign"],
  ] as const) {
    const error = await signCommand(buildCommand(INPUT).cmd, { ...other, sign }).then(() => "signed", inspect);
    expect(error).toContain(problem);
    expect(error).not.toContain(SEED);
  }
});

function planned(changes: object) {
  const settings = settingsOf("sweep", payroll({ code: undefined, resolver: "sweep", data: { memo: "a" } }));
  const signers = settings.live.signers.map(({ capabilities }) => ({ publicKey: PUBLIC_KEY, capabilities }));
  const step: PlannedStep = { name: "one", code: "(f)", ...changes };
  return transactionOfStep(step, "steps[0]", settings, settings.live, signers);
}

test("a step adds data, and replaces a signer's capabilities", () => {
  expect(planned({ data: { n: { int: "2" } }, capabilities: { [PUBLIC_KEY.toUpperCase()]: [GAS] } })).toEqual({
    code: "(f)",
    data: { memo: "a", n: { int: 2 } },
    signers: [{ publicKey: PUBLIC_KEY, capabilities: [{ name: "coin.GAS", args: [] }] }],
  });
});

test.each<[string, object]>([
  ["already uses", { data: { amount: { decimal: "999" } } }],
  ["already uses", { data: { memo: "b" } }],
  ["bare number", { data: { n: 2 } }],
  ["sign for everything", { capabilities: { [PUBLIC_KEY]: [] } }],
  ["no signer has coin.GAS", { capabilities: { [PUBLIC_KEY]: [TRANSFER] } }],
  ["not one of the target's signers", { capabilities: { [OTHER_PUBLIC_KEY]: [GAS] } }],
])("a step is refused: %s (%#)", (problem, changes) => expect(() => planned(changes)).toThrow(problem));
