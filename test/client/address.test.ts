import { readFileSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { parseAddress } from "../../client/transport/address.js";

/** The Python and Go tests read these too. */
const cases = JSON.parse(readFileSync(new URL("../vectors/addresses.json", import.meta.url), "utf8"));

test.each(cases.tcp)("shared case: $address is $hostPort", ({ address, hostPort, tls }) => {
  expect(parseAddress(address)).toMatchObject({ grpcTarget: `dns:${hostPort}`, tls });
});

test.each(cases.unix)("shared case: $address is the socket $path", ({ address, path }) => {
  expect(parseAddress(address)).toMatchObject({ socketPath: path, tls: false });
});

test.each(cases.invalid)("shared case: %j is refused", (address) => {
  expect(() => parseAddress(address)).toThrow(`address is "${address}": use HOST:PORT`);
});

test.each(cases.withPassword)("shared case: %j is refused, and not repeated", (address) => {
  expect(() => parseAddress(address)).toThrow(/^(?!.*secret).*password/);
});

test.each([
  ["localhost:7446", "http://localhost:7446", "dns:localhost:7446"],
  [" 127.0.0.1:80\n", "http://127.0.0.1", "dns:127.0.0.1:80"],
  ["[::1]:7446", "http://[::1]:7446", "dns:[::1]:7446"],
  ["HTTP://Localhost:7446/", "http://localhost:7446", "dns:localhost:7446"],
  ["https://localhost", "https://localhost", "dns:localhost:443"],
  ["unix:tocsin.sock", "http://localhost", "unix:tocsin.sock"],
  ["unix:///run/tocsin.sock", "http://localhost", "unix:/run/tocsin.sock"],
])("reads %j", (text, baseUrl, grpcTarget) => {
  expect(parseAddress(text)).toMatchObject({ baseUrl, grpcTarget, tls: baseUrl.startsWith("https") });
});

test.each(["", "localhost", "7446", "localhost:99999", "ftp://localhost:1", "http://localhost:1/api", "unix:"])(
  "refuses %j",
  (text) => {
    expect(() => parseAddress(text)).toThrow(`address is "${text}": use HOST:PORT`);
  },
);

test("refuses a password without repeating it", () => {
  expect(() => parseAddress("http://me:secret@localhost:1")).toThrow(/^(?!.*secret).*password/);
});

test("defaults to TOCSIN_ADDRESS, then to loopback", () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv("TOCSIN_ADDRESS", "localhost:1");
  expect(parseAddress().text).toBe("localhost:1");
  vi.stubEnv("TOCSIN_ADDRESS", "");
  expect(parseAddress().text).toBe("127.0.0.1:7446");
});
