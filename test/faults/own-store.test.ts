import { readFileSync, realpathSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { scratch, startSidecar } from "../support/sidecar.js";
import { connect, until } from "./rig.js";

const CHANGES_A_FILE =
  /O_(WRONLY|RDWR|CREAT|TRUNC)|^\d+ +(creat|mk|rm|rename|(un|sym)?link|truncate|utime|[fl]?ch[mo])/;

test("a watched bundle is armed, fired and acknowledged with no write outside the store", async () => {
  const [store, watched, trace] = [realpathSync(scratch()), scratch(), join(scratch(), "trace")];
  const claims = [{ id: "c", expiresAt: "2020-01-01T00:00:00Z" }];
  writeFileSync(join(watched, "bundle.json"), JSON.stringify({ source: "s", claims }));
  const sidecar = await startSidecar({
    store,
    flags: ["--watch", watched],
    launcher: ["strace", "-D", "-f", "-s", "4096", "--seccomp-bpf", "-o", trace, "-e", "trace=%file"],
  });
  const client = connect(sidecar.address);
  for await (const { fires } of client.fires.subscribe({})) {
    if (fires.length === 0) continue;
    await client.fires.ack({ acks: [{ fireId: fires[0].id }] });
    break;
  }
  expect(await sidecar.stop("SIGTERM")).toBe(0);

  const traced = () => readFileSync(trace, "utf8");
  await until(() => new RegExp(`^${sidecar.pid} +\\+\\+\\+ exited`, "m").test(traced()));
  expect(traced()).toContain("bundle.json");
  const changes = traced()
    .split("\n")
    .filter((line) => CHANGES_A_FILE.test(line));
  expect(changes).not.toEqual([]);
  expect(changes.filter((line) => !line.includes(`"${store}`) && !line.includes('"/dev/null"'))).toEqual([]);
});
