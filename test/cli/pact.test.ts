import { chmodSync, existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { startStandIn } from "../../examples/pact/stand-in.mjs";
import { generateKeyFile } from "../../targets/pact/keys.js";
import { startServer } from "../support/server.js";
import { scratch, startSidecar } from "../support/sidecar.js";
import { deadAddress, startTocsin, tocsin, tocsinJson } from "./command.js";

/** A folder with a key, and a jobs file that pays `landlord` from its account. */
function payroll(node = "http://127.0.0.1:1") {
  const cwd = scratch();
  const publicKey = generateKeyFile(join(cwd, "payroll.key"));
  const sender = `k:${publicKey}`;
  const transfer = { name: "coin.TRANSFER", args: [sender, "landlord", { param: "amount" }] };
  const pact = {
    node,
    network: "testnet06",
    chain: "1",
    code: `(coin.transfer "${sender}" "landlord" (read-decimal "amount"))`,
    params: { amount: { type: "decimal", max: "100" } },
    sender,
    signers: [{ keyFile: "payroll.key", capabilities: [{ name: "coin.GAS" }, transfer] }],
    maxFee: "0.01",
    maxPerDay: 10,
    confirmations: 0,
    pollInterval: "20ms",
  };
  const write = (changes = {}, jobs = {}) => {
    const rent = { at: "2099-01-01T00:00:00Z", target: "payroll", payload: { amount: "25.5" } };
    const file = { targets: { payroll: { pact: { ...pact, ...changes } } }, jobs: { rent, ...jobs } };
    writeFileSync(join(cwd, "jobs.json"), JSON.stringify(file, null, 1));
  };
  write();
  return { cwd, publicKey, sender, write };
}

test("keygen writes a private file once, and prints only what is public", async () => {
  const path = join(scratch(), "a.key");
  const made = await tocsinJson(["pact", "keygen", path]);
  const text = readFileSync(path, "utf8");
  const [, publicKey] = /^public: (\w{64})/.exec(text);
  expect(made).toEqual({ publicKey, account: `k:${publicKey}` });
  expect(statSync(path).mode & 0o777).toBe(0o600);
  expect(await tocsin(["pact", "keygen", path])).toMatchObject({ code: 2, stderr: expect.stringContaining("exists") });
  expect(readFileSync(path, "utf8")).toBe(text);
});

test("work signs only with a journal, a private key file and a guarded sidecar", async () => {
  const { cwd } = payroll();
  const refusal = async (flags, env = {}) => {
    const { code, stderr } = await tocsin(["work", "jobs.json", ...flags], { cwd, env });
    expect(code).toBe(2);
    return stderr;
  };
  const nowhere = ["--address", deadAddress()];
  expect(await refusal(nowhere)).toMatch(/only Pact targets, which need a journal/);
  const mistyped = await refusal(nowhere, { TOCSIN_JOURNAL: "postgress://u:hunter2@127.0.0.1:1/j" });
  expect(mistyped).toMatch(/^error: --journal: there is no postgress:/);
  expect(mistyped).not.toContain("hunter2");

  chmodSync(join(cwd, "payroll.key"), 0o644);
  expect(await refusal([...nowhere, "--journal", "journal"])).toMatch(
    /jobs.json:\d+: .*keyFile: is open to other users/,
  );
  expect(existsSync(join(cwd, "journal"))).toBe(false);
  chmodSync(join(cwd, "payroll.key"), 0o600);

  const open = await startServer();
  const flags = ["--address", open.url, "--journal", "journal", "--allow-unauthenticated"];
  expect(await refusal(flags)).toMatch(/takes calls from anyone.*nothing is signed for an open one/);
  expect((await open.call("ListTargets")).targets).toEqual([]);
});

test("a journal's password is in no message, and a resolver can neither see it nor keep the process alive", async () => {
  const { cwd, write } = payroll();
  write({ code: undefined, resolver: "plan" });
  const module = "console.log(process.env.TOCSIN_JOURNAL); setInterval(() => {}, 1000); export const plan = () => [];";
  writeFileSync(join(cwd, "resolvers.mjs"), module);
  const env = { TOCSIN_JOURNAL: "postgres://u:hunter2@127.0.0.1:1/j", TOCSIN_ADDRESS: deadAddress() };
  const { code, stdout, stderr } = await tocsin(["work", "jobs.json", "--resolvers", "resolvers.mjs"], { cwd, env });
  expect([code, stdout]).toEqual([1, "undefined\n"]);
  expect(stderr).toMatch(/^error: the journal at 127.0.0.1:1.* is unavailable/);
  expect(stderr).not.toContain("hunter2");
});

test("only a file with a Pact target loads Pact's code, and applying it loads none that reads keys", async () => {
  const { cwd } = payroll();
  writeFileSync(join(cwd, "plain.yaml"), "jobs: {a: {every: 1h, command: date}}");
  const env = { NODE_DEBUG: "esm", TOCSIN_ADDRESS: deadAddress() };
  const loaded = async (file) => (await tocsin(["job", "apply", file], { cwd, env })).stderr;
  expect(await loaded("plain.yaml")).not.toContain("targets/pact/");
  const withPact = await loaded("jobs.json");
  expect(withPact).toContain("targets/pact/settings.js");
  expect(withPact).not.toContain("targets/pact/keys.js");
});

test("a failed transfer is looked up, reordered once and paid, through a reload and under one journal", async () => {
  const node = await startStandIn({ mineEveryMs: 20 });
  onTestFinished(() => node.close());
  const { cwd, publicKey, sender, write } = payroll(node.url);
  node.fund(sender, "100");
  node.fund("landlord", "0");
  const other = { other: { at: "2099-01-01T00:00:00Z", command: "true" } };
  write({}, other);
  const state = { XDG_STATE_HOME: scratch() };
  const sidecar = await startSidecar({ store: "memory", flags: ["--jobs", join(cwd, "jobs.json")], env: state });
  expect(await sidecar.logged(({ msg }) => msg.startsWith("Pact targets"))).toMatchObject({ targets: ["payroll"] });
  const options = { cwd, env: { ...state, TOCSIN_ADDRESS: sidecar.address, TOCSIN_JOURNAL: "journal" } };
  const json = (...args) => tocsinJson(args, options);
  const ending = (id, state) =>
    vi.waitFor(async () => expect((await json("fires", id)).fire.state).toBe(`FIRE_STATE_${state}`), 30_000);

  const worker = startTocsin(["work", "jobs.json"], options);
  expect(await worker.printed("stderr", /subscribed/)).toMatch(/\["other"\].*only Pact targets are run here/);
  const signers = await json("pact", "signers");
  expect(signers).toMatchObject({ signers: [{ target: "payroll", publicKey }] });
  expect(await json("pact", "signers", "jobs.json")).toEqual(signers);

  // The money leaves between the pre-flight and the block.
  node.beforeCall = ({ name }) => void (name === "send" && node.sent.length === 1 && node.fund(sender, "-90"));
  const { id, idempotencyKey } = (await json("job", "run", "rent")).fire;
  await ending(id, "FAILED");
  node.fund(sender, "90");
  expect(await json("pact", "status", id)).toMatchObject({ idempotencyKey, status: "failed" });

  write({ maxFee: "0.02" }, other);
  worker.child.kill("SIGHUP");
  await worker.printed("stderr", /"reloaded"/);
  expect(await json("pact", "reorder", id)).toMatchObject({ ordered: true });
  await ending(id, "DONE");
  expect(await tocsin(["pact", "reorder", id], options)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/is done/),
  });
  expect(node.balance("landlord")).toBe("25.5");

  const stranger = await tocsin(["work", "jobs.json", "--journal", "another"], options);
  expect(stranger).toMatchObject({ code: 1, stderr: expect.stringMatching(/error: .*journal/) });

  await sidecar.stop();
  const { transactions } = await json("pact", "status", idempotencyKey);
  expect(transactions.map(({ status }) => status)).toEqual(["failed", "succeeded"]);
  worker.child.kill();
  const { code, stderr } = await worker.ended;
  expect(code).toBe(0);
  expect(stderr).toMatch(new RegExp(`${transactions[1].requestKey}.*"audit"`));
  expect(stderr).not.toContain(/secret: (\w+)/.exec(readFileSync(join(cwd, "payroll.key"), "utf8"))[1]);
});
