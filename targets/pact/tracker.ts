// Takes a stored command to its outcome, one poll at a time. It needs no fire, and no target once the command is signed.
//
// Only two things end a command: a result at its depth, or proof that it has expired. A node's refusal is neither, since
// an earlier copy may be in a block or in another node's mempool, and the signed bytes are good until their ttl.

import type { Logger } from "../../core/logger.js";
import type { PactTransactionResult } from "../../core/pact/result.js";
import { createdAtMs, expiresAtMs, hashOf, signCommand } from "./command.js";
import type { Command, Entry, Submission } from "./journal/entry.js";
import type { Journal } from "./journal/journal.js";
import { journalError } from "./journal/records.js";
import type { LoadedTarget } from "./loaded-target.js";
import { type Block, PactNode } from "./node.js";
import { NodeAddress } from "./node-address.js";
import type { AuditHook } from "./options.js";
import { commandResult, executionFacts, fitted, gasFacts } from "./report.js";
import { KADENA } from "./runtimes.js";
import { bounded, messageOf, Refuse, Wait } from "./stops.js";
import { isMadeBy } from "./stored-command.js";

const HOOK_TIMEOUT_MS = 30_000;
/** How many times a block past the ttl must be seen, each followed by one more empty poll than the time before. */
const EXPIRY_ROUNDS = 4;
/** A compacted node keeps the results and the headers of only its last 3,000 blocks, which is about twice this long. */
const REMEMBERED_MS = 12 * 3_600_000;
const FIRST_LOOK_BACK_BLOCKS = 1500;
/** A node takes a command that leads its parent block by up to 95 s. */
const MAX_LEAD_MS = 95_000;

/** What the handler and the follower share. */
export interface Workplace {
  readonly journal: Journal;
  readonly audit: AuditHook | undefined;
  readonly logger: Logger;
  /** As they are at the time. */
  targets(): ReadonlyMap<string, LoadedTarget>;
  /** Logs why an entry cannot go on for now, unless that cause has just been logged. */
  warn(key: string, error: unknown): void;
}

/** Does what can be done now for the entry's pending command. If it throws, the command is pending as before. */
export async function track(work: Workplace, entry: Entry, signal: AbortSignal): Promise<void> {
  const submission = entry.pending as Submission;
  const { command } = submission;
  if (hashOf(command.cmd) !== command.hash) {
    throw journalError(work.journal.records.label, `is damaged: the command of ${entry.key} does not match its hash`);
  }
  const node = nodeFor(command, work.targets().get(command.target));
  const isPastTtl = Date.now() >= expiresAtMs(command.cmd);
  const decline = async (reason: string): Promise<void> => {
    // A node whose clock is ahead of ours says only that the ttl has passed.
    if (submission.declined !== undefined || /expired/i.test(reason)) return;
    await work.journal.append(entry, { type: "declined", reason });
    work.warn(entry.key, `the node declined ${command.hash}, which is followed until it expires: ${reason}`);
  };
  const finish = async (result: PactTransactionResult): Promise<void> => {
    const [kept = result] = fitted([result]);
    await work.journal.append(entry, { type: "outcome", result: kept, atMs: Date.now() });
    const fields = { target: command.target, key: entry.key, requestKey: command.hash, status: result.status };
    work.logger.info(fields, "a transaction ended");
  };

  const polled = submission.sigs && (await node.poll(command.hash, command.confirmations, signal));
  if (polled?.kind === "mined") {
    const { height, hash, timeMs } = polled.block;
    return finish({
      ...commandResult(command, polled.succeeded ? "succeeded" : "failed"),
      ...gasFacts({ ...command, gas: polled.gas }),
      block: { height, hash, time: new Date(timeMs).toISOString() },
      ...executionFacts(polled),
    });
  }
  if (polled?.kind === "badlisted") await decline(polled.reason);

  if (isPastTtl) {
    if (!(await hasExpired(node, command, signal))) return;
    const { declined, sigs } = submission;
    if (declined !== undefined) return finish(commandResult(command, "rejected", declined));
    const reason = sigs
      ? "no block took it before its ttl passed"
      : "its ttl passed before it could be signed and sent";
    return finish(commandResult(command, "expired", reason));
  }

  const sigs = submission.sigs ?? (await sign(work, entry, command, signal));
  const sent = await node.send({ cmd: command.cmd, hash: command.hash, sigs }, signal);
  if (sent.kind === "refused") await decline(sent.reason);
  if (sent.kind === "unknown") throw new Wait(sent.reason);
  if (polled?.kind === "unknown") throw new Wait(polled.reason);
}

/**
 * For the command before an ordered one. A failure that was taken at less than a safe depth can still be reorganised into
 * a success, so the next command waits for that depth.
 */
