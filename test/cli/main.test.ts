import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { createProgram } from "../../cli/program.js";
import { SUBCOMMANDS } from "../../cli/subcommands.js";
import { deadAddress, startTocsin, tocsin } from "./command.js";

const NAMES = SUBCOMMANDS.map(([name]) => name);

function descendantsOf(command) {
  return command.commands.flatMap((child) => [child, ...descendantsOf(child)]);
}

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `127.0.0.1:${server.address().port}`;
}

test("--version prints the package's version", async () => {
  const { version } = JSON.parse(readFileSync("package.json", "utf8"));
  expect(await tocsin(["--version"])).toEqual({ code: 0, stdout: `${version}\n`, stderr: "" });
});

test("--help lists every command, and a command's help has its flags and examples", async () => {
  const { code, stdout } = await tocsin(["--help"]);
  expect(code).toBe(0);
  for (const name of NAMES) expect(stdout).toMatch(new RegExp(`^  ${name} `, "m"));
  expect((await tocsin(["help", "arm"])).stdout).toMatch(/--topic.*Examples:\n {2}tocsin arm/s);
});

test("every line of the table adds the command that it names", async () => {
  expect((await createProgram(NAMES)).commands.map((command) => command.name())).toEqual(NAMES);
});

test("docs/command.md has every flag", async () => {
  const manual = readFileSync("docs/command.md", "utf8");
  const flags = descendantsOf(await createProgram(NAMES)).flatMap(({ options }) => options.map(({ long }) => long));
  expect(flags).toContain("--max-batch");
  expect(flags.filter((name) => !new RegExp(`\`${name}[ \`]`).test(manual))).toEqual([]);
});

test.each([
  [[], /Usage: tocsin/],
  [["stauts"], /Did you mean status/],
  [["status", "--adress", "x"], /Did you mean --address/],
  [["arm"], /missing required argument 'files'/],
  [["status", "--address", "no port"], /^error: address is "no port".*HOST:PORT/],
  [["status", "--timeout", "0s"], /^error: --timeout: "0s"/],
  [["fires", "--limit", "0"], /^error: --limit: "0"/],
  [["recover", "x", "--result", "{ok}"], /^error: --result: "{ok}" is not JSON/],
  [["recover", "x", "--result", "[".repeat(99) + "]".repeat(99)], /^error: --result: is nested deeper/],
  [["\u001b[2J"], /unknown command '\\u001b\[2J'/],
])("bad usage exits with 2: %j", async (args, message) => {
  expect(await tocsin(args)).toEqual({ code: 2, stdout: "", stderr: expect.stringMatching(message) });
});

test.each(["status", "tail"])("%s with no server exits with 3 and one line", async (command) => {
  const { code, stderr } = await tocsin([command], { env: { TOCSIN_ADDRESS: deadAddress() } });
  expect(stderr).toMatch(/^error: no server answers at unix:.*none\.sock.*tocsin serve.*\n$/);
  expect(code).toBe(3);
});

test("a server that never answers is given up on after --timeout", async () => {
  const address = await listen(createServer((socket) => socket.on("error", () => {}).resume()));
  const { code, stderr } = await tocsin(["status", "--address", address, "--timeout", "200ms"]);
  expect(stderr).toBe(`error: no answer from ${address} in 200ms; check it, or raise --timeout\n`);
  expect(code).toBe(3);
});

test("a server of another protocol counts as no server", async () => {
  const server = createServer((socket) => socket.on("error", () => {}).end("HTTP/1.1 400 Bad Request\r\n\r\n"));
  const { code, stderr } = await tocsin(["status", "--address", await listen(server)]);
  expect(stderr).toMatch(/^error: no server answers at .*\n$/);
  expect(code).toBe(3);
});

test("a reader that has gone ends the command quietly", async () => {
  const { child, ended } = startTocsin(["next", "* * * * *", "--count", "1000"]);
  child.stdout.destroy();
  expect(await ended).toMatchObject({ code: 0, stderr: "" });
});
