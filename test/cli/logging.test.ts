import { spawnSync } from "node:child_process";
import { expect, test } from "vitest";
import { prettyLogLine } from "../../cli/logging.js";
import { COMMAND } from "../support/sidecar.js";
import { startTocsin, tempFile, tocsin } from "./command.js";

const SERVE = ["serve", "--store", "memory", "--listen", "127.0.0.1:0"];
const AWKWARD_ID = "a\u001b[2J\u009b\u202e b";
const withJob = () => ["--jobs", tempFile("jobs.json", JSON.stringify({ jobs: { [AWKWARD_ID]: { every: "1h" } } }))];
const logOf = (...flags) => startTocsin([...SERVE, ...withJob(), ...flags]).printed("stderr", /listening.*\n/);
/** Logs that it serves probes, and ends because its jobs file is missing. */
const BRIEF_RUN = [...SERVE, "--probe-listen", "127.0.0.1:0", "--jobs", "missing.yaml"];

test("into a pipe the log is JSON, with control characters escaped", async () => {
  const log = await logOf();
  expect(log).toContain("a\\u001b[2J\\u009b\\u202e b");
  expect(log.trim().split("\n").map(JSON.parse)).toContainEqual(expect.objectContaining({ jobId: AWKWARD_ID }));
});

test("the pretty log escapes them too", async () => {
  const log = await logOf("--log-format", "PRETTY");
  expect(log).toContain(' jobId="a\\u001b[2J\\u009b\\u202e b"');
  expect(log).toMatch(/^\d{4}-\S+Z INFO {2}listening url=http:\/\/127\.0\.0\.1:\d+ version=/m);
});

test.runIf(process.platform === "linux")("a terminal gets the pretty log unless JSON is asked for", () => {
  const onTerminal = (...flags) => {
    const line = [process.execPath, COMMAND, ...BRIEF_RUN, ...flags].map((word) => `'${word}'`).join(" ");
    return spawnSync("script", ["-qc", line, "/dev/null"], { encoding: "utf8" }).stdout;
  };
  expect(onTerminal()).toContain("INFO  serving probes");
  expect(onTerminal("--log-format", "json")).toContain('"msg":"serving probes"');
});

test("a level leaves out what is below it, and an unknown one is refused", async () => {
  expect((await tocsin(BRIEF_RUN, { env: { TOCSIN_LOG_LEVEL: "warn" } })).stderr).toMatch(
    /^error: .*missing.yaml.*\n$/,
  );
  const refusal = await tocsin([...SERVE, "--log-level", "loud"]);
  expect(refusal).toMatchObject({ code: 2, stderr: expect.stringContaining("info, warn, error") });
});

test("an error's text cannot pass for a line of its own", () => {
  const record = { time: "T", level: "error", msg: "failed", err: { stack: "Error: x\nT INFO  forged\u001b" }, n: 1 };
  expect(prettyLogLine(JSON.stringify(record))).toBe("T ERROR failed n=1\n    Error: x\n    T INFO  forged\\u001b");
});