export async function confirmFailure(
  work: Workplace,
  { command, outcome }: Submission,
  signal: AbortSignal,
): Promise<void> {
  const target = work.targets().get(command.target);
  const { confirmations } = target?.settings.runtime ?? KADENA;
  if (outcome?.status !== "failed" || command.confirmations >= confirmations) return;
  const node = nodeFor(command, target);
  const polled = await node.poll(command.hash, confirmations, signal);
  if (polled.kind === "mined" && polled.succeeded) {
    throw new Refuse(`${command.hash} has succeeded after all, in a reorganisation; settle the fire`);
  }
  if (polled.kind === "mined") return;
  if (Date.now() >= expiresAtMs(command.cmd) && (await hasExpired(node, { ...command, confirmations }, signal))) return;
  throw new Wait(`the failure of ${command.hash} is not yet ${confirmations} blocks deep`);
}

/** Tells the audit hook of the outcomes that it has not heard of. False if it failed. */
export async function auditOutcomes(work: Workplace, entry: Entry, signal: AbortSignal): Promise<boolean> {
  const { audit } = work;
  if (!audit || entry.unaudited.length === 0) return true;
  try {
    for (const ending of structuredClone(entry.unaudited)) {
      const event = { type: "outcome", idempotencyKey: entry.key, ...ending } as const;
      await bounded("it", HOOK_TIMEOUT_MS, signal, () => audit(event));
    }
  } catch (error) {
    if (!signal.aborted) work.warn(entry.key, `the audit hook failed: ${messageOf(error)}`);
    return false;
  }
  await work.journal.append(entry, { type: "audited" });
  return true;
}

/** The signatures are stored, so that the command can be sent again after its key or its target is gone. */
async function sign(work: Workplace, entry: Entry, command: Command, signal: AbortSignal) {
  const { target, mode, step, cmd, hash: requestKey } = command;
  const loaded = work.targets().get(target);
  const to = loaded?.[mode];
  if (!loaded || !to) throw new Wait(`${requestKey} is not signed, and this executor does not have its target`);
  if (!isMadeBy(to, entry, command)) {
    throw new Wait(`${requestKey} is not what its target would make as it stands, so it is not signed and will expire`);
  }
  const keys = loaded.keys.resolver;
  const { sigs } = await bounded("the keyResolver", HOOK_TIMEOUT_MS, signal, () => signCommand(cmd, keys));
  const event = { type: "signed", idempotencyKey: entry.key, target, mode, step, requestKey, cmd } as const;
  await bounded("it", HOOK_TIMEOUT_MS, signal, () => work.audit?.(event)).catch((error) => {
    throw new Wait(`${requestKey} is not sent, since the audit hook failed: ${messageOf(error)}`);
  });
  await work.journal.append(entry, { type: "signed", sigs });
  work.logger.info({ target, key: entry.key, requestKey }, "signed a transaction");
  return sigs;
}

/**
 * Behind a load balancer, the block may come from one node and the empty poll from another that lags. No call gives
 * both at once, so each is asked for several times, in runs of different lengths that no rotation lines up with. One
 * older block, or one sight of the command at any depth, puts the decision off.
 */
async function hasExpired(node: PactNode, command: Command, signal: AbortSignal): Promise<boolean> {
  for (let round = 1; round <= EXPIRY_ROUNDS; round++) {
    const block = await node.confirmedBlock(command.confirmations, signal);
    if (block.kind === "unknown") throw new Wait(block.reason);
    if (block.timeMs < expiresAtMs(command.cmd)) return false;
    await checkMemory(node, command, block, signal);
    for (let poll = 0; poll < round; poll++) {
      const polled = await node.poll(command.hash, 0, signal);
      if (polled.kind === "unknown") throw new Wait(polled.reason);
      if (polled.kind === "mined") return false;
    }
  }
  return true;
}

/** An empty poll shows nothing of an old command, unless the node still has a block from before it. */
async function checkMemory(node: PactNode, command: Command, confirmed: Block, signal: AbortSignal): Promise<void> {
  const sinceMs = createdAtMs(command.cmd) - MAX_LEAD_MS;
  if (confirmed.timeMs - sinceMs < REMEMBERED_MS) return;
  for (let back = FIRST_LOOK_BACK_BLOCKS, block = confirmed; block.timeMs > sinceMs && block.height > 1; back *= 2) {
    // Every node has block 0.
    const found = await node.blockAt(Math.max(1, confirmed.height - back), signal);
    if (found.kind === "unknown") throw new Wait(found.reason);
    if (found.kind === "absent") {
      throw new Wait(
        `the node has dropped the blocks that could hold ${command.hash}; give the target a node with all`,
      );
    }
    block = found;
  }
}

/** The target's node if that is still on the command's network, so that a dead one can be replaced. Else the stored. */
function nodeFor({ node, network, chain, mode, target: name }: Command, target: LoadedTarget | undefined): PactNode {
  const current = target?.[mode]?.place;
  const stored = node === undefined ? undefined : new NodeAddress(node, "node");
  const address = current?.network === network ? current.address : stored;
  if (!address) throw new Wait(`the journal keeps no secret URL, so put the target ${name} back on ${network}`);
  // Following uses nothing of a runtime but its `fetch`.
  return new PactNode({ address, network, chain }, target?.settings.runtime ?? KADENA);
}
