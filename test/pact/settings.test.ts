import { inspect } from "node:util";
import type { ConnectError } from "@connectrpc/connect";
import { expect, test } from "vitest";
import { describeTarget } from "../../targets/pact/describe.js";
import { KADENA, STOA } from "../../targets/pact/runtimes.js";
import { gasPriceAt, settingsOf } from "../../targets/pact/settings.js";
import { GAS, PUBLIC_KEY, payroll, SEED, TRANSFER, testNode } from "./target-options.js";

const PAYER = { name: "free.station.GAS_PAYER", args: ["", { gas: "limit" }, { gas: "price" }] };
const signing = (...capabilities: unknown[]) => ({ signers: [{ publicKey: PUBLIC_KEY, capabilities }] });
const station = (...capabilities: unknown[]) => ({ sender: undefined, gasStation: "st", ...signing(...capabilities) });
const withArg = (arg: unknown) => signing(GAS, { name: "free.a.B", args: [arg] });
const withAmount = (amount: object) => ({ params: { ...payroll().params, amount: { type: "decimal", ...amount } } });

function refusalOf(changes: object): string {
  try {
    settingsOf("payroll", payroll(changes));
    return "accepted";
  } catch (error) {
    return (error as ConnectError).rawMessage;
  }
}

test("the defaults are the chain's", () => {
  expect(settingsOf("payroll", payroll())).toMatchObject({
    runtime: KADENA,
    gasLimit: "auto",
    gasMargin: 20,
    gasCeiling: 180_000,
    maxStepGas: 150_000,
    confirmations: 6,
    ttlSeconds: 3600,
    maxLatenessMs: 86_400_000,
    publicRequestKeys: false,
  });
  const stoa = settingsOf("payroll", payroll({ network: "stoa" }));
  expect(stoa).toMatchObject({ runtime: STOA, gasCeiling: 2_000_000, maxStepGas: 1_600_000 });
});

test.each([
  ["2026-01-01T00:00:00Z", "0.00000001"],
  ["2026-02-23T20:59:59Z", "0.00000001"],
  ["2026-02-23T21:00:00Z", "0.000000010001"],
  ["2026-02-24T18:00:00Z", "0.000000010008"],
  ["2400-01-01T00:00:00Z", "0.000001"],
])("StoaChain's price at %s is %s", (time, price) => {
  expect(gasPriceAt(settingsOf("payroll", payroll({ network: "stoa" })), Date.parse(time) / 1000)).toBe(price);
});

