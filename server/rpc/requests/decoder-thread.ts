import { once } from "node:events";
import { createRequire } from "node:module";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { Worker } from "node:worker_threads";
import type { DescMessage, Message } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { AdminService } from "../../../gen/tocsin/v1/admin_service_pb.js";
import { ConsoleService } from "../../../gen/tocsin/v1/console_service_pb.js";
import { FireService } from "../../../gen/tocsin/v1/fire_service_pb.js";
import { JobService } from "../../../gen/tocsin/v1/job_service_pb.js";
import { SchedulerService } from "../../../gen/tocsin/v1/scheduler_service_pb.js";
import { addPart, type Part } from "./parts.js";

// Checking and decoding a large request takes up to seconds, in calls such as JSON.parse that cannot be cut short. So
// it is done in a thread, which hands the message back in parts, one to a turn of the event loop. The garbage stays in
// the thread's own heap, and goes back to the system when the thread ends.

const IDLE_MS = 5000;
/** After a larger request it ends at once: its garbage would add to the memory that running the request takes. */
const MAX_REUSED_BYTES = 4 * 1024 * 1024;
/** The costliest request within the limits fits. V8 also collects sooner under a low limit. */
const RESOURCE_LIMITS = { maxOldGenerationSizeMb: 512, maxYoungGenerationSizeMb: 16 };

/** The requests that the thread knows, by name. */
export const DECODABLE: ReadonlyMap<string, DescMessage> = new Map(
  [SchedulerService, FireService, JobService, ConsoleService, AdminService].flatMap(({ methods }) =>
    methods.map(({ input }) => [input.typeName, input] as const),
  ),
);

export interface Encoded {
  readonly typeName: string;
  readonly isJson: boolean;
  readonly bytes: Uint8Array;
}

/** With neither, the message is whole. */
export interface Reply {
  readonly part?: Part | undefined;
  readonly refusal?: { readonly code: Code; readonly message: string };
}

/** Decodes one request at a time. It has a thread only while it is in use, and needs no closing. */
export class DecoderThread {
  #worker: Worker | undefined;
  #idle: NodeJS.Timeout | undefined;
  #last: Promise<unknown> = Promise.resolve();

  /** Takes over the whole buffer under the request's bytes. Rejects with a `ConnectError`. */
  decode(request: Encoded): Promise<Message> {
    const decoded = this.#last.then(() => this.#decodeNow(request));
    this.#last = decoded.then(ignore, ignore);
    return decoded;
  }

  async #decodeNow(request: Encoded): Promise<Message> {
    clearTimeout(this.#idle);
    this.#worker ??= this.#startWorker();
    const worker = this.#worker;
    const isReused = request.bytes.length <= MAX_REUSED_BYTES;
    worker.ref();
    try {
      const message = {};
      worker.postMessage(request, [request.bytes.buffer as ArrayBuffer]);
      for (;;) {
        const { part, refusal } = await this.#replyOf(worker);
        if (refusal) throw new ConnectError(refusal.message, refusal.code);
        if (!part) return message as Message;
        addPart(message, part);
        // A port delivers messages for as long as they keep coming, without a turn for anything else.
        await nextTurn();
        worker.postMessage(null);
      }
    } finally {
      worker.unref();
      if (!isReused) this.#stop(worker);
      else this.#idle = setTimeout(() => this.#stop(worker), IDLE_MS).unref();
    }
  }

  async #replyOf(worker: Worker): Promise<Reply> {
    try {
      // A thread that died between two replies would never answer, and the request would keep its turn for ever.
      if (this.#worker !== worker) throw new Error("it has ended");
      return (await once(worker, "message"))[0];
    } catch (error) {
      const { code, name } = error as NodeJS.ErrnoException;
      if (code === "ERR_WORKER_OUT_OF_MEMORY") {
        throw new ConnectError("the request takes too much memory to decode; split it", Code.ResourceExhausted);
      }
      const message = `the thread that decodes large requests failed (${code ?? name}); nothing was changed`;
      throw new ConnectError(message, Code.Internal);
    }
  }

  #startWorker(): Worker {
    // The package's own name finds the build, from the source too.
    const root = join(createRequire(import.meta.url).resolve("tocsin/package.json"), "..");
    // Some of the process's own flags, such as --input-type, would keep a thread from starting.
    const options = { execArgv: [], resourceLimits: RESOURCE_LIMITS };
    const worker = new Worker(join(root, "dist/server/rpc/requests/decoder-main.js"), options);
    return worker.on("error", () => this.#stop(worker));
  }

  #stop(worker: Worker): void {
    if (this.#worker === worker) this.#worker = undefined;
    void worker.terminate();
  }
}

function ignore(): void {}
