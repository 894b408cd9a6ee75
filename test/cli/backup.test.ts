import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, lstatSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { TocsinError } from "../../core/errors.js";
import { noRecords } from "../../server/engine/store.js";
import { backupOf, manyDeadlines, sampleRecords } from "../backup/rig.js";
import { mark } from "../store/records.js";
import { expiring, startServer, T } from "../support/server.js";
import { COMMAND, scratch, startSidecar } from "../support/sidecar.js";
import { freshStore } from "../support/stores.js";
import { deadAddress, startTocsin, tempFile, tocsin, tocsinJson } from "./command.js";

const TIMEOUT = { timeout: 60_000 };
const failure = (code, message) => ({ code, stdout: "", stderr: expect.stringMatching(message) });

/** A server whose snapshot is `parts` parts that do not compress, with `after` awaited after each. */
async function serverWithSnapshot(parts, after) {
  const server = await startServer();
  server.engine.transactor.store.snapshot = async function* () {
    for (let n = 0; n < parts; n++) {
      yield { ...noRecords(), marks: [mark({ name: `${n}`, value: randomBytes(300_000).toString("base64") })] };
      await after();
    }
  };
  return server;
}

describe("tocsin backup", TIMEOUT, () => {
  it("writes a private file, through a link, from which a new sidecar carries on", async () => {
    const server = await startServer();
    await server.arm([expiring("fired", T + 1), expiring("pending", T + 9)]);
    const { fired } = await server.tick(T + 1);
    const file = tempFile("backup.gz", "older");
    const link = join(scratch(), "latest");
    symlinkSync(file, link);
    const saved = await tocsinJson(["backup", link, "--address", server.url]);
    expect(saved).toEqual({ recordCount: 2, bytes: statSync(file).size });
    expect(statSync(file).mode & 0o777).toBe(0o600);
    expect(lstatSync(link).isSymbolicLink()).toBe(true);
    expect(readdirSync(dirname(file))).toEqual(["backup.gz"]);

    const store = join(scratch(), "store");
    expect(await tocsin(["restore", file, "--store", store])).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/2030-01-01T00:00:00.001Z[\s\S]*restored 2 records/),
      stderr: expect.stringContaining("restoring: 2 of 2 records"),
    });
    expect(await tocsin(["restore", file, "--store", store])).toMatchObject(
      failure(1, /error: the store is not empty/),
    );
    const { address } = await startSidecar({ store, flags: ["--manual-clock", "2030-01-01T00:00:00.001Z"] });
    expect((await tocsinJson(["fires", "--address", address])).fires).toMatchObject([{ id: fired[0].id }]);
    expect((await tocsinJson(["deadlines", "--address", address])).deadlines).toMatchObject([{ claimId: "pending" }]);
  });

  it("pipes into a restore, and may take longer than --timeout", async () => {
    const server = await serverWithSnapshot(12, () => sleep(300));
    const child = spawn(process.execPath, [COMMAND, "backup", "-", "--address", server.url, "--timeout", "3s"]);
    const [input, [code]] = await Promise.all([buffer(child.stdout), once(child, "close")]);
    expect(code).toBe(0);
    const env = { TMPDIR: scratch() };
    const { counts } = await tocsinJson(["restore", "-", "--store", (await freshStore()).location], { input, env });
    expect(counts.marks).toBe(12);
    expect(readdirSync(env.TMPDIR)).toEqual([]);
  });

  it("fails when the reader of its pipe leaves", async () => {
    const server = await serverWithSnapshot(12, () => {});
    const { child, ended } = startTocsin(["backup", "-", "--address", server.url]);
    await once(child.stdout, "data");
    child.stdout.destroy();
    expect((await ended).code).toBe(1);
  });

  describe("leaves the last backup, and nothing else,", () => {
    const never = () => new Promise(() => {});
    const expectUntouched = (file) => {
      expect(readFileSync(file, "utf8")).toBe("good");
      expect(readdirSync(dirname(file))).toEqual(["backup.gz"]);
    };

    it.each([
      ["the store fails", () => Promise.reject(new TocsinError("unavailable", "no disk")), 1, /error: no disk/],
      ["the server falls silent", never, 3, /no answer from .* in 3s/],
    ])("when %s midway", async (_, after, code, message) => {
      const server = await serverWithSnapshot(2, after);
      const file = tempFile("backup.gz", "good");
      const args = ["backup", file, "--address", server.url, "--timeout", "3s"];
      expect(await tocsin(args)).toMatchObject(failure(code, message));
      expectUntouched(file);
    });

    it("when it is interrupted", async () => {
      const server = await serverWithSnapshot(2, never);
      const file = tempFile("backup.gz", "good");
      const { child, printed, ended } = startTocsin(["backup", file, "--address", server.url]);
      await printed("stderr", /backing up: \d+ records/);
      child.kill("SIGINT");
      await ended;
      expect(child.signalCode).toBe("SIGINT");
      expectUntouched(file);
    });

    it("when there is no server", async () => {
      const file = tempFile("backup.gz", "good");
      expect(await tocsin(["backup", file, "--address", deadAddress()])).toMatchObject(failure(3, /no server answers/));
      expectUntouched(file);
    });
  });

  it("says what is wrong with its path", async () => {
    const backUp = (path) => tocsin(["backup", path, "--address", deadAddress()]);
    expect(await backUp(scratch())).toMatchObject(failure(2, /is not a file/));
    expect(await backUp(join(scratch(), "no/file"))).toMatchObject(failure(1, /cannot write .*no such file/));
  });
});

describe("tocsin restore", TIMEOUT, () => {
  it("makes no store with --check, nor from a bad backup", async () => {
    const backup = await backupOf(sampleRecords());
    const store = join(scratch(), "store");
    const restore = (file, ...flags) => tocsin(["restore", file, "--store", store, ...flags]);
    const cut = tempFile("cut.gz", backup.subarray(0, -1));
    expect((await restore(tempFile("whole.gz", backup), "--check")).stdout).toMatch(/fires +5\n[\s\S]*is whole/);
    expect(await restore(cut, "--check")).toMatchObject(failure(2, /cut.gz: the backup is cut short/));
    expect(await restore(cut)).toMatchObject(failure(2, /cut.gz: the backup is cut short/));
    expect(await restore("-")).toMatchObject(failure(2, /standard input: the backup is cut short/));
    expect(await restore(join(scratch(), "none"))).toMatchObject(failure(2, /none: cannot be read \(no such file/));
    expect(await restore(scratch())).toMatchObject(failure(2, /cannot be read/));
    expect(await restore(cut, "--store", "memory")).toMatchObject(failure(2, /keeps nothing/));
    expect(existsSync(store)).toBe(false);
  });

  it("leaves a store that serve refuses when it is killed, and finishes when run again", async () => {
    const file = tempFile("backup.gz", await backupOf({ deadlines: manyDeadlines(40_000) }));
    const store = scratch();
    const { child, printed, ended } = startTocsin(["restore", file, "--store", store]);
    await printed("stderr", /restoring: /);
    child.kill("SIGKILL");
    await ended;
    const serve = ["serve", "--store", store, "--listen", "127.0.0.1:0"];
    expect(await tocsin(serve)).toMatchObject(failure(1, /only part of a backup; .* run it again/));

    expect((await tocsin(["restore", file, "--store", store])).code).toBe(0);
    const { address } = await startSidecar({ store, flags: ["--manual-clock", "1970-01-01T00:00:00Z"] });
    expect(Number((await tocsinJson(["status", "--address", address])).pendingDeadlines)).toBe(40_000);
  });
});
