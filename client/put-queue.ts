import { type Client, Code, ConnectError } from "@connectrpc/connect";
import { Waiters } from "../core/waiters.js";
import type { Job } from "../gen/tocsin/v1/job_pb.js";
import type { JobService, PutJobResponse } from "../gen/tocsin/v1/job_service_pb.js";
import { isRefusal } from "./arguments.js";
import { carried, traced } from "./transport/tracing.js";

// Sends one client's PutJob calls. Those that wait at the end of a turn of the event loop go as one PutJobs, up to the
// first that names a job of an unanswered request, so the calls for one job keep their order.

const MAX_MERGED_RPCS = 2;
const MAX_LONE_RPCS = 64;
const MAX_MERGED_PUTS = 256;
const MAX_MERGED_BYTES = 256 * 1024;
/** More calls than this are split over two requests, so that the server works on one while this side works on the other. */
const MAX_UNSPLIT_PUTS = 32;

export interface Put {
  readonly request: { readonly job: Job; readonly expectedRevision: number | undefined };
  /** About how much of a request it fills. */
  readonly bytes: number;
  readonly traceparent: string | undefined;
}

interface Call {
  readonly put: Put;
  readonly ids: readonly string[];
  resolve(response: PutJobResponse): void;
  reject(error: unknown): void;
}

export class PutQueue {
  readonly #jobs: Client<typeof JobService>;
  readonly #waiting = new Set<Call>();
  readonly #busyIds = new Set<string>();
  readonly #idle = new Waiters(() => this.#waiting.size === 0 && this.#rpcs === 0);
  #merges: boolean;
  #rpcs = 0;
  #scheduled = false;

  constructor(jobs: Client<typeof JobService>, merges: boolean) {
    this.#jobs = jobs;
    this.#merges = merges;
  }

  put(put: Put): Promise<PutJobResponse> {
    const { id, renamedFrom } = put.request.job;
    return new Promise((resolve, reject) => {
      this.#waiting.add({ put, ids: renamedFrom ? [id, renamedFrom] : [id], resolve, reject });
      this.#schedule();
    });
  }

  idle(): Promise<void> {
    return this.#idle.wait();
  }

  #schedule(): void {
    if (this.#scheduled || this.#waiting.size === 0) return;
    this.#scheduled = true;
    setImmediate(() => {
      this.#scheduled = false;
      const share = Math.max(MAX_UNSPLIT_PUTS, Math.ceil(this.#waiting.size / MAX_MERGED_RPCS));
      while (this.#rpcs < (this.#merges ? MAX_MERGED_RPCS : MAX_LONE_RPCS)) {
        const calls = this.#gather(this.#merges ? Math.min(share, MAX_MERGED_PUTS) : 1);
        if (calls.length === 0) return;
        void this.#run(calls);
      }
    });
  }

  #gather(limit: number): Call[] {
    const calls: Call[] = [];
    let bytes = 0;
    for (const call of this.#waiting) {
      if (call.ids.some((id) => this.#busyIds.has(id))) break;
      this.#waiting.delete(call);
      bytes += call.put.bytes;
      if (calls.push(call) === limit || bytes > MAX_MERGED_BYTES) break;
    }
    return calls;
  }

  async #run(calls: Call[]): Promise<void> {
    const ids = calls.flatMap((call) => call.ids);
    this.#rpcs++;
    for (const id of ids) this.#busyIds.add(id);
    await (calls.length > 1 ? this.#sendMerged(calls) : this.#sendEach(calls));
    this.#rpcs--;
    for (const id of ids) this.#busyIds.delete(id);
    this.#schedule();
    this.#idle.check();
  }

  async #sendMerged(calls: Call[]): Promise<void> {
    try {
      const puts = calls.map(({ put }) => ({ request: put.request, traceparent: carried(put.traceparent) }));
      const { results } = await this.#jobs.putJobs({ puts });
      for (const [index, { resolve, reject }] of calls.entries()) {
        const outcome = results[index]?.outcome;
        if (outcome?.case === "response") resolve(outcome.value);
        else reject(new ConnectError(outcome?.value?.message ?? "the server gave no answer", outcome?.value?.code));
      }
    } catch (error) {
      // An older server, or a proxy that goes by the method's name, may take PutJob alone.
      const { code } = ConnectError.from(error);
      if (code === Code.Unimplemented || code === Code.PermissionDenied) this.#merges = false;
      // A request that is refused whole has changed nothing. Sent alone, each call gets its own answer.
      if (code === Code.Unimplemented || isRefusal(error)) await this.#sendEach(calls);
      else for (const call of calls) call.reject(error);
    }
  }

  async #sendEach(calls: Call[]): Promise<void> {
    for (const { put, resolve, reject } of calls) {
      await this.#jobs.putJob(put.request, traced(put.traceparent)).then(resolve, reject);
    }
  }
}
