import pg from "pg";
import { startTunedPostgres } from "../postgres.mjs";
import { open as openTocsin } from "./tocsin.mjs";

/** One replica, on the same server and with the same upkeep as pg-boss. */
export async function open(folder, options) {
  const postgres = await startTunedPostgres(folder);
  const tocsin = await openTocsin(folder, { ...options, store: postgres.url });
  const admin = new pg.Client(postgres.url);
  await admin.connect();
  return {
    ...tocsin,
    settle: () => admin.query("ANALYZE"),
    async close() {
      await tocsin.close();
      await admin.end();
      await postgres.close();
    },
  };
}
