import type { Bundle, Claim } from "../../core/bundle/index.js";
import { invalid } from "../../core/errors.js";
import {
  checkId,
  checkLength,
  checkOptionalId,
  idFault,
  MAX_ARMED_TEXT_BYTES,
  MAX_CLAIMS_PER_ARM,
  valueFault,
} from "../../core/limits.js";
import type { ArmAnswer } from "./arming/apply.js";
import type { Arming } from "./arming/arming.js";
import { type WeighedSteps, weightOfClaim } from "./arming/weight.js";
import { readDocuments } from "./documents.js";
import { EPHEMERIS_IMPORT, MarkSet, pin } from "./marks.js";
import type { DeadlineKey, DeadlineRecord, Mark } from "./records.js";
import type { ArmReport } from "./rules/arm.js";
import type { DeadlineFilter, Page, PageRequest } from "./store.js";
import type { TopicLimit } from "./topic-limit.js";
import type { Transactor } from "./transactor.js";

export type { ArmAnswer };

const IMPORTED_PER_WRITE = 1000;

export interface ArmRequest {
  readonly bundles?: readonly Bundle[] | undefined;
  /** The JSON text of TrustBundles or Flow manifests, or what `readDocuments` has made of it. */
  readonly documents?: readonly (string | Bundle)[] | undefined;
  readonly topic?: string | undefined;
  /** Set by a directory watch, whose deadlines never fire twice, however old they are. */
  readonly watchId?: string | undefined;
  readonly traceparent?: string | undefined;
  readonly limit?: TopicLimit | undefined;
}

export interface CancelRequest {
  readonly source: string;
  /** None: all of the source. */
  readonly claimIds?: readonly string[] | undefined;
  /** Also skip the claims' fires that no subscriber has had. */
  readonly withdraw?: boolean | undefined;
  readonly limit?: TopicLimit | undefined;
}

export interface CancelReport {
  readonly cancelledCount: number;
  readonly withdrawnCount: number;
}

/** The deadlines in an Ephemeris store. */
export interface ImportRequest {
  /** Where they come from, which is kept with the record of the import. */
  readonly path: string;
  /** These never fire, however often a watched file names them. */
  readonly fired: readonly DeadlineKey[];
  readonly pending: readonly Bundle[];
}

/** Arms, cancels, lists and imports deadlines. */
export class Deadlines {
  readonly #transactor: Transactor;
  readonly #arming: Arming;

  constructor(transactor: Transactor, arming: Arming) {
    this.#transactor = transactor;
    this.#arming = arming;
  }

  async arm(request: ArmRequest): Promise<ArmAnswer> {
    checkOptionalId("topic", request.topic);
    const { bundles: given = [], documents = [], watchId, traceparent, limit } = request;
    const bundles = [...given, ...readDocuments(given, documents)];
    const context = { topic: request.topic || undefined, watchId, traceparent };
    return this.#arming.write({ bundles, context, limit, isCancel: false }, checkBundles(bundles, request));
  }

  async cancel({ source, claimIds = [], withdraw = false, limit }: CancelRequest): Promise<CancelReport> {
    checkId("source", source);
    checkLength("claimIds", claimIds, MAX_CLAIMS_PER_ARM);
    const bundles = [{ source, claims: claimIds.map((id) => ({ id })), replace: claimIds.length === 0, withdraw }];
    const call = { bundles, context: { topic: undefined }, limit, isCancel: true };
    const { removedCounts, withdrawnCounts } = await this.#arming.write(call, checkClaimIds(claimIds));
    return { cancelledCount: removedCounts[0] as number, withdrawnCount: withdrawnCounts[0] as number };
  }

  async list(filter: DeadlineFilter, page: PageRequest): Promise<Page<DeadlineRecord>> {
    checkOptionalId("source", filter.source);
    return this.#arming.large.between(filter.source, () => this.#transactor.store.listDeadlines(filter, page));
  }

