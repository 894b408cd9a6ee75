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
import { readDocuments } from "./documents.js";
import { EPHEMERIS_IMPORT, MarkSet, pin } from "./marks.js";
import type { DeadlineKey, DeadlineRecord, FireRecord, Mark } from "./records.js";
import { FIRES_PER_TRANSACTION } from "./revise-fires.js";
import { type ArmContext, type ArmReport, arm, isDeadline, selectionsFor, wantedBy } from "./rules/arm.js";
import { confineArm } from "./rules/confine-arm.js";
import { skip } from "./rules/delivery.js";
import { Withdrawals } from "./rules/withdraw.js";
import { textBytes } from "./sizes.js";
import {
  type Changes,
  type DeadlineFilter,
  type FireSelection,
  MAX_READ_BYTES,
  type Page,
  type PageRequest,
  type Transaction,
} from "./store.js";
import { reaches, type TopicLimit, within } from "./topic-limit.js";
import type { Transactor } from "./transactor.js";

const IMPORTED_PER_WRITE = 10_000;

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

export interface ArmAnswer extends ArmReport {
  /** For each bundle, how many fires its `withdraw` skipped. */
  readonly withdrawnCounts: number[];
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

  constructor(transactor: Transactor) {
    this.#transactor = transactor;
  }

  async arm(request: ArmRequest): Promise<ArmAnswer> {
    checkOptionalId("topic", request.topic);
    const bundles = checkedBundles(request);
    const { watchId, traceparent, limit } = request;
    if (request.topic) limit?.check("topic", request.topic);
    if (limit) for (const { topic } of bundles) if (topic) limit.check("topic", topic);
    const context: ArmContext = { topic: request.topic || undefined, watchId, traceparent };
    const { report, withdrawals, isMeant, slice } = await this.#transactor.commit(
      async (transaction, changes, nowMs) => {
        const wanted = bundles.map((bundle) => wantedBy(bundle, context, nowMs));
        const stored = await transaction.lockDeadlines(selectionsFor(bundles));
        const pending = limit ? confineArm(wanted, stored, limit) : stored;
        const keys: DeadlineKey[] = [];
        for (const { claims } of wanted) for (const claim of claims) if (isDeadline(claim)) keys.push(claim);
        const haveFired = await transaction.haveFired(keys);
        const fired = new Set(keys.filter((_, index) => haveFired[index]));
        if (watchId !== undefined) await reconcilePins(transaction, changes, keys, fired);
        const report = arm(wanted, pending, fired, context, changes.deadlines);
        // A claim that one bundle removes and the next arms again has no topic left to keep.
        if (limit) for (const { topic } of report.armed) limit.check("topic", topic);
        const withdrawals = new Withdrawals(wanted);
        const isMeant = (fire: FireRecord) => reaches(limit, fire.topic) && withdrawals.bundleFor(fire) !== undefined;
        const slice = await withdrawSlice(transaction, changes, withdrawals.selections, isMeant, nowMs);
        return { report, withdrawals, isMeant, slice };
      },
    );
    const withdrawnCounts = bundles.map(() => 0);
    const count = (fire: FireRecord): void => {
      const position = withdrawals.bundleFor(fire) as number;
      withdrawnCounts[position] = (withdrawnCounts[position] as number) + 1;
    };
    slice.withdrawn.forEach(count);
    if (slice.rest.length > 0) for await (const fire of this.#withdrawRest(slice, isMeant)) count(fire);
    return { ...report, withdrawnCounts };
  }

