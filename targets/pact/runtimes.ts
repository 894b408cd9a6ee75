// The profiles of the chains that Tocsin knows.

import { multiplyDecimal } from "../../core/pact/decimal.js";
import type { ChainRuntime } from "./options.js";

/** Twice the three blocks after which every chain of either network has built on a block. */
const SAFE_DEPTH = 6;

// StoaChain's lowest price rises by one unit every three hours, from the first value to the last.
const STOA_PRICE_UNIT = "1e-12";
const STOA_FIRST_PRICE = 10_000;
const STOA_LAST_PRICE = 1_000_000;
const STOA_RISES_FROM_SECONDS = Date.parse("2026-02-23T18:00:00Z") / 1000;
const STOA_RISES_EVERY_SECONDS = 3 * 3600;

const chainIds = (count: number): string[] => Array.from({ length: count }, (_, id) => String(id));

export const KADENA: ChainRuntime = {
  blockGasLimit: 180_000,
  transactionGasLimit: 150_000,
  confirmations: SAFE_DEPTH,
  chains: chainIds(20),
  minGasPrice: () => "0.00000001",
};

export const STOA: ChainRuntime = {
  blockGasLimit: 2_000_000,
  transactionGasLimit: 1_600_000,
  confirmations: SAFE_DEPTH,
  chains: chainIds(10),
  minGasPrice(creationTimeSeconds) {
    const rises = Math.max(0, Math.floor((creationTimeSeconds - STOA_RISES_FROM_SECONDS) / STOA_RISES_EVERY_SECONDS));
    return multiplyDecimal(STOA_PRICE_UNIT, Math.min(STOA_FIRST_PRICE + rises, STOA_LAST_PRICE));
  },
};

export function runtimeOfNetwork(network: string): ChainRuntime | undefined {
  if (network === "stoa") return STOA;
  return /^(mainnet01|testnet\d\d)$/.test(network) ? KADENA : undefined;
}

/** Whether its coins are known to be real. */
export function isMainNetwork(network: string): boolean {
  return network === "stoa" || network === "mainnet01";
}
