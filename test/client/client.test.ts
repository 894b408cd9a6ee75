import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { Code, createGrpcClient, FireService, SchedulerService } from "../../client/index.js";
import { scratch, startSidecar } from "../support/sidecar.js";
import { claimOf, FUTURE, freePort, makeFires, quickClient, startProxy, TRANSPORTS } from "./rig.js";

/** Runs a program against the built package, with `client` in scope. */
function runProgram(options, body) {
  const code = `import { createClient } from "tocsin/client"; const client = createClient(${JSON.stringify(options)});`;
  const child = spawn(process.execPath, ["--input-type=module", "-e", code + body]);
  onTestFinished(() => void child.kill());
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].on("data", (chunk) => {
      output[name] += chunk;
    });
  }
  return { child, finished: once(child, "close").then(([status]) => ({ status, ...output })) };
}

describe.each(TRANSPORTS)("over %s", (transport) => {
  test("errors keep the server's code and message, in calls and in streams", async () => {
    const { address } = await startSidecar();
    const { fires } = quickClient({ address, transport });
    await expect(fires.getFire({ fireId: "nope" })).rejects.toMatchObject({
      code: Code.NotFound,
      rawMessage: expect.stringContaining('"nope"'),
    });
    await expect(fires.subscribe({ maxInFlight: 0 })[Symbol.asyncIterator]().next()).rejects.toMatchObject({
      code: Code.InvalidArgument,
      rawMessage: expect.stringContaining("maxInFlight"),
    });
  });

  test("a stream ends as canceled by its signal, and as unavailable with its connection", async () => {
    const proxy = await startProxy((await startSidecar()).port);
    const { fires } = quickClient({ address: proxy.address, transport });
    const stop = new AbortController();
    const [aborted, cut] = [stop.signal, undefined].map((signal) =>
      fires.watch({}, { signal })[Symbol.asyncIterator](),
    );
    await Promise.all([aborted.next(), cut.next()]);
    stop.abort();
    await expect(aborted.next()).rejects.toMatchObject({ code: Code.Canceled });
    proxy.cut();
    await expect(cut.next()).rejects.toMatchObject({ code: Code.Unavailable });
  });

  test("with no server a call is unavailable, and the first call after it starts succeeds", async () => {
    const port = await freePort();
    const client = quickClient({ address: `127.0.0.1:${port}`, transport });
    await expect(client.cancel("s")).rejects.toMatchObject({
      code: Code.Unavailable,
      rawMessage: expect.stringContaining(`cannot reach Tocsin at 127.0.0.1:${port}`),
    });
    await startSidecar({ port });
    expect(await client.cancel("s")).toEqual({ cancelledCount: 0, withdrawnCount: 0 });
  });

  test("reaches a unix socket, and names one that is missing", async () => {
    const path = join(scratch(), "t.sock");
    const { scheduler } = quickClient({ address: `unix:${path}`, transport });
    await expect(scheduler.getStatus({})).rejects.toMatchObject({
      code: Code.Unavailable,
      rawMessage: expect.stringContaining(`unix:${path}`),
    });
    await startSidecar({ listen: `unix:${path}` });
    expect((await scheduler.getStatus({})).pendingDeadlines).toBe(0);
  });

  test("a call to a silent server times out", async () => {
    const proxy = await startProxy((await startSidecar()).port);
    const { scheduler } = quickClient({ address: proxy.address, transport }, { callTimeoutMs: 100 });
    await scheduler.getStatus({}, { timeoutMs: 30_000 });
    proxy.silence();
    await expect(scheduler.getStatus({})).rejects.toMatchObject({ code: Code.DeadlineExceeded });
  });

  test("close waits for earlier calls and refuses later ones", async () => {
    const client = quickClient({ address: (await startSidecar()).address, transport });
    const armed = client.arm({ source: "s", claims: [{ id: "a", expiresAt: FUTURE }] });
    await client.close();
    expect((await armed).armedCount).toBe(1);
    await expect(client.cancel("s")).rejects.toThrow("the client is closed");
    expect(() => client.subscribe(() => {})).toThrow("the client is closed");
  });

  test("an idle client lets its process end", async () => {
    const { address } = await startSidecar();
    const { finished } = runProgram({ address, transport }, "console.log(await client.cancel('s'))");
    expect(await finished).toEqual({ status: 0, stdout: "{ cancelledCount: 0, withdrawnCount: 0 }\n", stderr: "" });
  });

  test("a subscription keeps its process alive until it is closed, and warns once of an outage", async () => {
    const port = await freePort();
    const { child, finished } = runProgram(
      { address: `127.0.0.1:${port}`, transport },
      "const subscription = client.subscribe((fire) => { console.log(fire.attempt); subscription.close(); });",
    );
    await once(child.stderr, "data");
    await makeFires(quickClient({ address: (await startSidecar({ port })).address }), ["a"]);
    const { status, stdout, stderr } = await finished;
    expect({ status, stdout }).toEqual({ status: 0, stdout: "1\n" });
    expect(stderr.match(/cannot reach Tocsin/g)).toHaveLength(1);
  });
});

test("a stock grpc-js client arms and receives a fire", async () => {
  const { address } = await startSidecar();
  const scheduler = createGrpcClient(SchedulerService, address);
  const fires = createGrpcClient(FireService, address);
  const stream = fires.subscribe({}).on("error", () => {});
  onTestFinished(() => {
    stream.cancel();
    fires.close();
    scheduler.close();
  });
  const arm = promisify(scheduler.arm.bind(scheduler));
  expect((await arm({ bundles: [{ source: "s", claims: [{ id: "a", ttlSeconds: 0 }] }] })).armedCount).toBe(1);
  const message = await stream.find((received) => received.fires.length > 0);
  expect(message.fires.map(claimOf)).toEqual(["a"]);
});
