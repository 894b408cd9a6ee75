import { execFileSync } from "node:child_process";
import { once, setMaxListeners } from "node:events";
import { Code } from "@connectrpc/connect";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createHandler } from "../../host/index.js";
import { hourly } from "../support/jobs.js";
import { FULL_TOKEN, READ_TOKEN } from "../support/secrets.js";
import { expiring, T } from "../support/server.js";
import { startApp } from "./handler-support.js";

const JOB = { id: "report" };
const fake = (...toFake) => {
  vi.useFakeTimers({ toFake });
  onTestFinished(() => vi.useRealTimers());
};

describe.each([
  ["an embedded scheduler", undefined],
  ["a sidecar", {}],
  ["a sidecar through grpc-js", { transport: "grpc-js" }],
])("over %s", (_, remote) => {
  test("each role may do what it may on a sidecar, and GetSession names it", async () => {
    const { as, errors } = await startApp({ remote });
    await as("write", { useBinaryFormat: true })("PutJob", { job: hourly({ payload: "private" }) });
    expect((await as("read")("GetJob", JOB)).job.payload).toBe("private");
    expect((await as("public")("GetJob", JOB)).job).toMatchObject(JOB);
    expect(JSON.stringify(await as("public")("ListJobs"))).not.toContain("private");
    await expect(as("read")("RunJob", JOB)).rejects.toMatchObject({ code: Code.PermissionDenied });
    await expect(as("public")("GetOverview")).rejects.toMatchObject({ code: Code.Unauthenticated });
    await expect(as()("GetJob", JOB)).rejects.toMatchObject({ code: Code.Unauthenticated });
    await expect(as()("Watch")).rejects.toMatchObject({ code: Code.Unauthenticated });
    for (const role of ["write", "read", "public"]) {
      const session = await as(role)("GetSession");
      expect([session.role, session.tokenRequired]).toEqual([`ROLE_${role.toUpperCase()}`, undefined]);
    }
    await expect(as("write")("GetJob", { id: "other" })).rejects.toThrow(/^\[not_found\].*"other"/);
    await expect(as("write")("Watch", { topics: ["x".repeat(5000)] })).rejects.toThrow("[invalid_argument] topics");
    expect(errors).toEqual([]);
  });

  test("the public's Watch gives no sign of a hidden fire, and request keys follow the target", async () => {
    const { as, direct } = await startApp({ remote });
    const declare = (publicRequestKeys) =>
      direct("Subscribe", {
        topics: ["target:pay"],
        targets: [{ name: "pay", kind: "TARGET_KIND_PACT", pact: { journalId: "j", publicRequestKeys } }],
      });
    await direct("PutJob", { job: hourly({ topic: "target:pay" }) });
    const delivered = await declare(true);
    await direct("RunJob", JOB);
    const [{ id: fireId }] = (await delivered()).fires;
    const [anyone, reader] = [await as("public")("Watch"), await as("read")("Watch")];
    await direct("Arm", { bundles: [{ source: "private", claims: [expiring("c", T)] }] });
    await direct("Tick");
    while (!(await reader()).fires.some((fire) => fire.deadline));

    const requestKey = "k".repeat(43);
    const outcome = { status: "succeeded", mode: "live", transactions: [] };
    await direct("Ack", { acks: [{ fireId, result: { ...outcome, requestKey, more: "private" } }] });
    expect((await anyone()).fires.map(({ result }) => result)).toEqual([{ ...outcome, requestKey }]);
    await declare(false);
    expect((await as("public")("GetFire", { fireId })).fire.result).toEqual(outcome);
  });
});

test("a browser reaches nothing but the screens' RPCs", async () => {
  const authorize = vi.fn(() => "write");
  const { as, post, direct } = await startApp({ authorize });
  for (const name of ["Subscribe", "Ack", "AckStream", "ArmStream", "Extend", "Drain", "Tick", "Backup"]) {
    expect([name, (await post(name)).status]).toEqual([name, 404]);
  }
  expect(authorize).not.toHaveBeenCalled();
  await direct("PutJob", { job: hourly() });
  await expect(as()("ApplyJobs", { prune: true })).rejects.toThrow("only with validateOnly");
  expect(await as()("ApplyJobs", { jobs: [hourly()], validateOnly: true })).toEqual({ unchangedCount: 1 });
});

