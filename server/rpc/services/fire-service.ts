import type { ServiceImpl } from "@connectrpc/connect";
import { invalid } from "../../../core/errors.js";
import { idFault } from "../../../core/limits.js";
import { nameOf, spanMs, toTimestamp, valueJson } from "../../../core/messages.js";
import { type DeclaredTarget, TARGET_KINDS } from "../../../core/targets.js";
import type { Ack as AckMessage, FireService, Target } from "../../../gen/tocsin/v1/fire_service_pb.js";
import type { Engine } from "../../engine/engine.js";
import { isFireId } from "../../engine/fire-ids.js";
import { type FireRecord, isDryRun } from "../../engine/records.js";
import type { Ack } from "../../engine/rules/delivery.js";
import { approximateBytes, textBytes } from "../../engine/sizes.js";
import type { TargetReport } from "../../engine/targets.js";
import { roleOf } from "../auth/roles.js";
import { ByteBudget } from "../messages/byte-budget.js";
import { FIRE_STATES, toFire } from "../messages/fire.js";
import { type Listing, readPage } from "../messages/paging.js";
import { streamFires } from "./stream-fires.js";

const FIRE_LISTING: Listing<FireRecord> = {
  cursorOf: (fire) => fire.id,
  isCursor: isFireId,
  bytesOf: approximateBytes,
};

const TARGET_LISTING: Listing<TargetReport> = {
  cursorOf: (target) => target.name,
  isCursor: (name) => !idFault(name),
  bytesOf: (target) => 120 + textBytes(target.name),
};

export function fireService(engine: Engine): Omit<ServiceImpl<typeof FireService>, "ackStream"> {
  return {
    async *subscribe({ ackTimeout, targets, ...request }, { signal }) {
      const options = { ...request, ackTimeoutMs: spanMs(ackTimeout) };
      yield* streamFires(await engine.targets.subscribe(options, targets.map(declaredTargetOf)), signal);
    },

    async drain({ subscriptionId }) {
      return { fires: await engine.dispatcher.drain(subscriptionId) };
    },

    async ack({ acks }) {
      return { unknownFireIds: cut(await engine.fires.ack(acks.map(ackOf))) };
    },

    async extend({ fires, ackTimeout }) {
      const extensions = fires.map(({ fireId, attempt }) => ({ fireId, attempt: attempt || undefined }));
      return { lostFireIds: cut(await engine.fires.extend(extensions, spanMs(ackTimeout))) };
    },

    watch({ topics }, context) {
      // The public view would drop the others, but the empty messages would still tell of them.
      const only =
        roleOf(context) === "public" ? (fire: FireRecord) => fire.job !== undefined && !isDryRun(fire) : undefined;
      return streamFires(engine.watchers.watch(topics, only), context.signal, engine.watchers.live());
    },

    async listFires(request) {
      const filter = {
        topic: request.topic || undefined,
        source: request.source || undefined,
        jobId: request.jobId || undefined,
        state: nameOf(FIRE_STATES, request.state, "state"),
      };
      const page = await readPage(request, FIRE_LISTING, (range) => engine.fires.list(filter, range));
      return { fires: page.records.map(toFire), nextPageToken: page.nextPageToken };
    },

    async getFire({ fireId }) {
      return { fire: toFire(await engine.fires.get(fireId)) };
    },

    async recoverFire({ fireId, result, expectedAttempt }) {
      return { fire: toFire(await engine.fires.recover(fireId, valueJson(result, "result"), expectedAttempt)) };
    },

    async listTargets(request) {
      const { records, nextPageToken } = await readPage(request, TARGET_LISTING, (page) => engine.targets.list(page));
      const targets = records.map(({ name, kind, hasWorker, seenAtMs }) => ({
        name,
        kind: TARGET_KINDS[kind],
        hasWorker,
        seenAt: toTimestamp(seenAtMs),
      }));
      return { targets, nextPageToken };
    },
  };
}

function declaredTargetOf({ name, kind }: Target, index: number): DeclaredTarget {
  const known = nameOf(TARGET_KINDS, kind, `targets[${index}].kind`);
  if (!known) throw invalid(`targets[${index}].kind: is missing; say what the target does`);
  return { name, kind: known };
}

function cut(ids: string[]): string[] {
  return new ByteBudget().fit(ids, (id) => Buffer.byteLength(id) + 3);
}

export function ackOf(
  { fireId, attempt, handBacks, error, permanent, result, retryAfter, backoff }: AckMessage,
  index: number,
): Ack {
  return {
    fireId,
    attempt: attempt || undefined,
    handBacks,
    error: error || undefined,
    permanent,
    resultJson: result && valueJson(result, `acks[${index}].result`),
    retryAfterMs: spanMs(retryAfter),
    backoffMs: spanMs(backoff),
  };
}
