import { randomInt } from "node:crypto";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch, startSidecar } from "../support/sidecar.js";
import { Ledger } from "./ledger.js";
import { startLoad } from "./load.js";

const KILLS = Number(process.env.KILLS ?? 15);

test(`${KILLS} SIGKILLs under load lose nothing and double nothing`, {
  timeout: 120_000 + KILLS * 30_000,
}, async () => {
  const place = { store: scratch(), listen: `unix:${join(scratch(), "api.sock")}` };
  let sidecar = await startSidecar(place);
  const load = await startLoad(new Ledger(), [place.listen]);
  for (let kill = 1; kill <= KILLS; kill++) {
    // Every fifth comes straight after the start, while the fires of the last life are being taken back.
    if (kill % 5 !== 0) await load.progress(randomInt(10, 100));
    expect(await sidecar.stop("SIGKILL")).toBeNull();
    expect(sidecar.log.filter(({ msg }) => msg !== "listening" && msg !== "audit")).toEqual([]);
    sidecar = await startSidecar(place);
  }
  await load.progress(10);
  console.log({ kills: KILLS, ...(await load.finish()) });
});
