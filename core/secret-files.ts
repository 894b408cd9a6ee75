// What a file of tokens, certificates or a private key may hold, and what to say when it does not. The client and the
// server read the same kinds of file, so the rules are here. Core does no I/O, so each side hands in Node's functions.

import { invalid } from "./errors.js";

const MAX_FILE_BYTES = 1024 * 1024;
/** What an Authorization header carries unchanged through every client and proxy. */
const TOKEN = /^[!-~]+$/;
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]*(?:-----END CERTIFICATE-----)?/g;
const ENCRYPTED_KEY = /^(?:-----BEGIN |Proc-Type: 4,)ENCRYPTED/m;

export const TOKEN_RULE = "a token is ASCII letters, digits and punctuation, with no spaces";

export function isToken(text: string): boolean {
  return TOKEN.test(text);
}

/** The tokens in a file's text, less empty lines and `#` comments. An error never quotes the text. */
export function tokensIn(text: string): [string, ...string[]] {
  // Trimming takes a BOM too.
  const lines = text.split(/\r\n?|\n/).map((line) => line.trim());
  const counts = (line: string) => line !== "" && !line.startsWith("#");
  const faulty = lines.findIndex((line) => counts(line) && !isToken(line));
  if (faulty >= 0) throw new Error(`line ${faulty + 1} is not a token; ${TOKEN_RULE}, saved as UTF-8`);
  const [first, ...others] = lines.filter(counts);
  if (first === undefined) throw new Error("holds no token; write one on each line");
  return [first, ...others];
}

export interface SecretFile {
  /** The flag, option or variable that named the file. */
  field: string;
  path: string;
}

interface PrivateKey {
  export(options: { type: "pkcs8"; format: "pem" }): { toString(): string };
}

/** The functions of these names in Node's `fs`, `util` and `crypto`. */
interface Platform<Key> {
  statSync(path: string): { isFile(): boolean; size: number };
  readFileSync(path: string): Uint8Array;
  getSystemErrorMap(): Map<number, [name: string, description: string]>;
  createPrivateKey(pem: string): Key;
  X509Certificate: new (pem: string) => { toString(): string; checkPrivateKey(key: Key): boolean };
}

/**
 * Each method reads its file afresh, or throws a `TocsinError` that names the field. The path is never quoted,
 * since a secret given in place of its file's name is a common slip.
 */
export class SecretFileReader<Key extends PrivateKey> {
  readonly #platform: Platform<Key>;

  constructor(platform: Platform<Key>) {
    this.#platform = platform;
  }

  tokens(file: SecretFile): [string, ...string[]] {
    return this.#read(file, tokensIn);
  }

  /** Node would skip what it cannot read in a CA file, and then trust nobody without saying why. */
  certificates(file: SecretFile): string {
    return this.#read(file, (text) => {
      const blocks = text.match(CERTIFICATE);
      if (!blocks) throw new Error('holds no certificate; give a PEM file, with "BEGIN CERTIFICATE"');
      try {
        return blocks.map((block) => new this.#platform.X509Certificate(block).toString()).join("");
      } catch {
        throw new Error("holds a damaged certificate; copy the whole PEM file again");
      }
    });
  }

  /** A certificate chain and the private key that belongs to it, as PEM. */
  keyPair(certFile: SecretFile, keyFile: SecretFile): { cert: string; key: string } {
    const cert = this.certificates(certFile);
    const key = this.#read(keyFile, (text) => {
      if (ENCRYPTED_KEY.test(text)) throw new Error("has a passphrase; remove it");
      try {
        return this.#platform.createPrivateKey(text);
      } catch {
        throw new Error('holds no private key; give a PEM file, with "PRIVATE KEY"');
      }
    });
    if (!new this.#platform.X509Certificate(cert).checkPrivateKey(key)) {
      throw invalid(
        `${keyFile.field}: is not the key of the first certificate in ${certFile.field}; give a matching pair`,
      );
    }
    return { cert, key: key.export({ type: "pkcs8", format: "pem" }).toString() };
  }

  #read<T>({ field, path }: SecretFile, parse: (text: string) => T): T {
    const { statSync, readFileSync, getSystemErrorMap } = this.#platform;
    try {
      const file = statSync(path);
      if (!file.isFile()) throw new Error("is not a regular file; name one that can be read again when it changes");
      if (file.size > MAX_FILE_BYTES) throw new Error("is larger than the limit of 1 MiB; check its name");
      return parse(new TextDecoder().decode(readFileSync(path)));
    } catch (error) {
      const { errno, message } = error as Error & { errno?: number };
      const reason = errno === undefined ? undefined : (getSystemErrorMap().get(errno)?.[1] ?? `error ${errno}`);
      throw invalid(`${field}: ${reason ? `cannot be read (${reason}); give the path of a readable file` : message}`);
    }
  }
}
