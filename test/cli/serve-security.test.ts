import { createPrivateKey } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { silentLogger } from "../../core/logger.js";
import { loadSecurity } from "../../host/security.js";
import { parseListenAddress } from "../../server/rpc/listener/address.js";
import { pem, pemPath } from "../support/secrets.js";
import { scratch, startSidecar } from "../support/sidecar.js";
import { tempFile, tocsin } from "./command.js";

const TLS = { tlsCert: pemPath("server.crt"), tlsKey: pemPath("server.key") };

/** Binds nothing, whatever the address. Gives the warnings. */
function load(listen, flags = {}) {
  const warnings = [];
  loadSecurity(flags, parseListenAddress(listen), { ...silentLogger, warn: (_, message) => warnings.push(message) });
  return warnings.join();
}

test.each(["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "tocsin.example:1"])("%s needs credentials, or consent", (listen) => {
  expect(() => load(listen)).toThrow("--allow-unauthenticated");
  expect(() => load(listen, TLS)).toThrow("--allow-unauthenticated");
  expect(load(listen, { allowUnauthenticated: true })).toContain("anyone");
  expect(load(listen, { tokenFile: tempFile("t", "a") })).toContain("unencrypted");
  expect(load(listen, { tokenFile: tempFile("t", "a"), ...TLS })).toBe("");
  expect(load(listen, { ...TLS, tlsClientCa: pemPath("ca.crt") })).toBe("");
});

test.each(["127.0.0.1:1", "127.0.0.2:1", "[::1]:1", "localhost:1", "unix:a"])("%s needs nothing", (listen) => {
  expect(load(listen)).toBe("");
});

const lockedKey = () =>
  createPrivateKey(pem("server.key")).export({ type: "pkcs8", format: "pem", cipher: "aes-128-cbc", passphrase: "p" });

test.each([
  [() => ({ tokenFile: "s3cret" }), "--token-file: cannot be read (no such file"],
  [() => ({ tokenFile: "" }), "--token-file: cannot be read"],
  [() => ({ tokenFile: scratch() }), "--token-file: is not a regular file"],
  [() => ({ tokenFile: tempFile("t", "\uFEFF \r\n") }), "--token-file: holds no token"],
  [() => ({ tokenFile: tempFile("t", "a\n\nBearer s3cret") }), "--token-file: line 3 is not a token"],
  [() => ({ tokenFile: tempFile("t", Buffer.from("\uFEFFs3cret", "utf16le")) }), "UTF-8"],
  [() => ({ tokenFile: tempFile("t", "a".repeat(2 ** 20 + 1)) }), "limit of 1 MiB"],
  [() => ({ readTokenFile: tempFile("t", "a"), allowUnauthenticated: true }), "add --token-file"],
  [() => ({ tokenFile: tempFile("t", "s3cret"), readTokenFile: tempFile("t", "s3cret") }), "none could write"],
  [() => ({ tlsCert: TLS.tlsCert }), "--tls-key: is missing"],
  [() => ({ tlsClientCa: pemPath("ca.crt") }), "--tls-cert: is missing"],
  [() => ({ ...TLS, tlsCert: TLS.tlsKey }), "--tls-cert: holds no certificate"],
  [() => ({ ...TLS, tlsKey: TLS.tlsCert }), "--tls-key: holds no private key"],
  [() => ({ ...TLS, tlsKey: pemPath("client.key") }), "--tls-key: is not the key of"],
  [() => ({ ...TLS, tlsKey: tempFile("k", lockedKey()) }), "--tls-key: has a passphrase"],
  [() => ({ ...TLS, tlsClientCa: tempFile("c", "") }), "--tls-client-ca: holds no certificate"],
  [() => ({ ...TLS, tlsClientCa: tempFile("c", pem("ca.crt").slice(0, 200)) }), "--tls-client-ca: holds a damaged"],
])("bad files and flags are explained (%#)", (flags, message) => {
  expect(() => load("127.0.0.1:1", flags())).toThrow(message);
  expect(() => load("127.0.0.1:1", flags())).not.toThrow("s3cret");
});

test("TLS on a unix socket is refused", () => {
  expect(() => load("unix:a", TLS)).toThrow("unix socket");
});

test("a refusal comes before the store is opened", async () => {
  const store = join(scratch(), "store");
  const flags = ["--listen", "127.0.0.1:0", "--store", store, "--read-token-file", tempFile("t", "a")];
  const { code, stderr } = await tocsin(["serve", ...flags]);
  expect([code, existsSync(store)]).toEqual([2, false]);
  expect(stderr).toMatch(/^error: --read-token-file: .*\n$/);
});

test("the server has a variable of its own, and says so if given only the clients'", async () => {
  const [server, client] = [tempFile("t", "server"), tempFile("t", "client")];
  const { url } = await startSidecar({ env: { TOCSIN_SERVE_TOKEN_FILE: server, TOCSIN_TOKEN_FILE: client } });
  const statusWith = async (token) => {
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    return (await fetch(`${url}/tocsin.v1.SchedulerService/GetStatus`, { method: "POST", headers, body: "{}" })).status;
  };
  expect(await statusWith("client")).toBe(401);
  expect(await statusWith("server")).toBe(200);
  const { log } = await startSidecar({ env: { TOCSIN_TOKEN_FILE: client } });
  expect(log.find(({ level }) => level === "warn").msg).toContain("TOCSIN_SERVE_TOKEN_FILE");
});
