import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fromJson } from "@bufbuild/protobuf";
import { onTestFinished, vi } from "vitest";
import { PermanentError, RetryLater } from "../../client/worker/handler.js";
import { startStandIn } from "../../examples/pact/stand-in.mjs";
import { FireSchema } from "../../gen/tocsin/v1/fire_pb.js";
import { createPactExecutor } from "../../targets/pact/index.js";
import { scratch } from "../support/sidecar.js";
import { GAS, PUBLIC_KEY, payroll, SEED, TRANSFER } from "./target-options.js";

export const RENT = { to: "k:3c4d", amount: "25.5" };
export const HOUR = 3_600_000;

/** Puts `Date.now` at a noon, so that no test meets the end of a budget's day. Returns how to move it on. */
export function noonClock() {
  const real = Date.now;
  let offsetMs = Date.parse("2030-01-01T12:00:00Z") - real();
  const spy = vi.spyOn(Date, "now").mockImplementation(() => real() + offsetMs);
  onTestFinished(() => spy.mockRestore());
  return (ms) => {
    offsetMs += ms;
  };
}

export function keyFileOf(seed) {
  const path = join(scratch(), "signer.key");
  writeFileSync(path, seed, { mode: 0o600 });
  return path;
}

export async function fundedNode(options = {}, key = PUBLIC_KEY) {
  const node = await startStandIn({ network: "mainnet01", now: () => Date.now(), ...options });
  onTestFinished(() => node.close());
  node.fund("k:1a2b", "1000", { key });
  node.fund("k:3c4d", "0");
  return node;
}

/** A stand-in node that mines on demand, a journal, and executors of the target `payroll` on both. */
export async function rig(changes = {}, options = {}) {
  const pass = noonClock();
  const node = await fundedNode();
  const journal = join(scratch(), "journal");
  const signers = [{ keyFile: keyFileOf(SEED), capabilities: [GAS, TRANSFER] }];
  const target = (more = {}) =>
    payroll({ node: node.url, signers, confirmations: 0, pollInterval: 10, ...changes, ...more });
  const log = [];
  const note = (fields, msg) => log.push({ ...fields, msg });
  const start = async (more = {}) => {
    const logger = { info: note, warn: note, error: note };
    const executor = await createPactExecutor({ targets: { payroll: target() }, journal, logger, ...options, ...more });
    onTestFinished(() => executor.close());
    return executor;
  };
  const executor = await start();
  /** Delivers the fire, with a block after each hand-back, until it has an answer. */
  const settle = async (fire, by = executor) => {
    for (let turn = 0; turn < 20; turn++) {
      const answer = await deliver(by, fire);
      if (answer !== "handed back") return answer;
      node.mine();
    }
    throw new Error(`the fire is still handed back: ${JSON.stringify(log)}`);
  };
  const requestKeys = () => [...new Set(node.sent.map(({ requestKey }) => requestKey))];
  return { node, journal, log, pass, target, start, executor, settle, requestKeys };
}

export function fireOf(job = {}, more = {}) {
  return fromJson(FireSchema, {
    id: randomBytes(8).toString("hex"),
    idempotencyKey: randomBytes(16).toString("hex"),
    topic: "target:payroll",
    attempt: 1,
    scheduledAt: new Date(Date.now()).toISOString(),
    job: { id: "rent", payload: RENT, cause: "FIRE_CAUSE_SCHEDULE", mode: "JOB_MODE_LIVE", ...job },
    ...more,
  });
}

/** As it is delivered after a recovery. */
export const recovered = (fire, attempts = 1) => ({ ...fire, attempt: fire.attempt + attempts, error: "it failed" });

/** The result, with the `error` if the fire has failed for good. */
export async function deliver(executor, fire, signal = new AbortController().signal) {
  try {
    return await executor.handler(fire, { signal });
  } catch (error) {
    if (error instanceof RetryLater) return "handed back";
    if (error instanceof PermanentError) return { ...error.result, error: error.message };
    throw error;
  }
}
