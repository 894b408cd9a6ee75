import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Code, createClient, createGrpcClient, SchedulerService } from "../../client/index.js";
import { evaluateByCommand } from "../../integrations/flow/command.js";
import { write } from "../support/flow-project.js";
import {
  FULL_TOKEN,
  MUTUAL_TLS_FLAGS,
  mountSecret,
  pem,
  pemPath,
  startSecuredSidecar,
  TLS_FLAGS,
} from "../support/secrets.js";
import { scratch } from "../support/sidecar.js";

const PATIENTLY = { timeout: 20_000, interval: 100 };
const tlsCaFile = pemPath("ca.crt");

function stubEnv(variables) {
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
}

describe.each(["connect", "grpc-js"])("over %s", (transport) => {
  function open(options) {
    const client = createClient({ transport, ...options });
    onTestFinished(() => client.close());
    return client;
  }
  const outcome = (client, callOptions = {}) =>
    client.scheduler.getStatus({}, callOptions).then(
      () => "ok",
      ({ code }) => Code[code],
    );

  test("an option wins over the variables, and a file over TOCSIN_TOKEN", async () => {
    const { address } = await startSecuredSidecar();
    expect(await outcome(open({ address }))).toBe("Unauthenticated");
    stubEnv({ TOCSIN_TOKEN: `${FULL_TOKEN}\n` });
    expect(await outcome(open({ address }))).toBe("ok");
    stubEnv({ TOCSIN_TOKEN_FILE: mountSecret({ token: "wrong" }).path("token") });
    expect(await outcome(open({ address }))).toBe("Unauthenticated");
    expect(await outcome(open({ address, token: FULL_TOKEN }))).toBe("ok");
    expect(await outcome(open({ address }), { headers: { Authorization: `Bearer ${FULL_TOKEN}` } })).toBe("ok");
  });

  test("a subscription reports a revoked token, and is back once its file has the new one", async () => {
    const { url, rotate } = await startSecuredSidecar({ flags: TLS_FLAGS });
    const secret = mountSecret({ token: `\uFEFF\r\n${FULL_TOKEN} \r\n` });
    const [errors, fired] = [[], []];
    const client = open({ address: url, tokenFile: secret.path("token"), tlsCaFile });
    const onError = (error) => errors.push(error);
    await client.subscribe((fire) => void fired.push(fire), { onError }).ready;

    await rotate({ full: "new", read: "reader" });
    await vi.waitFor(() => expect(errors.length).toBeGreaterThan(1), PATIENTLY);
    expect(errors.slice(0, 2).map(({ message }) => message)).toEqual([
      expect.stringMatching(/^\[unauthenticated].*revoked/),
      expect.stringMatching(/^\[unauthenticated].*not accepted/),
    ]);
    secret.swap({ token: "new" });
    const claims = [{ id: "c", expiresAt: new Date(1000) }];
    await open({ address: url, token: "new", tlsCaFile }).arm({ source: "s", claims });
    await vi.waitFor(() => expect(fired).toHaveLength(1), PATIENTLY);
  });

  test.runIf(process.platform === "linux")("a certificate for another address is not trusted", async () => {
    const { url } = await startSecuredSidecar({ listen: "127.0.0.2:0", flags: TLS_FLAGS });
    const client = open({ address: url, token: FULL_TOKEN, tlsCaFile });
    await expect(client.scheduler.getStatus({})).rejects.toThrow("127.0.0.2 is not in the cert's list");
  });

  test("mutual TLS needs trust both ways, and takes up a renewed certificate", async () => {
    const { port } = await startSecuredSidecar({ flags: MUTUAL_TLS_FLAGS });
    const secret = mountSecret({ cert: pem("other-client.crt"), key: pem("other-client.key") });
    const base = { address: `127.0.0.1:${port}`, token: FULL_TOKEN, tlsCaFile };
    const identity = { tlsClientCertFile: secret.path("cert"), tlsClientKeyFile: secret.path("key") };
    const client = open({ ...base, ...identity });
    expect(await outcome(client)).toBe("Unavailable");
    expect(await outcome(open(base))).toBe("Unavailable");
    secret.swap({ cert: pem("client.crt"), key: pem("client.key") });
    await vi.waitFor(async () => expect(await outcome(client)).toBe("ok"), PATIENTLY);
    const wary = open({ ...base, ...identity, tlsCaFile: pemPath("other-ca.crt") });
    await expect(wary.scheduler.getStatus({})).rejects.toThrow(/\(.*certificate.*\)/s);
  });
});

test("a stock grpc-js client takes the variables", async () => {
  const { url } = await startSecuredSidecar({ flags: TLS_FLAGS });
  stubEnv({ TOCSIN_TOKEN: FULL_TOKEN, TOCSIN_TLS_CA: tlsCaFile });
  const client = createGrpcClient(SchedulerService, url);
  onTestFinished(() => client.close());
  expect((await promisify(client.getStatus).call(client, {})).version).not.toBe("");
});

test.each([
  [{ token: "an s3cret" }, "token: is not a token"],
  [{ token: "" }, "token: is not a token"],
  [{ tokenFile: "s3cret" }, "tokenFile: cannot be read"],
  [{ token: "s3cret", tokenFile: "f" }, "leave one out"],
  [{ tlsCaFile: pemPath("client.key") }, "tlsCaFile: holds no certificate"],
  [{ tlsClientCertFile: pemPath("client.crt") }, "needs both"],
  [{ tlsCaFile, address: "http://localhost:1" }, "TLS files are given"],
  [{ tlsCaFile, address: "unix:a" }, "TLS files are given"],
])("bad options are explained (%#)", (options, message) => {
  expect(() => createClient(options)).toThrow(message);
  expect(() => createClient(options)).not.toThrow("s3cret");
});

test("Flow's process does not inherit the token", async () => {
  stubEnv({ TOCSIN_TOKEN: "s3cret", TOCSIN_TOKEN_FILE: "s3cret-file", FLOW_SETTING: "kept" });
  const cwd = scratch();
  write(join(cwd, "flow"), "#!/bin/sh\nenv > env.txt\n", { mode: 0o755 });
  await evaluateByCommand(join(cwd, "flow"))("r1", cwd, new AbortController().signal);
  const lines = readFileSync(join(cwd, "env.txt"), "utf8").split("\n");
  expect(lines.filter((line) => /^(?:TOCSIN_TOKEN|FLOW_SETTING)/.test(line))).toEqual(["FLOW_SETTING=kept"]);
});
