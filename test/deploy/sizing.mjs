// Usage: node test/deploy/sizing.mjs [COUNT] [FIRES_PER_TICK]
// Prints the disk and memory that the built sidecar takes for COUNT pending deadlines, and then for their fires.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { Level } from "level";
import { createClient } from "../../dist/client/index.js";
import { anonymousRssBytes, folderBytes } from "../bench/footprint.mjs";
import { startServerProcess } from "../support/server-process.mjs";

const CLAIMS_PER_SOURCE = 10;
const SOURCES_PER_WAVE = 100;
const START_MS = Date.parse("2030-01-01T00:00:00Z");
const SPAN_MS = 86_400_000;
const count = Number(process.argv[2] ?? 200_000);
const store = mkdtempSync(join(tmpdir(), "tocsin-sizing-"));
process.on("exit", () => rmSync(store, { recursive: true }));

const megabytes = (bytes) => Math.round(bytes / 1e6);
const peakRssBytes = (pid) => 1024 * readFileSync(`/proc/${pid}/status`, "utf8").match(/^VmHWM:\s+(\d+)/m)[1];

async function measure(stage, work) {
  const clock = new Date(START_MS).toISOString();
  const flags = ["--store", store, "--listen", "127.0.0.1:0", "--probe-listen", "127.0.0.1:0", "--manual-clock", clock];
  const server = await startServerProcess(process.execPath, ["dist/cli/main.js", "serve", ...flags], /"listening"/);
  const client = createClient({ address: JSON.parse(server.readyLine).url });
  const atStartMb = megabytes(anonymousRssBytes(server.pid));
  await work(client);
  const memory = {
    atStartMb,
    afterMb: megabytes(anonymousRssBytes(server.pid)),
    peakRssMb: megabytes(peakRssBytes(server.pid)),
  };
  await client.close();
  await server.stop();

  const bytesEach = Math.round(folderBytes(store) / count);
  const db = new Level(store);
  await db.open();
  await db.compactRange("\x00", "\xff");
  await db.close();
  console.log(stage, { bytesEach, compactedBytesEach: Math.round(folderBytes(store) / count), ...memory });
}

function bundle() {
  const claim = () => ({ id: randomUUID(), expiresAt: START_MS + Math.ceil(Math.random() * SPAN_MS) });
  return { source: `flow-run:release:${randomUUID()}`, claims: Array.from({ length: CLAIMS_PER_SOURCE }, claim) };
}

await measure("pending deadlines", async (client) => {
  for (let armed = 0; armed < count; armed += CLAIMS_PER_SOURCE * SOURCES_PER_WAVE) {
    await Promise.all(Array.from({ length: SOURCES_PER_WAVE }, () => client.arm(bundle())));
  }
  assert.equal((await client.scheduler.getStatus({})).pendingDeadlines, count, "COUNT must be a multiple of 1,000");
});

await measure("retained fires", async (client) => {
  const maxBatch = Number(process.argv[3] ?? 1000);
  for (let more = true; more; ) {
    const tick = await client.scheduler.tick({ now: timestampFromMs(START_MS + SPAN_MS), maxBatch });
    await client.fires.ack({ acks: tick.fired.map(({ id }) => ({ fireId: id })) });
    more = tick.more;
  }
  const { pendingDeadlines, unfinishedFires } = await client.scheduler.getStatus({});
  assert.equal(pendingDeadlines + unfinishedFires, 0);
});
