import { expect, onTestFinished, test } from "vitest";
import { createClient } from "../../../client/index.js";
import { toValue } from "../../../core/messages.js";
import { TargetKind } from "../../../gen/tocsin/v1/fire_service_pb.js";
import { startSidecar } from "../../support/sidecar.js";
import { tocsin } from "../command.js";

test("the job commands show a target's defaults, and its command's output as text", { timeout: 90_000 }, async () => {
  const { address } = await startSidecar();
  const client = createClient({ address });
  onTestFinished(() => client.close());
  const job = (args, input = "") => tocsin(["job", ...args], { input, env: { TOCSIN_ADDRESS: address } });
  const apply = async (fields) =>
    (await job(["apply", "-"], `jobs: {b: {cron: "@yearly", topic: "target:b"${fields}}}`)).stdout;

  expect(await apply(", overlap: allow")).toMatch(/topic: target:b\n {4}overlap: allow\n\n/);
  expect(await apply("")).toContain("~ b\n    overlap: allow -> (target's default)\n\n");

  const abort = new AbortController();
  onTestFinished(() => abort.abort());
  const request = { topics: ["target:b"], targets: [{ name: "b", kind: TargetKind.COMMAND }] };
  const messages = client.fires.subscribe(request, { signal: abort.signal })[Symbol.asyncIterator]();
  await messages.next();
  expect((await job(["get", "b"])).stdout).toMatch(
    /overlap +skip \(target's default\)\nmaxAttempts +1 \(target's default\)\nworker +connected/,
  );

  const running = job(["run", "b", "--wait"]);
  const [fire] = (await messages.next()).value.fires;
  const result = toValue(JSON.stringify({ exitCode: 3, output: 'copying\r\n\u001b[2Jdisk "full"\n' }));
  await client.fires.ack({ acks: [{ fireId: fire.id, error: "exit code 3", result }] });
  expect(await running).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(
      /result +exit code 3\nfailed attempts:\n {2}1 +\S+ +exit code 3\noutput:\n {2}copying\n {2}\\u001b\[2Jdisk "full"\n$/,
    ),
  });
  expect((await job(["history", "b"])).stdout).toMatch(/failed .* exit code 3: \\u001b\[2Jdisk "full"\n/);
});

test("--run-timeout is the job's timeout, and --timeout the command's own", { timeout: 90_000 }, async () => {
  const { address } = await startSidecar();
  const put = (...flags) => tocsin(["job", "put", "a", "@yearly", "--json", "--address", address, ...flags]);
  expect(JSON.parse((await put("--timeout", "50s")).stdout).job.timeout).toBeUndefined();
  expect(JSON.parse((await put("--run-timeout", "10m")).stdout).job.timeout).toBe("600s");
  expect((await put("--run-timeout", "0s")).stderr).toMatch(/^error: --run-timeout: /);
});
