import { fromJson } from "@bufbuild/protobuf";
import { codeToString } from "@connectrpc/connect/protocol-connect";
import { expect } from "vitest";
import { FireService, JobService, SchedulerService } from "../../client/index.js";
import { startSidecar } from "../support/sidecar.js";
import { capped, connect, peakRssMib, RSS_CAP_MIB } from "./rig.js";

const METHODS = [SchedulerService, FireService, JobService].flatMap((service) => service.methods);

/** A sidecar with a capped heap, on a manual clock. */
export async function startCapped(now) {
  const sidecar = await startSidecar({ flags: ["--manual-clock", now], env: capped() });
  const client = connect(sidecar.address);
  const status = () => client.scheduler.getStatus({});

  async function open(method, request) {
    const leave = new AbortController();
    try {
      const stream = client.fires[method.localName](fromJson(method.input, request), { signal: leave.signal });
      return (await stream[Symbol.asyncIterator]().next()).value;
    } catch (error) {
      return { code: codeToString(error.code), message: error.rawMessage };
    } finally {
      leave.abort();
    }
  }

  return {
    client,
    status: async () => ({ ...(await status()), subscribers: undefined }),
    /** Sends bytes as binary protobuf and all else as JSON, unchecked. Resolves to the answer or the error. */
    async send(rpc, request, headers = {}) {
      const method = METHODS.find(({ name }) => name === rpc);
      if (method.methodKind !== "unary") return open(method, request);
      const isBinary = Buffer.isBuffer(request);
      const response = await fetch(`${sidecar.url}/${method.parent.typeName}/${rpc}`, {
        method: "POST",
        headers: {
          "content-type": isBinary ? "application/proto" : "application/json",
          connection: "close",
          ...headers,
        },
        body: isBinary || typeof request === "string" ? request : JSON.stringify(request),
      });
      return response.json();
    },
    async expectRefusal(answer, words, what) {
      const code = expect.stringMatching(/^(invalid_argument|resource_exhausted)$/);
      expect(await answer, what).toMatchObject({ code, message: expect.stringMatching(words) });
    },
    async expectWithinCap(what) {
      expect(await status(), what).toMatchObject({ unreadableRecords: 0 });
      if (process.env.SHOW_RSS) console.log(`${Math.round(peakRssMib(sidecar.pid))} MiB: ${what}`);
      expect(peakRssMib(sidecar.pid), what).toBeLessThan(RSS_CAP_MIB);
    },
  };
}
