import { expect, onTestFinished, test, vi } from "vitest";
import { encodeResult } from "../../client/json-value.js";
import { commandTarget } from "../../targets/index.js";
import { isRunning, ODD_ID, run } from "./support.js";

test("the payload is input, and both outputs are kept in order, also when opened by name", async () => {
  const lines = [];
  const command = "cat /dev/stdin; echo >&2; echo two > /dev/stderr; printf three > /dev/stdout; exit 3";
  const error = await run(commandTarget({ command, onOutput: (line) => lines.push(line) }), { payload: "$(id)" });
  expect(error.result).toEqual({ exitCode: 3, output: '"$(id)"\ntwo\nthree' });
  expect(lines).toEqual(['"$(id)"', "two", "three"]);
});

test("no shell reads a list, and a missing program is named", async () => {
  const listed = await run(commandTarget({ command: ["printf", "%s|", "$HOME *", ""] }));
  expect(listed).toEqual({ exitCode: 0, output: "$HOME *||" });
  const { result } = await run(commandTarget({ command: ["no-such-program"] }));
  expect(result).toEqual({ exitCode: 127, output: expect.stringContaining("no-such-program") });
});

test("any id arrives as data, and no secret arrives", async () => {
  onTestFinished(() => vi.unstubAllEnvs());
  for (const name of ["TOCSIN_TOKEN", "TOCSIN_STORE", "PGPASSWORD", "PGSSLPASSWORD", "MINE"]) vi.stubEnv(name, "hush");
  vi.stubEnv("PLAIN", "kept");
  const command = 'env | grep -e =hush -e ^PLAIN= -e ^OWN= | sort; printf %s "$TOCSIN_FIRE_JSON"';
  const { output } = await run(commandTarget({ command, hideEnv: ["MINE"], env: { OWN: "1" } }), { id: ODD_ID });
  const lines = output.split("\n");
  expect(JSON.parse(lines.pop()).job_id).toBe(ODD_ID);
  expect(lines).toEqual(["OWN=1", "PLAIN=kept"]);
});

test("a dry run says what would run", async () => {
  const dry = await run(commandTarget({ command: "exit 1", cwd: "/", stdin: "é" }), { dryRun: true });
  expect(dry).toEqual({ dryRun: true, command: "exit 1", cwd: "/", stdinBytes: 2 });
});

test("input need not be read", async () => {
  expect(await run(commandTarget({ command: "true", stdin: "x".repeat(5e6) }))).toEqual({ exitCode: 0, output: "" });
});

test.each(["yes", "cat /dev/zero"])("the endless output of %s is bounded", async (command) => {
  let count = 0;
  const stop = new AbortController();
  const error = await run(commandTarget({ command, onOutput: () => ++count > 10_000 && stop.abort() }), {}, stop);
  expect([count, error.result.output.length]).toEqual([10_001, 8192]);
  expect(encodeResult(error.result).bytes).toBeLessThan(65_536);
});

test("a background process that keeps the pipes open is left to run", async () => {
  const { exitCode, output } = await run(commandTarget({ command: "sleep 600 & echo $!" }));
  expect([exitCode, isRunning(output)]).toEqual([0, true]);
  process.kill(Number(output));
});

test("a stopped command may clean up, fails all the same, and what ignores SIGTERM is killed", async () => {
  const stop = new AbortController();
  const command = `trap 'echo cleaned; exit 0' TERM; sh -c 'trap "" TERM; echo $$; exec sleep 600' & wait`;
  const error = await run(commandTarget({ command, onOutput: () => stop.abort(new Error("lost")) }), {}, stop);
  const [pid, last] = error.result.output.split("\n");
  expect([error.message, last]).toEqual(["the command was stopped: lost", "cleaned"]);
  await expect.poll(() => isRunning(pid), { timeout: 10_000 }).toBe(false);
}, 30_000);

test("the target's timeout stops a command", async () => {
  const error = await run(commandTarget({ command: "sleep 600", timeout: 100 }));
  expect(error.message).toMatch(/timeout of 100ms/);
}, 30_000);

test.each([
  ["command", " "],
  ["command", ["echo", 1]],
  ["command", "echo \0"],
  ["cwd", "/no/such/folder"],
  ["env", { "A=B": "" }],
  ["hideEnv", "A"],
])("a bad %s is refused at once", (name, value) => {
  expect(() => commandTarget({ command: "true", [name]: value })).toThrow(`] ${name}`);
});
