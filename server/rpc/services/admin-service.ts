import { addAbortSignal } from "node:stream";
import { Code, ConnectError, type ServiceImpl } from "@connectrpc/connect";
import { TocsinError } from "../../../core/errors.js";
import type { AdminService } from "../../../gen/tocsin/v1/admin_service_pb.js";
import { totalOf } from "../../backup/format.js";
import { writeBackup } from "../../backup/write-backup.js";
import type { Engine } from "../../engine/engine.js";

const MAX_DATA_BYTES = 512 * 1024;
/** Each takes a thread to compress and, on PostgreSQL, a connection, and delivery needs both too. */
const MAX_BACKUPS = 2;
/** While a snapshot is held, the store cannot free what has been deleted since. */
const MAX_STALL_MS = 5 * 60_000;

export function adminService({ transactor }: Engine): ServiceImpl<typeof AdminService> {
  let running = 0;
  return {
    async *backup(_, { signal }) {
      if (running >= MAX_BACKUPS) {
        throw new TocsinError("resource_exhausted", `${MAX_BACKUPS} backups are running, the limit; wait for one`);
      }
      const { bytes, counts } = writeBackup(transactor.store, transactor.clock.nowMs());
      const stall = setTimeout(() => {
        bytes.destroy(new TocsinError("aborted", "the backup stood still for 5 minutes; take it again"));
      }, MAX_STALL_MS).unref();
      running++;
      // This generator may be stuck in a write, so it is the stream that cleans up.
      addAbortSignal(signal, bytes).once("close", () => {
        running--;
        clearTimeout(stall);
      });
      try {
        for await (const chunk of bytes as AsyncIterable<Buffer>) {
          for (let at = 0; at < chunk.length; at += MAX_DATA_BYTES) {
            stall.refresh();
            yield { data: chunk.subarray(at, at + MAX_DATA_BYTES), recordCount: BigInt(totalOf(counts)) };
          }
        }
      } catch (error) {
        throw signal.aborted ? ConnectError.from(signal.reason, Code.Canceled) : error;
      }
    },
  };
}
