import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { isLoopback, parseListenAddress } from "../../server/rpc/listener/index.js";
import { post, socketPath, startListener } from "../support/stand-in-listener.js";

const refusal = (words) => ({ name: "TocsinError", message: expect.stringContaining(words) });

test.each([
  ["127.0.0.1:7446", { kind: "tcp", host: "127.0.0.1", port: 7446 }, true],
  [" LocalHost:0\r\n", { kind: "tcp", host: "LocalHost", port: 0 }, true],
  ["[::1]:65535", { kind: "tcp", host: "::1", port: 65535 }, true],
  ["[::ffff:127.0.0.1]:1", { kind: "tcp", host: "::ffff:127.0.0.1", port: 1 }, true],
  ["0.0.0.0:1", { kind: "tcp", host: "0.0.0.0", port: 1 }, false],
  ["[::]:1", { kind: "tcp", host: "::", port: 1 }, false],
  ["127.example.com:1", { kind: "tcp", host: "127.example.com", port: 1 }, false],
  ["unix:run/a:1", { kind: "unix", path: "run/a:1" }, true],
  ["unix:///run/a.sock", { kind: "unix", path: "/run/a.sock" }, true],
])("reads %j", (text, address, loopback) => {
  expect(parseListenAddress(text)).toEqual(address);
  expect(isLoopback(address)).toBe(loopback);
});

test.each(["", "7446", ":7446", "localhost", "::1:7446", "[host]:1", "http://localhost:1", "a:65536", "a:-1", "unix:"])(
  "refuses %j",
  (text) => {
    expect(() => parseListenAddress(text)).toThrow(`listen address ${JSON.stringify(text)}`);
  },
);

test("reports its real port, and refuses one that is in use", async () => {
  const { listener, url } = await startListener();
  expect(url).toBe(`http://127.0.0.1:${listener.address.port}`);
  await expect(startListener(url.slice("http://".length))).rejects.toMatchObject(refusal("choose another port"));
});

test("replaces the socket of a killed process, and removes its own", async () => {
  const path = socketPath();
  const script = 'net.createServer().listen(process.argv[1], () => process.kill(process.pid, "SIGKILL"))';
  spawnSync(process.execPath, ["-e", script, path]);
  expect(existsSync(path)).toBe(true);
  const { listener } = await startListener(`unix:${path}`);
  expect(await post(listener)).toMatchObject({ status: 200 });
  await listener.close();
  expect(existsSync(path)).toBe(false);
});

test("leaves a live socket alone", async () => {
  const { listener, url } = await startListener(`unix:${socketPath()}`);
  await expect(startListener(url)).rejects.toMatchObject(refusal("already in use"));
  expect(await post(listener)).toMatchObject({ status: 200 });
});

test("leaves a regular file alone", async () => {
  const path = socketPath();
  writeFileSync(path, "notes");
  await expect(startListener(`unix:${path}`)).rejects.toMatchObject(refusal("other than a socket"));
  expect(readFileSync(path, "utf8")).toBe("notes");
});

test("explains a socket path that is too long or in no folder", async () => {
  await expect(startListener(`unix:${socketPath()}${"é".repeat(50)}`)).rejects.toMatchObject(refusal("a shorter one"));
  await expect(startListener(`unix:${socketPath()}/a`)).rejects.toMatchObject(refusal("folder is missing"));
});
