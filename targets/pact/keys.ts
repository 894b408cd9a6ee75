// Key files, and the keys of a target. A private key lives only in a closure, so that nothing that is logged or turned
// into JSON can hold it. No error quotes a file's text or its path, since a key is sometimes given in place of that.

import { createPrivateKey, createPublicKey, type KeyObject, randomBytes, sign } from "node:crypto";
import { closeSync, constants, fstatSync, fsyncSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { getSystemErrorMap } from "node:util";
import { parseDocument } from "yaml";
import { badOption } from "../target.js";
import type { Signer } from "./command.js";
import type { KeyResolver } from "./options.js";
import { type PactSettings, publicKeyIn, type SignerSettings } from "./settings.js";

const MAX_FILE_BYTES = 16 * 1024;
/** What comes before the 32 bytes of an Ed25519 seed in PKCS #8 (RFC 8410). */
const PKCS8_PREFIX = "302e020100300506032b657004220420";
/** The seed, which some wallets follow with the public key. */
const SECRET = /^(?:0x)?([0-9a-f]{64})([0-9a-f]{64})?$/;
const HAS_MODES = process.platform !== "win32";

export interface FileKey extends KeyResolver {
  readonly publicKey: string;
}

export interface TargetKeys {
  readonly live: readonly Signer[];
  readonly test: readonly Signer[] | undefined;
  /** Signs for the keys of both modes, and for no other. */
  readonly resolver: KeyResolver;
}

/** Reads the target's key files, and finds its other keys in the host's resolver. */
export async function loadKeys(settings: PactSettings, keyResolver?: KeyResolver): Promise<TargetKeys> {
  const all = [...settings.live.signers, ...(settings.test?.signers ?? [])];
  const needsResolver = all.find(({ publicKey }) => publicKey !== undefined);
  const listed = needsResolver && keyResolver ? await listedKeys(keyResolver, needsResolver.field) : undefined;
  const holders = new Map<string, { field: string; sign(hash: Uint8Array): ReturnType<KeyResolver["sign"]> }>();

  const signerOf = ({ field, keyFile, publicKey: named = "", capabilities }: SignerSettings): Signer => {
    const file = keyFile === undefined ? undefined : readKeyFile(keyFile, `${field}.keyFile`);
    const publicKey = file?.publicKey ?? named;
    const [holder, spelling] = file ? [file, publicKey] : [keyResolver, listed?.get(publicKey)];
    if (!holder) throw badOption(`${field}.publicKey`, "needs a program's keyResolver; without one, give keyFile");
    if (!spelling) throw badOption(`${field}.publicKey`, "is not among the keys that the keyResolver lists");
    const first = holders.get(publicKey);
    if (first) throw badOption(field, `has the key of ${first.field}; each signer and each mode needs its own`);
    holders.set(publicKey, { field, sign: (hash) => holder.sign(spelling, hash) });
    return { publicKey, capabilities };
  };
  return {
    live: settings.live.signers.map(signerOf),
    test: settings.test?.signers.map(signerOf),
    resolver: {
      listPublicKeys: () => [...holders.keys()],
      sign(publicKey, hash) {
        const holder = holders.get(publicKey);
        if (!holder) throw new Error("the target does not have this key");
        return holder.sign(hash);
      },
    },
  };
}

/** Throws a `ConnectError` whose message starts with `field`. */
export function readKeyFile(path: string, field = "keyFile"): FileKey {
  const { secret, publics } = partsOf(readPrivateFile(path, field), field);
  const [, seed, appended] = SECRET.exec(typeof secret === "string" ? secret.trim().toLowerCase() : "") ?? [];
  if (seed === undefined) {
    throw badOption(field, 'holds no key; save 64 hexadecimal digits, or YAML with "public:" and "secret:", as UTF-8');
  }
  const privateKey = privateKeyOf(seed);
  const publicKey = publicKeyOf(privateKey);
  if ([appended, ...publics].some((stated) => stated !== undefined && publicKeyIn(stated) !== publicKey)) {
    throw badOption(field, "has a public key that does not belong to its secret; copy the pair again");
  }
  return {
    publicKey,
    listPublicKeys: () => [publicKey],
    sign(wanted, hash) {
      if (wanted !== publicKey) throw new Error("the file does not hold this key");
      return sign(null, hash, privateKey);
    },
  };
}

/** Writes a new key that only its owner can read, and returns the public key. It never replaces a file. */
export function generateKeyFile(path: string): string {
  const seed = randomBytes(32).toString("hex");
  const publicKey = publicKeyOf(privateKeyOf(seed));
  let created = false;
  try {
    withFile(openSync(path, "wx", 0o600), (file) => {
      created = true;
      writeFileSync(file, `public: ${publicKey}\nsecret: ${seed}\n`);
      fsyncSync(file);
    });
    // Coins may be sent to the key as soon as it is shown, so its name must outlast a power cut too.
    if (HAS_MODES) withFile(openSync(dirname(path), "r"), fsyncSync);
  } catch (error) {
    if (created) rmSync(path, { force: true });
    const exists = (error as NodeJS.ErrnoException).code === "EEXIST";
    throw badOption(path, exists ? "exists, and may hold a key; name a new file" : `cannot be written (${why(error)})`);
  }
  return publicKey;
}

/** Each key in lower case, with the resolver's own spelling of it. */
async function listedKeys(resolver: KeyResolver, field: string): Promise<Map<string | undefined, string>> {
  try {
    return new Map((await resolver.listPublicKeys()).map((key) => [publicKeyIn(key), key]));
  } catch {
    // What a vault throws may hold its credentials, or a key.
    throw badOption(`${field}.publicKey`, "cannot be found, since the keyResolver failed to list its keys");
  }
}

function readPrivateFile(path: string, field: string): string {
  try {
    // The checks are made on the open file, so that it cannot be swapped. Without O_NONBLOCK, a pipe would hang here.
    return withFile(openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), (file) => {
      const stats = fstatSync(file);
      if (!stats.isFile()) throw badOption(field, "is not a regular file");
      if (HAS_MODES && stats.mode & 0o077) throw badOption(field, "is open to other users; run chmod 600 on it");
      if (stats.size > MAX_FILE_BYTES) throw badOption(field, "is too large to be a key file; check its name");
      return new TextDecoder().decode(readFileSync(file));
    });
  } catch (error) {
    if ((error as Error).name === "ConnectError") throw error;
    throw badOption(field, `cannot be read (${why(error)}); give the path of a readable file`);
  }
}