  /** Whether an `import` into this store has run to its end. */
  async hasImported(): Promise<boolean> {
    const marks = await this.#transactor.commit((transaction) => transaction.lockMarks([EPHEMERIS_IMPORT]));
    return marks.length > 0;
  }

  /**
   * Takes over the deadlines of an Ephemeris store, and returns those that could not be armed. Call it before anything
   * can fire: each write can then be repeated, and the last one records the import, so a crash only makes it start over.
   */
  async import({ path, fired, pending }: ImportRequest): Promise<ArmReport["skipped"]> {
    for (const keys of slices(fired)) await this.#addMarks(new MarkSet(keys.map(pin)).values());
    const skipped: ArmReport["skipped"][] = [];
    for (const bundles of slices(pending)) skipped.push((await this.arm({ bundles })).skipped);
    await this.#addMarks([{ ...EPHEMERIS_IMPORT, value: path, expiresAtMs: undefined }]);
    return skipped.flat();
  }

  #addMarks(marks: readonly Mark[]): Promise<void> {
    return this.#transactor.commit(async (transaction, changes) => {
      const existing = new MarkSet(await transaction.lockMarks(marks));
      for (const mark of marks) if (!existing.get(mark)) changes.marks.push({ after: mark });
    });
  }
}

function* slices<T>(records: readonly T[]): Generator<T[]> {
  for (let start = 0; start < records.length; start += IMPORTED_PER_WRITE) {
    yield records.slice(start, start + IMPORTED_PER_WRITE);
  }
}

function* checkBundles(all: readonly Bundle[], { bundles = [], topic = "", limit }: ArmRequest): WeighedSteps {
  let bytes = 0;
  for (const [index, bundle] of all.entries()) {
    const refuse = (fault: string) =>
      invalid(`${index < bundles.length ? `bundles[${index}]` : `documents[${index - bundles.length}]`}.${fault}`);
    const fault = headFault(bundle);
    if (fault) throw refuse(fault);
    const sharedBytes = Buffer.byteLength(bundle.source + (bundle.runId ?? "") + (bundle.topic ?? topic));
    for (const [position, claim] of bundle.claims.entries()) {
      const fault = claimFault(claim);
      if (fault) throw refuse(`claims[${position}].${fault}`);
      bytes += sharedBytes + claim.id.length + (claim.payloadJson ? Buffer.byteLength(claim.payloadJson) : 0);
      yield weightOfClaim(bundle, claim);
    }
    yield 1;
  }
  if (bytes > MAX_ARMED_TEXT_BYTES) {
    throw invalid(
      "claims: their ids, sources, run ids, topics and payloads add up to over the limit of 32 MiB; split the request",
    );
  }
  if (topic) limit?.check("topic", topic);
  if (limit) for (const { topic } of all) if (topic) limit.check("topic", topic);
}

function* checkClaimIds(claimIds: readonly string[]): WeighedSteps {
  for (const [index, claimId] of claimIds.entries()) {
    checkId(`claimIds[${index}]`, claimId);
    yield 1;
  }
}

/** Why `arm` would refuse the bundle, if it would. */
export function bundleFault(bundle: Bundle): string | undefined {
  const index = bundle.claims.findIndex(claimFault);
  return headFault(bundle) ?? (index < 0 ? undefined : `claims[${index}].${claimFault(bundle.claims[index] as Claim)}`);
}

function headFault({ source, runId = "", topic = "" }: Bundle): string | undefined {
  if (source === "") return "source: is empty; name who made the claims";
  if (idFault(source)) return `source: ${idFault(source)}`;
  if (idFault(runId)) return `runId: ${idFault(runId)}`;
  return idFault(topic) && `topic: ${idFault(topic)}`;
}

function claimFault({ id, payloadJson }: Claim): string | undefined {
  if (idFault(id)) return `id: ${idFault(id)}`;
  const fault = payloadJson && valueFault(payloadJson);
  return fault && `payload: ${fault}`;
}