test.each<[string, object]>([
  ["signers[0].capabilities: is empty", signing()],
  ["signers[0].capabilities: is empty", { signers: [{ publicKey: PUBLIC_KEY }] }],
  ["signers: has 0", { signers: [] }],
  ["signers[1]: has the key of signers[0]", { signers: [...payroll().signers, ...payroll().signers] }],
  ["signers[0]: needs exactly one", { signers: [{ capabilities: [GAS] }] }],
  ["signers[0].capabilities[1].name: is not a full name", signing(GAS, { name: "TRANSFER" })],
  ["signers[0].capabilities[1].args[2].param: amount has no limits", withAmount({})],
  ["signers[0].capabilities[1].args[2].param: amount has no limits", withAmount({ min: "1" })],
  [
    "signers[0].capabilities[1].args[0][0].param: amount has no",
    { ...withAmount({}), ...withArg([{ param: "amount" }]) },
  ],
  ["signers[0].capabilities[1].args[0].param: is not one of", withArg({ param: "other" })],
  ["signers[0].capabilities[1].args[0].gas: is not known", withArg({ gas: "fee" })],
  ["signers[0].capabilities[1].args[0]: is a bare number", withArg(5)],
  ["signers[0].capabilities[1].args[0].decimal: 0.1 may have lost", withArg({ decimal: 0.1 })],
  ["signers[0].capabilities[1].args[0].int: ", withArg({ int: "1.5" })],
  ["signers[0].capabilities[1].args[0]: has other keys beside int", withArg({ int: "1", unit: "kg" })],
  ["data.a.b[0]: is a bare number", { data: { a: { b: [1] } } }],
  ["data.a: has no value", { data: { a: null } }],
  ["data.a: is not an object", { data: { a: new Date(0) } }],
  ["data.a.param: ", { data: { a: { param: "to" } } }],
  ["data.to: is a name that the target already uses", { data: { to: "k:9" } }],
  ["data.int: is a name that Pact gives", { data: { int: "1" } }],
  ["sender: no signer has coin.GAS", signing(TRANSFER)],
  ["sender: a signer has GAS_PAYER", signing(GAS, PAYER)],
  ["sender: is given with gasStation", { gasStation: "st" }],
  ["sender: is missing", { sender: undefined }],
  ["gasStation: a gas station needs exactly one GAS_PAYER capability, not 0", station(GAS)],
  ["gasStation: a gas station needs exactly one GAS_PAYER capability, not 2", station(PAYER, PAYER)],
  ["gasPrice: has more than 12 digits", { gasPrice: "0.0000000100001" }],
  ["gasPrice: is below the chain's lowest", { gasPrice: "0.000000001" }],
  ["gasPrice: is not text", { gasPrice: 1e-8 }],
  ["gasLimit: is not allowed", { gasLimit: 180_001 }],
  ["gasLimit: is not allowed", { gasLimit: 2000, gasCeiling: 1000 }],
  ["maxFee: is missing", { maxFee: undefined }],
  ["maxFee: is not above zero", { maxFee: "0" }],
  ["maxFee: is below the gas limit times the price, 0.02", { gasLimit: 2000, gasPrice: "0.00001" }],
  ["maxPerDay: is missing", { maxPerDay: undefined }],
  ["ttl: is longer", { ttl: "49h" }],
  ["ttl: is not in whole seconds", { ttl: 600 }],
  ["confirmation: ", { confirmation: 10 }],
  ["params.amount.maximum: ", withAmount({ any: true, maximum: "1" })],
  ["params.amount.min: is above max", withAmount({ min: "2", max: "1" })],
  ["params.amount.default: ", withAmount({ max: "1", default: "2" })],
  ["params.amount.oneOf: is empty", withAmount({ oneOf: [] })],
  ["params.amount.maxLength: does not apply", withAmount({ max: "1", maxLength: 3 })],
  ["params.amount.any: is not true or false", withAmount({ any: "false" })],
  ["code: is missing", { code: undefined }],
  ["code: is given with resolver", { resolver: "sweep" }],
  ["node: is not an HTTP URL", { node: "localhost:1848" }],
  ["node: has the path of the API", { node: "http://127.0.0.1/chainweb/0.0/mainnet01/chain/1/pact" }],
  ["network: is not an id", { network: "../mainnet01" }],
  ["runtime: is missing", { network: "development" }],
  ["runtime: is not that of mainnet01", { runtime: "stoa" }],
  ["chain: is not a chain of this network", { network: "stoa", chain: "10" }],
  ["test.network: is a live network", { network: "testnet06", test: testNode() }],
  ["test.network: is a live network", { test: testNode({ network: "stoa" }) }],
  ["test.signers[0]: has a live key", { test: testNode(signing(GAS)) }],
  ["test.signers[0].capabilities: is empty", { test: testNode(signing()) }],
  [
    "test.signers[0]: has a live key",
    {
      signers: [{ keyFile: "a.key", capabilities: [GAS] }],
      test: testNode({ signers: [{ keyFile: "./a.key", capabilities: [GAS] }] }),
    },
  ],
  ["explorerUrl: is not an HTTP URL", { explorerUrl: "javascript:alert('{requestKey}')" }],
  ["explorerUrl: has no {requestKey}", { explorerUrl: "https://explorer.example/tx/" }],
  ["explorerUrl: has a user", { explorerUrl: "https://a:b@explorer.example/{requestKey}" }],
])("refuses with %s (%#)", (start, changes) => {
  expect(refusalOf(changes).slice(0, start.length)).toBe(start);
});

test.each<object>([
  withAmount({ any: true }),
  withAmount({ maxPerDay: "50" }),
  station(PAYER, TRANSFER),
  { network: "development", runtime: "kadena", chain: 0, gasPrice: "1e-8" },
  { test: testNode() },
  { data: { ks: { keys: [PUBLIC_KEY], pred: "keys-all" } } },
])("accepts %j", (changes) => expect(refusalOf(changes)).toBe("accepted"));

test.each<object>([
  { signers: [SEED] },
  { signers: SEED },
  { signers: [{ secret: SEED, capabilities: [GAS] }] },
  { signers: [{ [SEED]: null }] },
  { signers: [{ publicKey: SEED + PUBLIC_KEY, capabilities: [GAS] }] },
  { node: `ftp://user:${SEED}@node.example` },
])("a secret in the wrong place is not quoted (%#)", (changes) => {
  expect(refusalOf(changes)).toMatch(/^(signers|node)/);
  expect(refusalOf(changes)).not.toContain(SEED.slice(0, 16));
});

test("the description has the limits, and neither it nor the settings show the node", () => {
  const args = [{ int: "7" }, { decimal: "2" }, { time: "2030-01-01T01:00:00+01:00" }, [true, { a: "b" }]];
  const options = station(PAYER, TRANSFER, { name: "free.a.B", args });
  const settings = settingsOf("payroll", payroll({ ...options, node: "https://me:hunter2@node.example" }));
  const signers = settings.live.signers.map(({ capabilities }) => ({ publicKey: PUBLIC_KEY, capabilities }));
  const described = describeTarget(settings, signers);
  expect(described).toMatchObject({
    sender: "st",
    gasStation: true,
    gasLimit: 0,
    gasPrice: "",
    maxFee: "0.01",
    maxLatenessSeconds: 86_400n,
    params: [{ oneOf: ["k:3c4d"] }, { name: "amount", min: "0.1", max: "100" }],
  });
  expect(described.signers[0]?.capabilities).toEqual([
    '(free.station.GAS_PAYER "" <gas limit> <gas price>)',
    '(coin.TRANSFER "k:1a2b" <to> <amount>)',
    '(free.a.B 7 2.0 (time "2030-01-01T00:00:00Z") [true {"a": "b"}])',
  ]);
  const shown = inspect([settings, described], { depth: null, showHidden: true }) + JSON.stringify(settings);
  expect(shown).not.toMatch(/hunter2|node\.example/);
});