test("the sidecar's limits on requests hold", async () => {
  const { post } = await startApp({ remote: {} });
  const sized = (bytes) => `{"id":"report"${" ".repeat(bytes)}}`;
  expect(await (await post("GetJob", sized(17_000), { cookie: "public" })).text()).toContain("limit of 16 KiB");
  expect((await post("GetJob", sized(17_000))).status).toBe(404);
  expect(await (await post("GetJob", sized(17 << 20))).text()).toContain("limit of 16 MiB");
  expect(await (await post("GetJob", '{"name":"x"}')).json()).toMatchObject({ code: "invalid_argument" });
});

describe("authorize", () => {
  test("is required", async () => {
    const { scheduler } = await startApp();
    expect(() => createHandler(scheduler, {})).toThrow("authorize is undefined");
    expect(() => createHandler(Promise.resolve(scheduler), { authorize() {} })).toThrow("await createScheduler()");
    expect(() => createHandler(scheduler, { authorize() {}, basePath: "api" })).toThrow('basePath is "api"');
  });

  test("refuses by a throw or an unknown answer, of which only the app hears", async () => {
    const answers = [true, "full", "WRITE", { role: "write" }, { confirm: "" }, ["write"]];
    const { as, direct, errors } = await startApp({ authorize: () => answers.pop() ?? Promise.reject("secret") });
    for (let call = 0; call < 7; call++) {
      await expect(as()("PutJob", { job: hourly() })).rejects.toThrow(/^\[internal\] internal error; the app's log/);
    }
    expect([errors.length, errors.at(-1)]).toEqual([7, "secret"]);
    expect(await direct("ListJobs")).toEqual({});
  });

  test("sees the decoded request, and can demand a confirmation of it", async () => {
    const { as, post, direct } = await startApp({
      async authorize(_, call) {
        const { id } = await call.request();
        if (!call.writes) return "read";
        return call.confirmation === "pässword\n" ? "write" : { confirm: `Run “${id}”?` };
      },
    });
    await direct("PutJob", { job: hourly() });
    const watched = await as()("Watch");
    const demand = await as()("RunJob", JOB).catch((error) => error);
    expect(demand.code).toBe(Code.PermissionDenied);
    expect(decodeURIComponent(demand.metadata.get("tocsin-confirm"))).toBe("Run “report”?");
    expect((await post("RunJob", JSON.stringify(JOB), { "tocsin-confirmation": "%E0" })).status).toBe(403);
    expect(await direct("ListFires")).toEqual({});

    const { fire } = await as()("RunJob", JOB, {
      headers: { "tocsin-confirmation": encodeURIComponent("pässword\n") },
    });
    expect((await watched()).fires[0].id).toBe(fire.id);
    expect(await (await post("RunJob", "{")).json()).toMatchObject({ code: "invalid_argument" });
  });

  test("sees the whole of a large Arm, which is then armed", async () => {
    const seen = [];
    const { as, direct } = await startApp({
      async authorize(_, call) {
        seen.push(...(await call.request()).bundles.map(({ source }) => source));
        return "write";
      },
    });
    const claims = Array.from({ length: 10 }, (_, at) => ({
      ...expiring(`c${at}`, T + 1),
      payload: "x".repeat(40_000),
    }));
    expect(await as()("Arm", { bundles: [{ source: "s", claims }] })).toMatchObject({ armedCount: 10 });
    expect(seen).toEqual(["s"]);
    expect(await direct("GetStatus")).toMatchObject({ pendingDeadlines: 10 });
  });

  test("refuses a stranger before the body is read", async () => {
    const { scheduler } = await startApp();
    const pull = vi.fn();
    const request = new Request("http://localhost/tocsin.v1.JobService/PutJob", {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: new ReadableStream({ pull }, { highWaterMark: 0 }),
      duplex: "half",
    });
    expect((await createHandler(scheduler, { authorize() {} })(request)).status).toBe(401);
    expect(pull).not.toHaveBeenCalled();
  });
});

describe("in front of a sidecar", () => {
  test("the entry loads no native binding, which a bundler would lose", () => {
    const entry = new URL("../../dist/host/index.js", import.meta.url);
    const script = `await import("${entry}"); console.log(process.report.getReport().sharedObjects.join());`;
    expect(execFileSync(process.execPath, ["--input-type=module", "-e", script], { encoding: "utf8" })).not.toContain(
      ".node",
    );
  });

  test("of the browser's headers only the trace context goes on", async () => {
    const { as, sidecar } = await startApp({ remote: {} });
    const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    const headers = { authorization: "Bearer browser", "tocsin-confirmation": "browser", traceparent };
    await as("write")("ListJobs", {}, { headers });
    await as("write")("Watch", {}, { headers });
    for (const { header } of sidecar.seen) {
      expect([header.get("authorization"), header.get("cookie")]).toEqual([`Bearer ${FULL_TOKEN}`, null]);
      expect([...header.values()].join()).not.toContain("browser");
    }
    expect(sidecar.seen.map(({ header }) => header.get("traceparent"))).toEqual([traceparent, null]);
  });

  test.each([
    [{ token: "wrong" }, "GetSession", "[unavailable] Tocsin does not accept this app's token"],
    [{ token: "wrong" }, "Watch", "[unavailable] Tocsin does not accept this app's token"],
    [{ token: undefined, admitsPublic: true }, "GetSession", "[unavailable] Tocsin does not accept this app's token"],
    [{ token: READ_TOKEN }, "PauseJob", "[permission_denied] Tocsin does not let this app make the call"],
  ])("a refusal of the app's token %j in %s is not the user's", async (remote, name, message) => {
    const { as, errors } = await startApp({ remote });
    await expect(as("write")(name)).rejects.toThrow(message);
    expect(errors).toHaveLength(1);
  });

  test("a token's limit to topics holds, and is explained", async () => {
    const { as } = await startApp({ remote: { token: "tenant" } });
    await expect(as("write")("PutJob", { job: hourly({ topic: "other" }) })).rejects.toThrow("not among this token's");
  });

  test.each(["connect", "grpc-js"])("an outage names the address only to the app (%s)", async (transport) => {
    const { as, sidecar, errors } = await startApp({ remote: { transport } });
    await sidecar.listener.close();
    for (const name of ["ListJobs", "Watch"]) {
      const message = "[unavailable] Tocsin is unavailable; the app's log has the cause";
      await expect(as("write")(name)).rejects.toMatchObject({ message });
    }
    expect(String(errors[0])).toContain(sidecar.listener.url);
  });
});

describe("Watch", () => {
  test("tells proxies not to buffer, and ends at the sidecar when the browser leaves", async () => {
    const { as, sidecar, errors } = await startApp({ remote: {} });
    const leave = new AbortController();
    const onHeader = vi.fn();
    await as("read")("Watch", {}, { signal: leave.signal, onHeader });
    expect(Object.fromEntries(onHeader.mock.calls[0][0])).toMatchObject({
      "cache-control": "no-store, no-transform",
      "x-accel-buffering": "no",
    });
    leave.abort();
    await once(sidecar.seen[0].signal, "abort");
    expect(errors).toEqual([]);
  });

  test("frees the public's place when the browser leaves", async () => {
    const { as } = await startApp();
    const leave = new AbortController();
    setMaxListeners(0, leave.signal);
    for (let open = 0; open < 50; open++) await as("public")("Watch", {}, { signal: leave.signal });
    await expect(as("public")("Watch")).rejects.toMatchObject({ code: Code.ResourceExhausted });
    leave.abort();
    await vi.waitFor(() => as("public")("Watch"), { timeout: 20_000 });
  });

  test.each([
    [() => undefined, Code.Unauthenticated],
    [() => "public", Code.Unavailable],
    [() => Promise.reject(new Error("no database")), Code.Internal],
    [() => new Promise(() => {}), Code.Unavailable],
  ])("ends when authorize comes to answer %s", async (later, code) => {
    let answer = () => "read";
    const { as } = await startApp({ authorize: () => answer() });
    fake("setInterval", "clearInterval");
    const next = await as()("Watch");
    answer = later;
    await vi.advanceTimersByTimeAsync(30_000);
    await expect(next()).rejects.toMatchObject({ code });
  });

  test("lasts five minutes, so that the cookie is sent afresh", async () => {
    const { as, direct } = await startApp();
    await direct("PutJob", { job: hourly() });
    fake("setInterval", "clearInterval");
    const next = await as("read")("Watch");
    await vi.advanceTimersByTimeAsync(299_000);
    await direct("RunJob", JOB);
    expect((await next()).fires).toHaveLength(1);
    await vi.advanceTimersByTimeAsync(1000);
    await expect(next()).rejects.toThrow("[unavailable] open the stream again");
  });

  test("has a heartbeat for the public", async () => {
    const { scheduler } = await startApp();
    fake("setTimeout", "clearTimeout");
    const { body } = await createHandler(scheduler, { authorize: () => "public" })(
      new Request("http://localhost/tocsin.v1.FireService/Watch", {
        method: "POST",
        headers: { "content-type": "application/connect+proto" },
        body: new Uint8Array(5),
      }),
    );
    const reader = body.getReader();
    await reader.read();
    const next = reader.read();
    await vi.advanceTimersByTimeAsync(15_000);
    expect([...(await next).value]).toEqual([0, 0, 0, 0, 0]);
    await reader.cancel();
  });
});