/** Bare digits are YAML too. The failsafe schema keeps a key that has no letters from being read as a number. */
function partsOf(text: string, field: string): { secret: unknown; publics: unknown[] } {
  // A key that is pasted from a web page often comes with no-break spaces.
  const plain = text.replace(/\r\n?/g, "\n").replaceAll("\u00a0", " ");
  const document = parseDocument(plain, { schema: "failsafe", logLevel: "error" });
  // The parser's messages quote the text.
  if (document.errors.length > 0) return { secret: undefined, publics: [] };
  const [secret, other] = [document.get("secret"), document.get("secretKey")];
  if (secret !== undefined && other !== undefined) throw badOption(field, "has both secret and secretKey; keep one");
  return {
    secret: secret ?? other ?? (document.contents as { value?: unknown } | null)?.value,
    publics: [document.get("public"), document.get("publicKey")],
  };
}

function privateKeyOf(seed: string): KeyObject {
  return createPrivateKey({ key: Buffer.from(PKCS8_PREFIX + seed, "hex"), format: "der", type: "pkcs8" });
}

function publicKeyOf(privateKey: KeyObject): string {
  return createPublicKey(privateKey).export({ format: "der", type: "spki" }).subarray(-32).toString("hex");
}

function withFile<T>(file: number, use: (file: number) => T): T {
  try {
    return use(file);
  } finally {
    closeSync(file);
  }
}

function why(error: unknown): string {
  return getSystemErrorMap().get((error as NodeJS.ErrnoException).errno ?? 0)?.[1] ?? "not a valid path";
}
