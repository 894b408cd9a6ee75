import { startPostgres } from "../support/postgres.mjs";

/**
 * The server of every system that runs on PostgreSQL. `fsync` and `synchronous_commit` stay on. The data fits in
 * memory, no checkpoint falls into a run, and no time goes into compiling short queries.
 */
export function startTunedPostgres(parent) {
  return startPostgres({ parent, settings: { shared_buffers: "512MB", max_wal_size: "4GB", jit: "off" } });
}
