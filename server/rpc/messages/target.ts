import { fromJsonString, type MessageInitShape, toJsonString } from "@bufbuild/protobuf";
import { invalid, quote } from "../../../core/errors.js";
import { checkBytes, MAX_VALUE_BYTES } from "../../../core/limits.js";
import { nameOf, toTimestamp } from "../../../core/messages.js";
import { TARGET_KINDS } from "../../../core/targets.js";
import type { Target, TargetSchema } from "../../../gen/tocsin/v1/fire_service_pb.js";
import { type PactTarget, PactTargetSchema } from "../../../gen/tocsin/v1/pact_pb.js";
import type { StoredTarget } from "../../engine/marks.js";
import type { Declaration } from "../../engine/rules/declare-target.js";
import type { TargetReport } from "../../engine/targets.js";

/** An operator copies it from an error into a shell. */
const JOURNAL_ID = /^\w[\w.:-]{0,127}$/;

export function declarationOf({ name, kind: value, pact }: Target, index: number): Declaration {
  const field = `targets[${index}]`;
  const kind = nameOf(TARGET_KINDS, value, `${field}.kind`);
  if (!kind) throw invalid(`${field}.kind: is missing; say what the target does`);
  if (kind !== "pact") {
    if (pact) throw invalid(`${field}.pact: is set for a target of kind ${kind}; leave it out`);
    return { name, kind };
  }
  if (!pact) throw invalid(`${field}.pact: is missing; a Pact target must at least name its journal`);
  const { journalId, replacesJournalId, explorerUrl } = pact;
  if (!JOURNAL_ID.test(journalId)) {
    const form = "1 to 128 letters, digits and _.:- that name the executor's journal";
    throw invalid(`${field}.pact.journalId: ${quote(journalId)} is not valid; use ${form}`);
  }
  // The screens make it a link.
  if (explorerUrl !== "" && !(/^https?:\/\//i.test(explorerUrl) && URL.canParse(explorerUrl))) {
    throw invalid(`${field}.pact.explorerUrl: ${quote(explorerUrl)} is not an http:// or https:// URL`);
  }
  const pactJson = toJsonString(PactTargetSchema, { ...pact, replacesJournalId: "" });
  checkBytes(`${field}.pact`, pactJson, MAX_VALUE_BYTES);
  return { name, kind, journalId, replacesJournalId: replacesJournalId || undefined, pactJson };
}

export function pactTargetOf({ pactJson }: StoredTarget): PactTarget | undefined {
  // A newer replica may have stored it.
  return pactJson === undefined ? undefined : fromJsonString(PactTargetSchema, pactJson, { ignoreUnknownFields: true });
}

export function toTarget(target: TargetReport): MessageInitShape<typeof TargetSchema> {
  const { name, kind, hasWorker, seenAtMs } = target;
  return { name, kind: TARGET_KINDS[kind], hasWorker, seenAt: toTimestamp(seenAtMs), pact: pactTargetOf(target) };
}
