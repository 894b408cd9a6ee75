import type { PactTargetOptions } from "../../targets/pact/options.js";

/** The first two key pairs of RFC 8032's tests. */
export const SEED = "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60";
export const PUBLIC_KEY = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a";
export const OTHER_SEED = "4ccd089b28ff96da9db6c346ec114e0f5b8a319f35aba624da8cf6ed4fb8a6fb";
export const OTHER_PUBLIC_KEY = "3d4017c3e843895a92b70aa74d1b7ebc9c982ccf2ec4968cc0cd55f12af4660c";

export const GAS = { name: "coin.GAS" };
export const TRANSFER = { name: "coin.TRANSFER", args: ["k:1a2b", { param: "to" }, { param: "amount" }] };

/** A good target, with changes that may break it. */
export function payroll(changes: object = {}): PactTargetOptions {
  return {
    node: "http://127.0.0.1:1848",
    network: "mainnet01",
    chain: "1",
    code: '(coin.transfer "k:1a2b" (read-string "to") (read-decimal "amount"))',
    params: { to: { type: "string", oneOf: ["k:3c4d"] }, amount: { type: "decimal", min: "0.10", max: "100" } },
    sender: "k:1a2b",
    signers: [{ publicKey: PUBLIC_KEY, capabilities: [GAS, TRANSFER] }],
    maxFee: "0.01",
    maxPerDay: 10,
    ...changes,
  };
}

export function testNode(changes: object = {}): object {
  const signers = [{ publicKey: OTHER_PUBLIC_KEY, capabilities: [GAS] }];
  return { node: "http://127.0.0.1:1849", network: "testnet06", chain: "1", sender: "tester", signers, ...changes };
}
