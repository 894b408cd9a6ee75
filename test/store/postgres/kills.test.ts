import { randomInt } from "node:crypto";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Ledger } from "../../faults/ledger.js";
import { startLoad } from "../../faults/load.js";
import { scratch, startSidecar } from "../../support/sidecar.js";
import { times } from "../records.js";
import { ownServer } from "./rig.js";

const KILLS = Number(process.env.KILLS ?? 6);
const EXPECTED_LINE = /^(listening|audit|PostgreSQL failed|The store is writable again)/;

test(`three replicas lose and double nothing through ${KILLS} SIGKILLs, a restart and a crash of PostgreSQL`, {
  timeout: 300_000 + KILLS * 30_000,
}, async () => {
  const server = await ownServer();
  const places = times(3, () => ({ store: server.url, listen: `unix:${join(scratch(), "api.sock")}` }));
  const replicas = await Promise.all(places.map((place) => startSidecar(place)));
  const logs = replicas.map(({ log }) => log);
  const addresses = places.map(({ listen }) => listen);
  const load = await startLoad(new Ledger(), addresses);
  for (let kill = 0; kill < KILLS; kill++) {
    await load.progress(randomInt(20, 100));
    expect(await replicas[kill % 3].stop("SIGKILL")).toBeNull();
    await load.progress(10);
    replicas[kill % 3] = await startSidecar(places[kill % 3]);
    logs.push(replicas[kill % 3].log);
    if (kill === Math.floor(KILLS / 3)) await server.restart();
    if (kill === Math.floor(KILLS / 2)) await server.restart({ crash: true });
  }
  await load.progress(20);
  console.log({ kills: KILLS, ...(await load.finish()) });
  expect(logs.flat().filter(({ msg }) => !EXPECTED_LINE.test(msg))).toEqual([]);
});
