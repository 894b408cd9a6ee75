import { createHash } from "node:crypto";
import type { Readable } from "node:stream";
import { invalid, quote } from "../../core/errors.js";
import { MAX_READ_BYTES, noRecords, type Records } from "../engine/store.js";
import { FORMAT_VERSION, isKnownFormat } from "../store/formats.js";
import { backupLines, cutShort, damaged, foreign } from "./backup-lines.js";
import { FORMAT_NAME, type Header, KINDS, LINE_FORMATS, noCounts, TRAILER_TAG, type Trailer } from "./format.js";

const RECORDS_PER_PART = 4000;
const KINDS_BY_TAG = new Map(KINDS.map((kind) => [LINE_FORMATS[kind].tag, kind]));

export type BackupSummary = Header & Trailer;

/** Reads one backup once. Its parts are known to be right only when `parts` has ended without an error. */
export class BackupReader {
  /** Of the records read so far. */
  readonly counts = noCounts();
  readonly #hash = createHash("sha256");
  #header: Header | undefined;
  #trailer: Trailer | undefined;
  #lineNumber = 0;

  get summary(): BackupSummary {
    if (!this.#header || !this.#trailer) throw cutShort();
    return { ...this.#header, ...this.#trailer };
  }

  async *parts(bytes: Readable): AsyncGenerator<Records> {
    let part = noRecords();
    let [size, characters] = [0, 0];
    for await (const lines of backupLines(bytes)) {
      for (const line of lines) {
        this.#read(line.trimEnd(), part);
        characters += line.length;
        if (++size < RECORDS_PER_PART && characters <= MAX_READ_BYTES) continue;
        yield part;
        [part, size, characters] = [noRecords(), 0, 0];
      }
    }
    if (!this.#trailer) throw cutShort();
    yield part;
  }

  #read(line: string, part: Records): void {
    this.#lineNumber++;
    if (line === "") return;
    if (this.#trailer) throw damaged(`line ${this.#lineNumber} comes after its end`);
    if (!this.#header) {
      this.#header = readHeader(line);
    } else if (line.startsWith(`${TRAILER_TAG} `)) {
      this.#trailer = this.#checkTrailer(line.slice(TRAILER_TAG.length));
      return;
    } else {
      this.#readRecord(line, part);
    }
    this.#hash.update(`${line}\n`);
  }

  #readRecord(line: string, part: Records): void {
    const spaceAt = line.indexOf(" ");
    const kind = KINDS_BY_TAG.get(line.slice(0, spaceAt));
    if (!kind) throw damaged(`line ${this.#lineNumber} is no record`);
    try {
      (part[kind] as unknown[]).push(LINE_FORMATS[kind].decode(line.slice(spaceAt + 1)));
    } catch (error) {
      throw damaged(`line ${this.#lineNumber}: ${(error as Error).message}`);
    }
    this.counts[kind]++;
  }

  #checkTrailer(text: string): Trailer {
    const stated = parseJson<Trailer>(text);
    if (!stated?.counts) throw damaged("its last line cannot be read");
    for (const kind of KINDS) {
      if (stated.counts[kind] === this.counts[kind]) continue;
      throw damaged(`${kind}: it holds ${this.counts[kind]}, and its last line says ${Number(stated.counts[kind])}`);
    }
    const sha256 = this.#hash.digest("hex");
    if (stated.sha256 !== sha256) throw damaged("its checksum does not match");
    return { counts: this.counts, sha256 };
  }
}

function readHeader(line: string): Header {
  const { format, version, takenAt, serverVersion } = parseJson<Header>(line) ?? {};
  if (format !== FORMAT_NAME) throw foreign("its first line is not a backup's header");
  if (typeof version === "number" && version > FORMAT_VERSION) {
    throw invalid(
      `the backup has format version ${version}, from Tocsin ${quote(String(serverVersion))}, ` +
        `and this Tocsin reads up to ${FORMAT_VERSION}; upgrade Tocsin`,
    );
  }
  if (!isKnownFormat(version) || typeof takenAt !== "string" || typeof serverVersion !== "string") {
    throw damaged("its header cannot be read");
  }
  return { format, version, takenAt, serverVersion };
}

function parseJson<T>(text: string): Partial<T> | undefined {
  try {
    return JSON.parse(text) ?? undefined;
  } catch {
    return undefined;
  }
}
