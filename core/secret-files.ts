// What a file of tokens, certificates or a private key may hold, and what to say when it does not. The client and the
// server read the same kinds of file, so the rules are here. Core does no I/O, so each side hands in Node's functions.

import { invalid } from "./errors.js";
import { MAX_TOPICS } from "./limits.js";

const MAX_FILE_BYTES = 1024 * 1024;
/** What an Authorization header carries unchanged through every client and proxy. */
const TOKEN = /^[!-~]+$/;
const LIMITED_TOKEN = /^(\S+)\s+topics=(.*)$/;
const TOPIC_PATTERN = /^[^\s*"'\uFFFD]+\*?$/;
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]*(?:-----END CERTIFICATE-----)?/g;
const ENCRYPTED_KEY = /^(?:-----BEGIN |Proc-Type: 4,)ENCRYPTED/m;

export const TOKEN_RULE = "a token is ASCII letters, digits and punctuation, with no spaces";

export function isToken(text: string): boolean {
  return TOKEN.test(text);
}

export interface TokenLine {
  readonly token: string;
  /** Each a topic, or the start of topics followed by `*`. Absent: the token has no limit. */
  readonly topics: readonly string[] | undefined;
}

/** The lines of a file of tokens, less empty ones and `#` comments. An error never quotes the text. */
export function tokenLinesIn(text: string): [TokenLine, ...TokenLine[]] {
  const lines = new Map<string, TokenLine>();
  for (const [index, untrimmed] of text.split(/\r\n?|\n/).entries()) {
    // Trimming takes a BOM too.
    const line = untrimmed.trim();
    if (line === "" || line.startsWith("#")) continue;
    const { token, topics } = tokenLineOf(line, `line ${index + 1}`);
    if (lines.has(token) && lines.get(token)?.topics?.join() !== topics?.join()) {
      throw new Error(`line ${index + 1} repeats a token with other topics; list them all on one line`);
    }
    lines.set(token, { token, topics });
  }
  const [first, ...others] = lines.values();
  if (first === undefined) throw new Error("holds no token; write one on each line");
  return [first, ...others];
}

function tokenLineOf(line: string, place: string): TokenLine {
  const [, token = line, list] = LIMITED_TOKEN.exec(line) ?? [];
  if (!isToken(token)) {
    throw new Error(`${place} is not a token; ${TOKEN_RULE}, saved as UTF-8, and only "topics=A,B" may follow it`);
  }
  // Taken as a token, a limit that has slipped onto its own line would be easy to guess, and leave the real one unlimited.
  if (token.startsWith("topics=")) throw new Error(`${place} has topics but no token; put them after it, on its line`);
  const topics = list?.split(",").map((topic) => topic.trim());
  if (topics?.some((topic) => !TOPIC_PATTERN.test(topic))) {
    throw new Error(`${place} has a bad list of topics; write "topics=A,B*", with no quotes, and "*" only at an end`);
  }
  if (topics && topics.length > MAX_TOPICS) throw new Error(`${place} has over ${MAX_TOPICS} topics; use a prefix`);
  return { token, topics };
}

export function tokensIn(text: string): [string, ...string[]] {
  const [first, ...others] = tokenLinesIn(text);
  return [first.token, ...others.map(({ token }) => token)];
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

  tokenLines(file: SecretFile): TokenLine[] {
    return this.#read(file, tokenLinesIn);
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
