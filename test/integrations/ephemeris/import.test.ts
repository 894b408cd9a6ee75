import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test, vi } from "vitest";
import { silentLogger } from "../../../core/logger.js";
import { importEphemerisStore } from "../../../integrations/ephemeris/import.js";
import { storePaths } from "../../../integrations/ephemeris/store-paths.js";
import { parseEphemerisStore } from "../../../integrations/ephemeris/store-text.js";
import { tempFile } from "../../cli/command.js";
import { startServer, T } from "../../support/server.js";
import { scratch } from "../../support/sidecar.js";
import { deadline, jsonStore, key, logStore } from "./stores.js";

const SOURCE = "flow-run:release:r1";
const JSON_STORE = jsonStore([deadline("é", T + 2), deadline("b", T + 3), deadline("old", T)], [key("old", T)]);
const LOG = logStore(
  { op: "arm", deadline: deadline("compacted", T) },
  { op: "snapshot", pending: [deadline("old", T), deadline("b", T + 1)], fired: [] },
  { op: "fire", key: key("old", T) },
  { op: "remove", key: key("b", T + 1) },
  { op: "arm", deadline: deadline("b", T + 3) },
  { op: "arm", deadline: deadline("é", T + 2) },
);
const asSavedOnWindows = (text) => `\uFEFF\n${text}\n\n`.replaceAll("\n", "\r\n");

const run = (server, content) =>
  importEphemerisStore(server.engine.deadlines, tempFile("wakeups.json", content), silentLogger);

async function expectImported(server) {
  const claims = [{ id: "old", expiresAtMs: T }];
  const watched = await server.engine.deadlines.arm({ bundles: [{ source: SOURCE, claims }], watchId: "w" });
  expect(watched.outcomes).toEqual(["unchanged"]);
  expect(await server.pending()).toEqual([
    ["é", 2],
    ["b", 3],
  ]);
}

test.each([
  ["JSON", JSON_STORE],
  ["JSON on one line", JSON.stringify(JSON.parse(JSON_STORE))],
  ["JSON saved on Windows", asSavedOnWindows(JSON_STORE)],
  ["a log", LOG],
  ["a log saved on Windows", asSavedOnWindows(LOG)],
  ["a torn log", `${LOG}{"op":"fi`],
  ["a log torn inside a character", Buffer.from(`${LOG}{"op":"fire","key":"é`).subarray(0, -1)],
])("%s is imported", async (_, content) => {
  const server = await startServer();
  await run(server, content);
  await expectImported(server);
});

test.each([
  [`${LOG}{"op":"fi\n${LOG}`, /wakeups.json: line 7: .* is not a JSON object/],
  [LOG.replace('"remove"', '"drop"'), /line 4: op is "drop"/],
  [logStore({ op: "fire", key: "a b 1" }), /line 1: key is "a b 1"/],
  ['{"op":"snapshot","pending":[', /line 1: /],
  [JSON_STORE.replace('"runId"', "runId"), /line 6: /],
  [JSON_STORE.replace(String(T + 3), "NaN"), /line 14: .*NaN/],
  [LOG.replace(/}}\n$/, "},}\n"), /line 6: /],
  [JSON_STORE.slice(0, JSON_STORE.indexOf("[") + 1), /line 3/],
  [jsonStore([deadline("a", T), deadline("b", "soon")]), /pending\[1\].fireAt is "soon"/],
  [JSON_STORE.replace('"version": 1', '"version": 2'), /version is 2/],
])("a damaged file is refused with the place, and can be imported once repaired (%#)", async (content, message) => {
  const server = await startServer();
  await expect(run(server, content)).rejects.toThrow(message);
  expect(await server.pending()).toEqual([]);
  await run(server, LOG);
  await expectImported(server);
});

test("the import happens once, and an empty file does not use that up", async () => {
  let server = await startServer();
  await run(server, "\n");
  await run(server, LOG);
  await expectImported(server);
  await server.engine.deadlines.cancel({ source: SOURCE });
  server = await server.restart(T);
  await run(server, LOG);
  expect(await server.pending()).toEqual([]);
});

test("a log's last line may be cut anywhere", () => {
  const line = JSON.stringify({ op: "arm", deadline: deadline('"\0', T) });
  for (let length = 1; length < line.length; length++) {
    expect(parseEphemerisStore(LOG + line.slice(0, length))).toEqual({ ...parseEphemerisStore(LOG), tornLine: 7 });
  }
});

test.each([1, 2, 3])("an import that dies after %i of its transactions starts over", async (survived) => {
  let server = await startServer();
  const { store } = server.engine.transactor;
  const transact = store.transact.bind(store);
  let count = 0;
  const dying = vi
    .spyOn(store, "transact")
    .mockImplementation((work) => (count++ < survived ? transact(work) : Promise.reject(new Error("died"))));
  await expect(run(server, LOG)).rejects.toThrow("died");
  dying.mockRestore();
  server = await server.restart(T);
  await run(server, LOG);
  await expectImported(server);
});

test("Tocsin's store lies beside an Ephemeris file, also once that is deleted", () => {
  const [file, folder, unborn] = ["state", "folder.json", "new.log"].map((name) => join(scratch(), name));
  writeFileSync(file, "");
  expect(storePaths(file)).toEqual({ own: `${file}.tocsin`, ephemeris: file });
  mkdirSync(`${file}.tocsin`);
  rmSync(file);
  expect(storePaths(file)).toEqual({ own: `${file}.tocsin` });
  expect(storePaths(unborn)).toEqual({ own: `${unborn}.tocsin` });
  mkdirSync(folder);
  expect(storePaths(folder)).toEqual({ own: folder });
  expect(storePaths()).toEqual({ own: resolve(".tocsin") });
  expect(storePaths("./.ephemeris/wakeups.json")).toEqual(storePaths());
});