  async cancel({ source, claimIds = [], withdraw = false, limit }: CancelRequest): Promise<CancelReport> {
    checkId("source", source);
    checkLength("claimIds", claimIds, MAX_CLAIMS_PER_ARM);
    for (const [index, claimId] of claimIds.entries()) checkId(`claimIds[${index}]`, claimId);
    const isWhole = claimIds.length === 0;
    // A source can outgrow memory over many requests, so a very large one goes in several writes.
    // The store's pick could hold other topics alone, so a caller with a limit picks from all.
    const selection = isWhole
      ? { source, limit: limit ? undefined : MAX_CLAIMS_PER_ARM }
      : { source, claimIds: [...new Set(claimIds)] };
    const selections = withdraw ? [{ source, claimIds: selection.claimIds }] : [];
    const isMeant = (fire: FireRecord) => reaches(limit, fire.topic);
    const report = { cancelledCount: 0, withdrawnCount: 0 };
    for (;;) {
      const { count, more, slice } = await this.#transactor.commit(async (transaction, changes, nowMs) => {
        const pending = within(limit, await transaction.lockDeadlines([selection])).slice(0, MAX_CLAIMS_PER_ARM);
        for (const before of pending) changes.deadlines.push({ before });
        const slice = await withdrawSlice(transaction, changes, selections, isMeant, nowMs);
        return { count: pending.length, more: isWhole && mayBePart(pending), slice };
      });
      report.cancelledCount += count;
      report.withdrawnCount += slice.withdrawn.length;
      // While deadlines are left, a tick may make fires behind the place that the withdrawal has reached.
      if (more) continue;
      for await (const _ of this.#withdrawRest(slice, isMeant)) report.withdrawnCount++;
      return report;
    }
  }

  /** Goes on where the first slice ended, with a write for each further one, and yields the fires that it skips. */
  async *#withdrawRest({ rest }: Withdrawn, isMeant: (fire: FireRecord) => boolean): AsyncGenerator<FireRecord> {
    while (rest.length > 0) {
      const slice = await this.#transactor.commit((transaction, changes, nowMs) =>
        withdrawSlice(transaction, changes, rest, isMeant, nowMs),
      );
      yield* slice.withdrawn;
      rest = slice.rest;
    }
  }

  async list(filter: DeadlineFilter, page: PageRequest): Promise<Page<DeadlineRecord>> {
    checkOptionalId("source", filter.source);
    return this.#transactor.store.listDeadlines(filter, page);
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

/** The fires that one write has skipped, and where to look for more. */
interface Withdrawn {
  readonly withdrawn: readonly FireRecord[];
  readonly rest: readonly FireSelection[];
}

/** Call it after `lockDeadlines`, so that a deadline which a tick is taking is either removed or found as a fire. */
async function withdrawSlice(
  transaction: Transaction,
  changes: Changes,
  selections: readonly FireSelection[],
  isMeant: (fire: FireRecord) => boolean,
  nowMs: number,
): Promise<Withdrawn> {
  if (selections.length === 0) return { withdrawn: [], rest: [] };
  const { records, rest } = await transaction.lockUntouchedFires(selections, FIRES_PER_TRANSACTION);
  const withdrawn = records.filter(isMeant);
  for (const before of withdrawn) changes.fires.push({ before, after: skip(before, "withdrawn", nowMs) });
  return { withdrawn, rest };
}

/** Whether the store may have stopped at the number or the size of a source's deadlines. */
function mayBePart(deadlines: readonly DeadlineRecord[]): boolean {
  let bytes = 0;
  for (const { source, claimId, runId, topic, payloadJson } of deadlines) {
    bytes += textBytes(source, claimId, runId, topic, payloadJson);
  }
  return deadlines.length === MAX_CLAIMS_PER_ARM || bytes > MAX_READ_BYTES;
}

function* slices<T>(records: readonly T[]): Generator<T[]> {
  for (let start = 0; start < records.length; start += IMPORTED_PER_WRITE) {
    yield records.slice(start, start + IMPORTED_PER_WRITE);
  }
}

/** Counts pinned deadlines as fired, and pins those that fired before a watch knew them. */
async function reconcilePins(
  transaction: Transaction,
  changes: Changes,
  keys: readonly DeadlineKey[],
  fired: Set<DeadlineKey>,
): Promise<void> {
  const pins = new MarkSet(await transaction.lockMarks(new MarkSet(keys.map(pin)).values()));
  for (const key of keys) {
    const mark = pin(key);
    if (pins.get(mark)) {
      fired.add(key);
    } else if (fired.has(key)) {
      pins.add(mark);
      changes.marks.push({ after: mark });
    }
  }
}

function checkedBundles({ bundles = [], documents = [], topic = "" }: ArmRequest): Bundle[] {
  const all = [...bundles, ...readDocuments(bundles, documents)];
  for (const [index, bundle] of all.entries()) {
    const fault = bundleFault(bundle);
    if (!fault) continue;
    throw invalid(`${index < bundles.length ? `bundles[${index}]` : `documents[${index - bundles.length}]`}.${fault}`);
  }
  if (all.reduce((bytes, bundle) => bytes + textBytesOf(bundle, topic), 0) > MAX_ARMED_TEXT_BYTES) {
    throw invalid(
      "claims: their ids, sources, run ids, topics and payloads add up to over the limit of 32 MiB; split the request",
    );
  }
  return all;
}

function textBytesOf({ source, runId = "", topic, claims }: Bundle, requestTopic: string): number {
  const sharedBytes = Buffer.byteLength(source + runId + (topic ?? requestTopic));
  let bytes = 0;
  for (const { id, payloadJson } of claims) {
    bytes += sharedBytes + id.length + (payloadJson === undefined ? 0 : Buffer.byteLength(payloadJson));
  }
  return bytes;
}

/** Why `arm` would refuse the bundle, if it would. */
export function bundleFault({ source, runId = "", topic = "", claims }: Bundle): string | undefined {
  if (source === "") return "source: is empty; name who made the claims";
  if (idFault(source)) return `source: ${idFault(source)}`;
  if (idFault(runId)) return `runId: ${idFault(runId)}`;
  if (idFault(topic)) return `topic: ${idFault(topic)}`;
  const index = claims.findIndex(claimFault);
  return index < 0 ? undefined : `claims[${index}].${claimFault(claims[index] as Claim)}`;
}

function claimFault({ id, payloadJson }: Claim): string | undefined {
  if (idFault(id)) return `id: ${idFault(id)}`;
  const fault = payloadJson && valueFault(payloadJson);
  return fault && `payload: ${fault}`;
}
