import { chmodSync, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inspect } from "node:util";
import { afterAll, expect, test } from "vitest";
import { generateKeyFile, loadKeys, readKeyFile } from "../../targets/pact/keys.js";
import { settingsOf } from "../../targets/pact/settings.js";
import { GAS, OTHER_PUBLIC_KEY, OTHER_SEED, PUBLIC_KEY, payroll, SEED, testNode } from "./target-options.js";

const folder = mkdtempSync(join(tmpdir(), "tocsin-keys-"));
afterAll(() => rmSync(folder, { recursive: true }));

let files = 0;
function saved(content: string | Buffer, mode = 0o600): string {
  const path = join(folder, `${files++}.key`);
  writeFileSync(path, content);
  chmodSync(path, mode);
  return path;
}

const fromFile = (content: string) => ({ signers: [{ keyFile: saved(content), capabilities: [GAS] }] });
const shown = (value: unknown) => inspect(value, { depth: null, showHidden: true }) + JSON.stringify(value);

function errorOf(path: string): string {
  try {
    return readKeyFile(path).publicKey;
  } catch (error) {
    return shown(error);
  }
}

test.each([
  ["bare", SEED],
  ["upper case, with a BOM and CRLF", `\uFEFF${SEED.toUpperCase()}\r\n`],
  ["0x, among blank lines", `\n  0x${SEED}  \n\n`],
  ["with a comment", `# payroll\n${SEED}\n`],
  ["followed by the public key", SEED + PUBLIC_KEY],
  ["Pact's YAML", `public: ${PUBLIC_KEY}\nsecret: ${SEED}\n`],
  ["YAML from Windows", `\uFEFFsecret: "0X${SEED}"\r\npublic: '${PUBLIC_KEY.toUpperCase()}'\r\n`],
  ["pasted, with no-break spaces and CR", `public:\u00a0${PUBLIC_KEY}\rsecret:\u00a0${SEED}\r`],
  ["a wallet's JSON", JSON.stringify({ publicKey: PUBLIC_KEY, secretKey: SEED + PUBLIC_KEY })],
])("reads a key: %s", (_, content) => expect(readKeyFile(saved(content)).publicKey).toBe(PUBLIC_KEY));

test("a key that YAML could take for a number keeps its digits", () => {
  const seed = `00${"1".repeat(60)}e1`;
  expect(readKeyFile(saved(`secret: ${seed}`)).publicKey).toBe(readKeyFile(saved(`"${seed}"`)).publicKey);
});

test.each<[string, () => string]>([
  ["does not belong", () => saved(`public: ${OTHER_PUBLIC_KEY}\nsecret: ${SEED}`)],
  ["does not belong", () => saved(`public: ${SEED}\nsecret: ${PUBLIC_KEY}`)],
  ["does not belong", () => saved(SEED + OTHER_PUBLIC_KEY)],
  ["holds no key", () => saved("")],
  ["holds no key", () => saved(SEED.slice(0, 63))],
  ["holds no key", () => saved(`${SEED}\n${OTHER_SEED}\n`)],
  ["holds no key", () => saved(`secret: "${SEED}\n  : [`)],
  ["holds no key", () => saved(`secret: *${SEED}`)],
  ["holds no key", () => saved(`secret: ${SEED}\nsecret: ${OTHER_SEED}`)],
  ["holds no key", () => saved(`secret: ${SEED}\n---\nsecret: ${OTHER_SEED}`)],
  ["holds no key", () => saved(`public: ${PUBLIC_KEY}`)],
  ["as UTF-8", () => saved(Buffer.from(`\uFEFF${SEED}`, "utf16le"))],
  ["chmod 600", () => saved(SEED, 0o640)],
  ["chmod 600", () => saved(SEED, 0o602)],
  ["too large", () => saved(SEED.repeat(1000))],
  ["not a regular file", () => folder],
  ["no such file", () => join(folder, SEED)],
])("refuses a file without quoting it: %s (%#)", (problem, pathOf) => {
  const error = errorOf(pathOf());
  expect(error).toContain(problem);
  expect(error).not.toContain(SEED.slice(0, 16));
});

test("a new key is private, reads back, and replaces no file", () => {
  const path = join(folder, "new.key");
  const publicKey = generateKeyFile(path);
  const content = readFileSync(path, "utf8");
  expect(statSync(path).mode & 0o777).toBe(0o600);
  expect(readKeyFile(path).publicKey).toBe(publicKey);
  expect(() => generateKeyFile(path)).toThrow(/exists/);
  expect(readFileSync(path, "utf8")).toBe(content);
  expect(generateKeyFile(join(folder, "next.key"))).not.toBe(publicKey);
});

test("a target's keys come from files and a vault, and show no secret", async () => {
  const vaulted = readKeyFile(saved(OTHER_SEED));
  const asked: string[] = [];
  const keys = await loadKeys(settingsOf("payroll", payroll({ ...fromFile(SEED), test: testNode() })), {
    listPublicKeys: async () => [OTHER_PUBLIC_KEY.toUpperCase(), "f".repeat(64)],
    sign(publicKey, hash) {
      asked.push(publicKey);
      return vaulted.sign(OTHER_PUBLIC_KEY, hash);
    },
  });
  expect([keys.live[0]?.publicKey, keys.test?.[0]?.publicKey]).toEqual([PUBLIC_KEY, OTHER_PUBLIC_KEY]);
  await keys.resolver.sign(OTHER_PUBLIC_KEY, new Uint8Array(32));
  expect(() => keys.resolver.sign("f".repeat(64), new Uint8Array(32))).toThrow(/does not have/);
  expect(asked).toEqual([OTHER_PUBLIC_KEY.toUpperCase()]);
  expect(shown([keys, vaulted])).not.toMatch(/9d ?61 ?b1|4c ?cd ?08|KeyObject/);
});

test("a copy of a live key is refused in test mode", async () => {
  const options = payroll({ ...fromFile(SEED), test: testNode(fromFile(`secret: ${SEED}`)) });
  await expect(loadKeys(settingsOf("payroll", options))).rejects.toThrow("test.signers[0]: has the key of signers[0]");
});

test("a key that no resolver holds is refused, and is not quoted, since it may be the secret", async () => {
  const settings = settingsOf("payroll", payroll({ signers: [{ publicKey: SEED, capabilities: [GAS] }] }));
  const holder = readKeyFile(saved(SEED));
  const failing = { ...holder, listPublicKeys: () => Promise.reject(new Error(SEED)) };
  for (const resolver of [undefined, holder, failing]) {
    const error = await loadKeys(settings, resolver).then(() => "loaded", shown);
    expect(error).toContain("signers[0].publicKey: ");
    expect(error).not.toContain(SEED);
  }
});
