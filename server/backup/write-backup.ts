import { createHash } from "node:crypto";
import { pipeline, Readable } from "node:stream";
import { constants, createGzip } from "node:zlib";
import { TocsinError } from "../../core/errors.js";
import { UNFINISHED_RESTORE } from "../engine/marks.js";
import type { Store } from "../engine/store.js";
import { FORMAT_VERSION } from "../store/formats.js";
import { VERSION } from "../version.js";
import {
  addCounts,
  FORMAT_NAME,
  type Header,
  KINDS,
  LINE_FORMATS,
  noCounts,
  type RecordCounts,
  TRAILER_TAG,
  type Trailer,
} from "./format.js";

const CHUNK_BYTES = 64 * 1024;

/** `bytes` reads the store only as fast as it is read itself, and lets go of it when destroyed. `counts` grows. */
export function writeBackup(store: Store, takenAtMs: number): { bytes: Readable; counts: RecordCounts } {
  const counts = noCounts();
  const text = Readable.from(backupText(store, takenAtMs, counts), { objectMode: false });
  // The fastest level, since the server has fires to deliver meanwhile.
  const gzip = createGzip({ level: constants.Z_BEST_SPEED, chunkSize: CHUNK_BYTES });
  // A failure reaches whoever reads the bytes.
  return { bytes: pipeline(text, gzip, () => {}), counts };
}

async function* backupText(store: Store, takenAtMs: number, counts: RecordCounts): AsyncGenerator<Buffer> {
  const hash = createHash("sha256");
  const hashed = (text: string): Buffer => {
    const bytes = Buffer.from(text);
    hash.update(bytes);
    return bytes;
  };
  const takenAt = new Date(takenAtMs).toISOString();
  const header: Header = { format: FORMAT_NAME, version: FORMAT_VERSION, takenAt, serverVersion: VERSION };
  yield hashed(`${JSON.stringify(header)}\n`);
  for await (const part of store.snapshot()) {
    if (part.marks.some(({ scope }) => scope === UNFINISHED_RESTORE.scope)) {
      throw new TocsinError("failed_precondition", "a restore into this server's store is unfinished; stop the server");
    }
    let text = "";
    for (const kind of KINDS) {
      const { tag, encode } = LINE_FORMATS[kind];
      for (const record of part[kind]) text += `${tag} ${encode(record)}\n`;
    }
    addCounts(counts, part);
    yield hashed(text);
  }
  const trailer: Trailer = { counts, sha256: hash.digest("hex") };
  yield Buffer.from(`${TRAILER_TAG} ${JSON.stringify(trailer)}\n`);
}
